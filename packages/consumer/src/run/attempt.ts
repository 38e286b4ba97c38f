import { type Clock, CodedError, describeError } from "@drasi-agent-router/runtime";
import type { AttemptResult } from "../schedule/retries.ts";
import { providerFaultOf } from "./provider-errors.ts";
import { isGiveUp, isRetryAfter } from "./verdicts.ts";

const stopped: AttemptResult = { is: "stopped" };
const giveUpReasonLengthMax = 200;

export interface AttemptTerms {
  readonly clock: Clock;
  readonly timeoutMs: number;
  /** Aborts the handler's signal. */
  readonly interrupt: AbortSignal;
  /** Ends the wait for a handler that ignores its signal. */
  readonly abandon: AbortSignal;
  /** All the wake's rows have gone. It aborts the handler's signal too. */
  readonly stale: AbortSignal;
}

export interface Attempt {
  readonly run: (signal: AbortSignal) => unknown;
  /** Is given what the handler threw, if that failed the attempt. It must not throw. */
  readonly onError: (error: unknown) => void;
}

/**
 * Calls a handler once. One that ignores a timeout is waited for as long again, so that its retry does not run
 * beside it; if it returns in that time, it has finished.
 */
export function attempt({ run, onError }: Attempt, terms: AttemptTerms): Promise<AttemptResult> {
  const { clock, timeoutMs, interrupt, abandon, stale } = terms;
  if (interrupt.aborted) return Promise.resolve(stopped);
  return new Promise((resolve) => {
    const controller = new AbortController();
    let ifAborted: AttemptResult | undefined;
    const abort = (result: AttemptResult, reason: DOMException): void => {
      ifAborted ??= result;
      controller.abort(reason);
    };
    const onInterrupt = (): void => abort(stopped, new DOMException("The wake must stop.", "AbortError"));
    const onStale = (): void => abort({ is: "aborted" }, new DOMException("The wake's rows have gone.", "AbortError"));
    const onAbandon = (): void => end(ifAborted ?? stopped);
    let cancelTimer = clock.setTimer(timeoutMs, () => {
      const detail = `The handler ran for more than ${timeoutMs} ms.`;
      cancelTimer = clock.setTimer(timeoutMs, onAbandon);
      abort({ is: "failed", failure: { reason: "timeout", detail } }, new DOMException(detail, "TimeoutError"));
    });
    const end = (result: AttemptResult): void => {
      cancelTimer();
      interrupt.removeEventListener("abort", onInterrupt);
      abandon.removeEventListener("abort", onAbandon);
      stale.removeEventListener("abort", onStale);
      resolve(result);
    };
    interrupt.addEventListener("abort", onInterrupt);
    abandon.addEventListener("abort", onAbandon);
    stale.addEventListener("abort", onStale);
    (async () => run(controller.signal))().then(
      () => end({ is: "finished" }),
      (error: unknown) => {
        // Our own adapters wait out the timeout before they say that a service was down.
        const isVerdict =
          !ifAborted || (ifAborted.is === "failed" && error instanceof CodedError && !!providerFaultOf(error, 0));
        const result = isVerdict ? resultOf(error, clock.now()) : (ifAborted as AttemptResult);
        if (result.is === "failed") onError(error);
        end(result);
      },
    );
  });
}

function resultOf(error: unknown, now: number): AttemptResult {
  if (isRetryAfter(error)) return { is: "postponed", delayMs: error.delayMs };
  if (isGiveUp(error)) {
    const detail = error.reason.slice(0, giveUpReasonLengthMax);
    return { is: "gave_up", failure: { reason: "gave_up", detail } };
  }
  const thrown = describeError(error);
  const detail = /^\w+$/.test(thrown) ? `The handler threw ${thrown}.` : `The handler threw: ${thrown}`;
  const failure = { reason: "handler_failed", detail };
  return { is: "failed", failure, provider: providerFaultOf(error, now) };
}
