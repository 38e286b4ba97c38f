import { setMaxListeners } from "node:events";
import { monotonicMs } from "@drasi-agent-router/runtime";
import type { AgentContext } from "../context.ts";
import type { StoredWake } from "../journal/state.ts";
import { type Completion, type Moment, wallTime } from "../schedule/lane.ts";
import type { OpenCall } from "../schedule/lane-state.ts";
import type { AttemptResult } from "../schedule/retries.ts";
import { type Amount, usageOf } from "../subscriptions/spend-options.ts";
import type { ErrorHandler, ResumeHandler, Usage } from "../wake.ts";
import type { Audit } from "./audit.ts";
import { CallRequests, type RequestHost } from "./call-requests.ts";
import type { LoadedWake } from "./load-wake.ts";
import type { AgentMetrics } from "./metrics.ts";
import { StallWatch } from "./stall-watch.ts";
import { UsageMeter } from "./usage-meter.ts";
import { type CallParts, callHandler, idempotencyKeyOf, resultName } from "./wake-call.ts";

export interface HandlerOptions {
  readonly context: AgentContext;
  readonly settings: {
    readonly timeoutMs: number;
    readonly leaseMs: number;
    readonly onError?: ErrorHandler | undefined;
    readonly onResume?: ResumeHandler | undefined;
  };
  readonly requestHost: RequestHost;
  readonly audit: Audit;
  readonly metrics: AgentMetrics | undefined;
  /** Ends the wait for handlers that ignore their signals. */
  readonly abandon: AbortSignal;
  readonly onEnded: () => void;
}

export interface Call extends CallParts {
  /** On the monotonic clock. */
  readonly startedMs: number;
  /** Aborted once all its rows have gone. `staleMembers` then says what becomes of its changes. */
  readonly stale: AbortController;
  staleMembers: readonly Completion[];
  /** Set once the handler is done. */
  end?: { readonly result: AttemptResult; readonly used: Amount };
}

/** The calls of one lease session, from their start until their results are stored. */
export class RunningWakes {
  readonly #options: HandlerOptions;
  readonly #calls = new Set<Call>();
  readonly #audits = new Set<Promise<void>>();
  readonly #interrupt = new AbortController();
  readonly #stalls: StallWatch;
  #ifInterrupted: AttemptResult = { is: "stopped" };

  constructor(options: HandlerOptions) {
    this.#options = options;
    this.#stalls = new StallWatch(options.context.backend.clock, options.settings.leaseMs);
    setMaxListeners(0, this.#interrupt.signal, options.abandon);
  }

  get size(): number {
    return this.#calls.size;
  }

  /** Those whose results are yet to be stored. */
  get ended(): Required<Call>[] {
    return [...this.#calls].filter((call): call is Required<Call> => call.end !== undefined);
  }

  openCalls(moment: Moment): OpenCall[] {
    return Array.from(this.#calls, ({ wake, startedMs, meter }) => ({
      queryId: wake.stored.queryId,
      startedAt: wallTime(startedMs, moment),
      held: meter.held,
      group: wake.group,
    }));
  }

  start(wake: LoadedWake, spendLeft: Usage | undefined): void {
    const { context, requestHost } = this.#options;
    const call = {
      wake,
      spendLeft,
      meter: new UsageMeter(wake.reserved),
      requests: new CallRequests(wake, requestHost),
      startedMs: monotonicMs(context.backend.clock),
      stale: new AbortController(),
      staleMembers: [],
    };
    this.#calls.add(call);
    this.#stalls.start();
    void this.#run(call);
  }

  forget(calls: readonly Call[]): void {
    for (const call of calls) this.#calls.delete(call);
    if (this.#calls.size === 0) this.#stalls.stop();
  }

  /** Aborts one wake's signal, since all its rows have gone. */
  abort(key: string, staleMembers: readonly Completion[]): void {
    const call = [...this.#calls].find(({ wake }) => wake.stored.key === key);
    if (!call) return;
    call.staleMembers = staleMembers;
    call.stale.abort();
  }

  /** Aborts every handler's signal. */
  interrupt(): void {
    this.#interrupt.abort();
  }

  /** As `interrupt`. If the event loop stood still, a handler may be why the lease ran out, and that counts against it. */
  leaseEnded(): void {
    const { context, settings } = this.#options;
    const { longestMs: blockedMs } = this.#stalls;
    if (blockedMs > settings.leaseMs / 4 && !this.#interrupt.signal.aborted) {
      const suspects: StoredWake[] = Array.from(this.#calls, ({ wake }) => wake.stored);
      this.#ifInterrupted = { is: "blocked", wasAlone: suspects.length === 1 };
      for (const { queryId, key: idempotencyKey, attempts } of suspects) {
        context.log.warn(
          { queryId, idempotencyKey, attempt: attempts + 1, reason: "blocked", blockedMs, leaseMs: settings.leaseMs },
          "The event loop was blocked while a wake ran, and the lease ran out. Move long work off it, or raise leaseMs.",
        );
      }
    }
    this.interrupt();
  }

  async audited(): Promise<void> {
    await Promise.all(this.#audits);
  }

  async #run(call: Call): Promise<void> {
    const { context, settings, audit, metrics, abandon, onEnded } = this.#options;
    const { clock } = context.backend;
    const { stored, eventIds, resume } = call.wake;
    const at = clock.now();
    const terms = {
      ...settings,
      onError: settings.onError,
      onResume: settings.onResume,
      stale: call.stale.signal,
      context,
      clock,
      interrupt: this.#interrupt.signal,
      abandon,
    };
    const { result: given, columns } = await callHandler(call, terms);
    const outcome = given.is === "stopped" ? this.#ifInterrupted : given;
    const used = call.meter.chargeFor(outcome);
    call.end = { result: outcome, used };
    const [result, spend] = [resultName(outcome), used.tokens + used.nanos > 0 ? usageOf(used) : undefined];
    metrics?.wakes.inc({ result });
    if (spend?.tokens) metrics?.tokens.inc(spend.tokens);
    if (spend?.cost) metrics?.cost.inc(spend.cost);
    const tookMs = monotonicMs(clock) - call.startedMs;
    metrics?.wakeSeconds.observe(tookMs / 1000);
    const request = resume && { id: resume.id, outcome: resume.outcome, by: resume.by };
    const idempotencyKey = idempotencyKeyOf(call.wake);
    const [{ queryId }, durationMs] = [stored, Math.round(tookMs)];
    const record = { at, queryId, idempotencyKey, eventIds, columns, result, durationMs, spend, request };
    const auditing: Promise<void> = audit.record(record).finally(() => this.#audits.delete(auditing));
    this.#audits.add(auditing);
    onEnded();
  }
}
