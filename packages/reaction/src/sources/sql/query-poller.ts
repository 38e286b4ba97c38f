import { backoffMs, type Storage, sleep } from "@drasi-agent-router/runtime";
import { wrapPackedEvent } from "../../intake/intake.ts";
import { packChanges } from "../../intake/pack-changes.ts";
import type { SqlQuery } from "../../queries/sql-settings.ts";
import type { CurrentRows } from "../../rows/keyed-rows.ts";
import { ReadError } from "../../rows/read-error.ts";
import { type ResultTaker, reportGap, routeUntilTaken } from "../result-taker.ts";
import { Comparison, type Difference } from "./comparison.ts";
import type { PacedReader } from "./paced-reader.ts";
import type { QueryHealth } from "./query-health.ts";
import { queryLeaseTaker } from "./query-lease.ts";
import { ResultCopy } from "./result-copy.ts";
import { StoredResult } from "./stored-result.ts";
import { VolatileColumns } from "./volatile-columns.ts";

export interface QueryPollerOptions {
  readonly queryId: string;
  readonly storage: Storage;
  /** Where the query's rows are stored. */
  readonly key: string;
  readonly holder: string;
  readonly reader: PacedReader;
  readonly health: QueryHealth;
  readonly taker: ResultTaker;
  /** The current rows have changed with no event to say how. */
  readonly onRowsReplaced: () => void;
  /** The query's status has been set, and has left `starting`. */
  readonly onStatus: () => void;
}

const standbyWaitMs = 1_000;
const markDelayMs = 4;
const storeBackoff = { initialMs: 250, maxMs: 5_000 };

/** Follows one SQL query: read, compare, store, route, and again. Only the process that has its lease does so. */
export class QueryPoller {
  query: SqlQuery;
  readonly #options: QueryPollerOptions;
  readonly #stopping = new AbortController();
  readonly #volatile = new VolatileColumns();
  readonly #copy: ResultCopy;
  readonly #running: Promise<void>;
  #result: StoredResult | undefined;
  /** Kept after a failure, in case the store has gone back. Dropped once another process has the query. */
  #lastClaim: StoredResult | undefined;
  #storeFailures = 0;

  /** Starts at once. */
  constructor(query: SqlQuery, options: QueryPollerOptions) {
    this.query = query;
    this.#options = options;
    this.#copy = new ResultCopy(options.storage, options.key);
    this.#running = this.#run();
  }

  /** Nothing before the query's first read, or while another process has it. */
  get rows(): CurrentRows | undefined {
    return this.#result?.shape ? this.#result.rows : undefined;
  }

  /** See `SqlSource.useRows`. */
  async useRows<Result>(fromStore: boolean, use: (rows: CurrentRows) => Result): Promise<Result> {
    if (this.rows && !fromStore) return use(this.rows);
    const commitBefore = this.#result?.lastCommit;
    const { shape, commit } = await this.#copy.head();
    if (!shape) throw new ReadError("unavailable", "The query has not been read yet. See its status.");
    const isStillOurs = commit === commitBefore || commit === this.#result?.lastCommit;
    return this.rows && isStillOurs ? use(this.rows) : this.#copy.use(use);
  }

