import { hash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { Alarm, describeError, monotonicMs, newHolderName, type Storage } from "@drasi-agent-router/runtime";
import type { Registry } from "prom-client";
import { type SqlQuery, type SqlSettings, sqlQueryOf } from "../../queries/sql-settings.ts";
import type { CurrentRows } from "../../rows/keyed-rows.ts";
import { ReadError } from "../../rows/read-error.ts";
import type { ResultTaker } from "../result-taker.ts";
import { parseDatabaseAddress } from "./address.ts";
import type { Database } from "./database.ts";
import { openDatabase } from "./open-database.ts";
import { PacedReader } from "./paced-reader.ts";
import { QueryHealth, type SqlQueryStatus } from "./query-health.ts";
import { QueryPoller } from "./query-poller.ts";
import { ReadSlots } from "./read-slots.ts";
import { SqlError } from "./sql-error.ts";

export interface SqlSourceOptions {
  /** A PostgreSQL URL or the path of a SQLite file. It is looked at only once a query has `sql`. */
  readonly database: string | undefined;
  /** It reads those that have `sql`. */
  readonly queries: ReadonlyMap<string, SqlSettings>;
  readonly storage: Storage;
  /** Where a query's rows are stored. Each owner has keys of its own, so that none takes another's differences. */
  readonly storageKey: (queryHash: string) => string;
  readonly taker: ResultTaker;
  readonly registry: Registry | undefined;
  /** A query's current rows have changed with no event to say how, as when a column is added. */
  readonly onRowsReplaced?: (queryId: string) => void;
}

const firstReadsWaitMs = 5_000;

/** Turns the differences between a SQL query's results into packed events, for each query that has `sql`. */
export class SqlSource {
  readonly #options: SqlSourceOptions;
  readonly #health: QueryHealth;
  readonly #slots = new ReadSlots();
  readonly #pollers = new Map<string, QueryPoller>();
  /** Those of removed queries, until they have stopped. */
  readonly #stopping = new Set<Promise<void>>();
  readonly #statusChange: Alarm;
  #database: Promise<Database> | undefined;

  /** Throws a `ConfigError` if a query has `sql` and the database is missing or mistyped. */
  constructor(options: SqlSourceOptions) {
    this.#options = options;
    this.#health = new QueryHealth({ ...options.taker, registry: options.registry });
    this.#statusChange = new Alarm(options.storage.clock);
    if ([...options.queries.values()].some(sqlQueryOf)) parseDatabaseAddress(options.database);
  }

  /** Call at the start, and after each change to the queries. */
  follow(): void {
    const { queries } = this.#options;
    for (const queryId of this.#pollers.keys()) if (!this.has(queryId)) this.#remove(queryId);
    for (const [queryId, settings] of queries) {
      const [query, poller] = [sqlQueryOf(settings), this.#pollers.get(queryId)];
      if (!query || isDeepStrictEqual(query, poller?.query)) continue;
      if (poller) Object.assign(poller, { query }).readSoon();
      else this.#pollers.set(queryId, this.#startPoller(queryId, query));
    }
  }

  /** Waits a few seconds at most for each query's first read, so that a change made after a start is a change. */
  async firstReads(): Promise<void> {
    const {
      storage: { clock },
      taker,
      database,
    } = this.#options;
    if (database !== undefined && this.#pollers.size === 0) {
      taker.log.info({}, "A database is given, but no query has sql, so it is not used yet.");
    }
    const deadlineMs = monotonicMs(clock) + firstReadsWaitMs;
    const isStarting = (queryId: string): boolean => this.#health.statusOf(queryId).state === "starting";
    while ([...this.#pollers.keys()].some(isStarting)) {
      if (!(await this.#statusChange.wait(deadlineMs - monotonicMs(clock)))) return;
    }
  }

  has(queryId: string): boolean {
    return this.#options.queries.get(queryId)?.sql !== undefined;
  }

  statusOf(queryId: string): SqlQueryStatus | undefined {
    return this.has(queryId) ? this.#health.statusOf(queryId) : undefined;
  }

  /** The last result that was read. Nothing before the first, or while another process reads the query. */
  rowsOf(queryId: string): CurrentRows | undefined {
    return this.#pollers.get(queryId)?.rows;
  }

  /**
   * Gives `use` the last result, whichever process read it. The rows may change once `use` has returned. `fromStore`
   * also checks that no other process has taken the query unnoticed. Rejects with a `ReadError` or a `StorageError`.
   */
  async useRows<Result>(
    queryId: string,
    { fromStore }: { readonly fromStore: boolean },
    use: (rows: CurrentRows) => Result,
  ): Promise<Result> {
    const poller = this.#pollers.get(queryId);
    if (!poller) throw new ReadError("unavailable", "The query is not being read.");
    return poller.useRows(fromStore, use);
  }

  /** Those of the last result, whichever process read it. Rejects with a `StorageError`. */
  async columnsOf(queryId: string): Promise<readonly string[] | undefined> {
    return this.#pollers.get(queryId)?.columns();
  }

  async stop(): Promise<void> {
    for (const queryId of this.#pollers.keys()) this.#remove(queryId);
    this.#statusChange.ring();
    await Promise.all(this.#stopping);
    const database = this.#database;
    this.#database = undefined;
    await (await database)?.close();
  }

  #startPoller(queryId: string, query: SqlQuery): QueryPoller {
    const { storage, storageKey, taker, onRowsReplaced } = this.#options;
    const reader = new PacedReader({
      clock: storage.clock,
      random: storage.random,
      slots: this.#slots,
      database: () => this.#openDatabase(),
      onRun: (durationMs) => this.#health.ran(queryId, durationMs),
    });
    return new QueryPoller(query, {
      queryId,
      storage,
      key: storageKey(hash("sha256", queryId).slice(0, 24)),
      holder: newHolderName(storage.random),
      reader,
      health: this.#health,
      taker,
      onRowsReplaced: () => onRowsReplaced?.(queryId),
      onStatus: () => this.#onStatus(queryId),
    });
  }

  #onStatus(queryId: string): void {
    this.#statusChange.ring();
    // Listening starts once the database is known to work, so that a wrong password is not tried twice as often.
    if (this.#health.statusOf(queryId).state !== "ok") return;
    void this.#database?.then((database) =>
      database.listen?.(() => this.#pollers.forEach((poller) => poller.readSoon())),
    );
  }

  #remove(queryId: string): void {
    const stopped: Promise<void> = (this.#pollers.get(queryId) as QueryPoller).stop().finally(() => {
      this.#stopping.delete(stopped);
      if (!this.#pollers.has(queryId)) this.#health.forget(queryId);
    });
    this.#stopping.add(stopped);
    this.#pollers.delete(queryId);
  }

  /** A file can gain `sql` while we run, and only then is a missing or mistyped database found. */
  async #openDatabase(): Promise<Database> {
    try {
      this.#database ??= openDatabase(parseDatabaseAddress(this.#options.database), this.#options.taker);
    } catch (error) {
      throw new SqlError("no_database", { problem: describeError(error), fix: "Then start again." });
    }
    return this.#database;
  }
}
