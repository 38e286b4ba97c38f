import { type Clock, describeError } from "@drasi-agent-router/runtime";
import type { Failure } from "../journal/journal.ts";
import { GiveUp, RetryAfter } from "./verdicts.ts";

export type AttemptResult =
  | { readonly is: "finished" }
  | { readonly is: "failed"; readonly failure: Failure; readonly isFinal?: true }
  /** It asked to wait, or we ended it through no fault of its own. No attempt is used. */
  | { readonly is: "postponed"; readonly delayMs: number };

const interrupted: AttemptResult = { is: "postponed", delayMs: 0 };
const giveUpReasonLengthMax = 200;

export interface AttemptTerms {
  readonly clock: Clock;
  readonly timeoutMs: number;
  /** Aborts the handler's signal. */
  readonly interrupt: AbortSignal;
  /** Ends the wait for a handler that ignores its signal. */
  readonly abandon: AbortSignal;
}

/**
 * Calls a handler once. One that ignores a timeout is waited for as long again, so that its retry does not run
 * beside it; if it returns in that time, it has finished.
 */
export function attempt(run: (signal: AbortSignal) => unknown, terms: AttemptTerms): Promise<AttemptResult> {
  const { clock, timeoutMs, interrupt, abandon } = terms;
  if (interrupt.aborted) return Promise.resolve(interrupted);
  return new Promise((resolve) => {
    const controller = new AbortController();
    let ifAborted: AttemptResult | undefined;
    const abort = (result: AttemptResult, reason: DOMException): void => {
      ifAborted ??= result;
      controller.abort(reason);
    };
    const onInterrupt = (): void => abort(interrupted, new DOMException("The wake must stop.", "AbortError"));
    const onAbandon = (): void => end(ifAborted ?? interrupted);
    let cancelTimer = clock.setTimer(timeoutMs, () => {
      const detail = `The handler ran for more than ${timeoutMs} ms.`;
      cancelTimer = clock.setTimer(timeoutMs, onAbandon);
      abort({ is: "failed", failure: { reason: "timeout", detail } }, new DOMException(detail, "TimeoutError"));
    });
    const end = (result: AttemptResult): void => {
      cancelTimer();
      interrupt.removeEventListener("abort", onInterrupt);
      abandon.removeEventListener("abort", onAbandon);
      resolve(result);
    };
    interrupt.addEventListener("abort", onInterrupt);
    abandon.addEventListener("abort", onAbandon);
    (async () => run(controller.signal))().then(
      () => end({ is: "finished" }),
      (error: unknown) => end(ifAborted ?? resultOf(error)),
    );
  });
}

function resultOf(error: unknown): AttemptResult {
  if (error instanceof RetryAfter) return { is: "postponed", delayMs: error.delayMs };
  if (error instanceof GiveUp) {
    return {
      is: "failed",
      isFinal: true,
      failure: { reason: "gave_up", detail: String(error.reason).slice(0, giveUpReasonLengthMax) },
    };
  }
  return { is: "failed", failure: { reason: "handler_failed", detail: `The handler threw ${describeError(error)}.` } };
}