  async columns(): Promise<readonly string[] | undefined> {
    return (this.#result ?? (await this.#copy.head())).shape?.columns;
  }

  readSoon(): void {
    this.#options.reader.readSoon();
  }

  /** Events that are stored and not yet routed are routed by the next start. */
  stop(): Promise<void> {
    this.#stopping.abort();
    return this.#running;
  }

  async #run(): Promise<void> {
    const { queryId, storage, key, holder, health, onStatus } = this.#options;
    const stopping = this.#stopping.signal;
    const takeLease = queryLeaseTaker(storage, { key, holder, stopping });
    while (!stopping.aborted) {
      let waitMs = standbyWaitMs;
      try {
        const lease = await takeLease();
        if (lease) {
          await this.#follow(AbortSignal.any([lease.ended, stopping])).finally(() => lease.release());
          continue;
        }
        if (await this.#lastClaim?.wasRolledBack()) this.#reportRollback();
        this.#lastClaim = undefined;
        health.standsBy(queryId);
      } catch (error) {
        health.failed(queryId, error);
        waitMs = backoffMs(storeBackoff, ++this.#storeFailures, storage.random);
      }
      onStatus();
      await sleep(storage.clock, waitMs, stopping);
    }
  }

  async #follow(signal: AbortSignal): Promise<void> {
    const { storage, key, reader } = this.#options;
    const result = await StoredResult.claim(storage, key, this.#lastClaim);
    this.#result = this.#lastClaim = result;
    this.#copy.forget();
    if (result.followsRollback) this.#reportRollback();
    reader.readSoon();
    try {
      while (await this.#routeAll(result, signal)) {
        await result.compactIfLong();
        await reader.waitForTurn(signal);
        await this.#readOnce(result, signal);
      }
    } finally {
      this.#result = undefined;
    }
  }

  #reportRollback(): void {
    const { queryId, taker } = this.#options;
    taker.log.error({ reason: "store_rollback", document: "SQL result", queryId }, "The state store went back.");
    reportGap(taker, queryId, "The state store went back.");
  }

  /** Resolves with false if the signal has aborted. */
  async #routeAll(result: StoredResult, signal: AbortSignal): Promise<boolean> {
    const { queryId, taker, health } = this.#options;
    for (let event = result.nextUnrouted; event && !signal.aborted; event = result.nextUnrouted) {
      const json = packChanges({ queryId, ...event });
      const body = Buffer.from(wrapPackedEvent({ id: `${queryId}-${event.sequence}`, queryId, json }));
      const outcome = await routeUntilTaken(taker, { queryId, body }, signal);
      // A query whose file has just gone is refused. Its event is kept for when it is back.
      if (outcome.kind === "deferred" || (outcome.kind === "refused" && signal.aborted)) return false;
      if (outcome.kind === "refused") await taker.onRefusal(queryId, outcome, body);
      // Agents go first: the mark only spares a copy after a crash, and the embedded store has one writer at a time.
      if (health.statusOf(queryId).state === "ok") await sleep(taker.clock, markDelayMs, signal);
      await result.markRouted(event);
      // The embedded store never waits, so a long run of events would keep the process from all else.
      if (result.nextUnrouted) await sleep(taker.clock, 0, signal);
    }
    return !signal.aborted;
  }

  async #readOnce(result: StoredResult, signal: AbortSignal): Promise<void> {
    const { queryId, storage, reader, health, onStatus } = this.#options;
    const comparison = new Comparison(this.query, result);
    const outcome = await reader.read(this.query, comparison, signal);
    if (outcome.kind === "unfinished" || signal.aborted) return;
    if (outcome.kind === "failed") {
      health.failed(queryId, outcome.error);
    } else {
      await this.#commit(result, comparison.finish(), storage.clock.now());
      this.#storeFailures = 0;
      health.succeeded(queryId, { rows: result.rows.size, readMs: outcome.readMs });
    }
    onStatus();
  }

  async #commit(result: StoredResult, difference: Difference, sourceTimeMs: number): Promise<void> {
    const { queryId, taker, onRowsReplaced } = this.#options;
    for (const column of this.#volatile.note(difference, result.rows)) {
      taker.log.warn(
        { queryId, column },
        "A column differs on every read, so its rows wake agents each time. If it is not meant to, list it in ignore.",
      );
    }
    const wasRead = result.shape !== null;
    await result.commit(difference, sourceTimeMs);
    if (difference.isBaseline) {
      taker.log.info(
        { queryId, rows: result.rows.size },
        "Read a SQL query for the first time. These rows wake nobody.",
      );
    }
    if (difference.isBaseline && wasRead) reportGap(taker, queryId, "Its sql, key or database was changed.");
    else if (difference.isBaseline || difference.refreshed.length > 0) onRowsReplaced();
  }
}
