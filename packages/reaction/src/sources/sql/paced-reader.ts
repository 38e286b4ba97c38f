import { Alarm, backoffMs, type Clock, monotonicMs, type Random, sleep } from "@drasi-agent-router/runtime";
import type { SqlQuery } from "../../queries/sql-settings.ts";
import type { Database, ResultSink } from "./database.ts";
import { sqlLimits } from "./limits.ts";
import type { ReadSlots } from "./read-slots.ts";
import { SqlError } from "./sql-error.ts";
import { singleStatement } from "./statement.ts";
import { TimeShare } from "./time-share.ts";

export interface PacedReaderOptions {
  readonly clock: Clock;
  readonly random: Random;
  readonly slots: ReadSlots;
  /** Rejects with a `SqlError` if there is none. */
  database(): Promise<Database>;
  /** Told how long the database worked, whether or not the read succeeded. */
  readonly onRun: (durationMs: number) => void;
}

export type ReadOutcome =
  | { readonly kind: "read"; readonly readMs: number }
  | { readonly kind: "failed"; readonly error: SqlError }
  /** It was aborted, or was too slow for the quick slot. That says nothing against the query. */
  | { readonly kind: "unfinished" };

const failureBackoff = { initialMs: 250, maxMs: 5_000 };

/** Decides when one query may run, and runs it. */
export class PacedReader {
  readonly #options: PacedReaderOptions;
  readonly #alarm: Alarm;
  readonly #share = new TimeShare();
  #dueMs = Number.NEGATIVE_INFINITY;
  #failures = 0;
  #isSlow = false;

  constructor(options: PacedReaderOptions) {
    this.#options = options;
    this.#alarm = new Alarm(options.clock);
  }

  /** Makes the next read due now. If one is running, another follows it. */
  readSoon(): void {
    this.#alarm.ring();
  }

  /** Resolves when a read is due and the query's share of time allows it, or when the signal aborts. */
  async waitForTurn(signal: AbortSignal): Promise<void> {
    const { clock } = this.#options;
    const restMs = this.#share.earliestStartMs() - monotonicMs(clock);
    if (restMs > 0) await sleep(clock, Math.ceil(restMs), signal);
    if (signal.aborted) return;
    const dueInMs = this.#dueMs - monotonicMs(clock);
    if (dueInMs <= 0) this.#alarm.ring();
    signal.addEventListener("abort", this.#alarm.ring);
    await this.#alarm.wait(dueInMs);
    signal.removeEventListener("abort", this.#alarm.ring);
  }

  async read(query: SqlQuery, sink: ResultSink, signal: AbortSignal): Promise<ReadOutcome> {
    const { clock, random, slots } = this.#options;
    const slot = await slots.take({ isSlow: this.#isSlow, signal });
    if (!slot) return { kind: "unfinished" };
    const timeoutMs = slot.isQuick ? Math.min(query.timeoutMs, sqlLimits.quickReadMs) : query.timeoutMs;
    const beganMs = monotonicMs(clock);
    try {
      const readMs = await this.#run({ ...query, timeoutMs }, sink, signal);
      this.#failures = 0;
      this.#dueMs = beganMs + query.everyMs;
      return { kind: "read", readMs };
    } catch (error) {
      if (signal.aborted) return { kind: "unfinished" };
      if (!(error instanceof SqlError)) throw error;
      if (error.code === "timeout" && timeoutMs < query.timeoutMs) {
        [this.#isSlow, this.#dueMs] = [true, beganMs];
        return { kind: "unfinished" };
      }
      // Asking whether the database is back costs it nothing, so that need not wait for a long `every`.
      const waitMs = backoffMs(failureBackoff, ++this.#failures, random);
      this.#dueMs = monotonicMs(clock) + (error.isOfConnection ? waitMs : Math.max(waitMs, query.everyMs));
      return { kind: "failed", error };
    } finally {
      slot.release();
    }
  }

  /** Resolves with how long the database worked. */
  async #run({ sql, key, timeoutMs }: SqlQuery, sink: ResultSink, signal: AbortSignal): Promise<number> {
    const { clock, onRun } = this.#options;
    const database = await this.#options.database();
    let startMs: number | undefined;
    const onStart = (): void => void (startMs = monotonicMs(clock));
    let durationMs = 0;
    try {
      await database.read({ statement: singleStatement(sql), key, timeoutMs, signal, onStart }, sink);
    } finally {
      if (startMs !== undefined) {
        durationMs = monotonicMs(clock) - startMs;
        this.#share.record({ startMs, endMs: startMs + durationMs });
        this.#isSlow = durationMs >= sqlLimits.quickReadMs;
        onRun(durationMs);
      }
    }
    return durationMs;
  }
}
