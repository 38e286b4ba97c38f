import { type Clock, describeError, type Logger } from "@drasi-agent-router/runtime";
import { Counter, Gauge, type Registry } from "prom-client";
import { SqlError } from "./sql-error.ts";

export interface SqlQueryStatus {
  /**
   * - `starting`: left by the first read.
   * - `ok` and `failing`: how the last read went.
   * - `standby`: left when the other process that reads this query stops.
   */
  readonly state: "starting" | "ok" | "failing" | "standby";
  /** These three are of the last read that succeeded. */
  readonly rows: number | null;
  readonly last_read_at: number | null;
  readonly read_ms: number | null;
  readonly error: { readonly code: string; readonly message: string; readonly since: number } | null;
}

const starting: SqlQueryStatus = { state: "starting", rows: null, last_read_at: null, read_ms: null, error: null };

/** Tells how each SQL query is doing: as a status, in the metrics, and in the log whenever that changes. */
export class QueryHealth {
  readonly #clock: Clock;
  readonly #log: Logger;
  readonly #statuses = new Map<string, SqlQueryStatus>();
  readonly #failing: Gauge;
  readonly #rows: Gauge;
  readonly #reads: Counter;
  readonly #seconds: Counter;
  /** A fault of the connection fails every query, and is logged for only the first. */
  #loggedConnectionFault: string | undefined;

  constructor({ clock, log, registry }: { clock: Clock; log: Logger; registry: Registry | undefined }) {
    this.#clock = clock;
    this.#log = log;
    const shared = { labelNames: ["query"], registers: registry ? [registry] : [] };
    this.#failing = new Gauge({ name: "drasi_sql_failing", help: "1 while a SQL query cannot be read.", ...shared });
    this.#rows = new Gauge({ name: "drasi_sql_rows", help: "Rows in a SQL query's last result.", ...shared });
    this.#seconds = new Counter({ name: "drasi_sql_read_seconds_total", help: "Time spent in reads.", ...shared });
    this.#reads = new Counter({
      ...shared,
      name: "drasi_sql_reads_total",
      help: "Reads of a SQL query, by outcome.",
      labelNames: ["query", "outcome"],
    });
  }

  statusOf(queryId: string): SqlQueryStatus {
    return this.#statuses.get(queryId) ?? starting;
  }

  ran(query: string, durationMs: number): void {
    this.#seconds.inc({ query }, durationMs / 1000);
  }

  succeeded(queryId: string, { rows, readMs }: { rows: number; readMs: number }): void {
    if (this.statusOf(queryId).state === "failing") this.#log.info({ queryId, rows }, "The SQL query works again.");
    this.#loggedConnectionFault = undefined;
    this.#set(queryId, { state: "ok", rows, last_read_at: this.#clock.now(), read_ms: Math.ceil(readMs), error: null });
    this.#rows.set({ query: queryId }, rows);
    this.#reads.inc({ query: queryId, outcome: "ok" });
  }

  /** An error that is not the database's is our own store's. */
  failed(queryId: string, error: unknown): void {
    const last = this.statusOf(queryId);
    const [code, message] = [error instanceof SqlError ? error.code : "store_failed", describeError(error)];
    const isShared = error instanceof SqlError && error.isOfConnection;
    if (isShared && message !== this.#loggedConnectionFault) {
      this.#loggedConnectionFault = message;
      this.#log.error({ code, cause: message }, "Cannot use the database. The last results stand. Trying again.");
    } else if (!isShared && message !== last.error?.message) {
      this.#log.error(
        { queryId, code, cause: message },
        "A SQL query is failing. Its last result stands. Trying again.",
      );
    }
    const since = last.error?.since ?? this.#clock.now();
    this.#set(queryId, { ...last, state: "failing", error: { code, message, since } });
    this.#reads.inc({ query: queryId, outcome: "failed" });
  }

  standsBy(queryId: string): void {
    if (this.statusOf(queryId).state === "standby") return;
    this.#log.info({ queryId }, "Another process is reading this SQL query. This one takes over if it stops.");
    this.#set(queryId, { ...starting, state: "standby" });
    this.#rows.remove({ query: queryId });
  }

  forget(queryId: string): void {
    this.#statuses.delete(queryId);
    for (const gauge of [this.#failing, this.#rows]) gauge.remove({ query: queryId });
  }

  #set(queryId: string, status: SqlQueryStatus): void {
    this.#statuses.set(queryId, status);
    this.#failing.set({ query: queryId }, Number(status.state === "failing"));
  }
}
