import { setMaxListeners } from "node:events";
import { monotonicMs } from "@drasi-agent-router/runtime";
import type { AgentContext } from "../context.ts";
import type { StoredWake } from "../journal/state.ts";
import { type Moment, wallTime } from "../schedule/lane.ts";
import type { OpenCall } from "../schedule/lane-state.ts";
import type { AttemptResult } from "../schedule/retries.ts";
import type { ErrorHandler } from "../wake.ts";
import type { Audit } from "./audit.ts";
import type { LoadedWake } from "./load-wake.ts";
import type { AgentMetrics } from "./metrics.ts";
import { StallWatch } from "./stall-watch.ts";
import { callHandler, resultName } from "./wake-call.ts";

export interface HandlerOptions {
  readonly context: AgentContext;
  readonly settings: {
    readonly timeoutMs: number;
    readonly leaseMs: number;
    readonly onError?: ErrorHandler | undefined;
  };
  readonly audit: Audit;
  readonly metrics: AgentMetrics | undefined;
  /** Ends the wait for handlers that ignore their signals. */
  readonly abandon: AbortSignal;
  readonly onEnded: () => void;
}

export interface Call {
  readonly wake: LoadedWake;
  /** On the monotonic clock. */
  readonly startedMs: number;
  /** Set once the handler is done. */
  result?: AttemptResult;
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
    return [...this.#calls].filter((call): call is Required<Call> => call.result !== undefined);
  }

  openCalls(moment: Moment): OpenCall[] {
    return Array.from(this.#calls, ({ wake, startedMs }) => ({
      queryId: wake.stored.queryId,
      startedAt: wallTime(startedMs, moment),
    }));
  }

  start(wake: LoadedWake): void {
    const call = { wake, startedMs: monotonicMs(this.#options.context.backend.clock) };
    this.#calls.add(call);
    this.#stalls.start();
    void this.#run(call);
  }

  forget(calls: readonly Call[]): void {
    for (const call of calls) this.#calls.delete(call);
    if (this.#calls.size === 0) this.#stalls.stop();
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
    const { stored, eventIds } = call.wake;
    const at = clock.now();
    const terms = {
      ...settings,
      onError: settings.onError,
      context,
      clock,
      interrupt: this.#interrupt.signal,
      abandon,
    };
    const { result: given, columns } = await callHandler(stored, call.wake, terms);
    call.result = given.is === "stopped" ? this.#ifInterrupted : given;
    const result = resultName(call.result);
    metrics?.wakes.inc({ result });
    metrics?.wakeSeconds.observe((monotonicMs(clock) - call.startedMs) / 1000);
    const record = { at, queryId: stored.queryId, idempotencyKey: stored.key, eventIds, columns, result };
    const auditing: Promise<void> = audit.record(record).finally(() => this.#audits.delete(auditing));
    this.#audits.add(auditing);
    onEnded();
  }
}
