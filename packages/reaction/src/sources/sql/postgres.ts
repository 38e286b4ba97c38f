import { isDeepStrictEqual } from "node:util";
import type pg from "pg";
import type { Database, ReadRequest, ResultSink, Statement } from "./database.ts";
import { sqlLimits } from "./limits.ts";
import { type Abandon, ConnectionPool } from "./postgres-connection.ts";
import { queryError } from "./postgres-errors.ts";
import { type Column, exchange } from "./postgres-exchange.ts";
import { jsonWrapper } from "./postgres-json.ts";
import { type ListenerOptions, listenForHints } from "./postgres-listener.ts";
import { relationsOf } from "./postgres-relations.ts";
import { notASelect, resultTooLarge } from "./sql-error.ts";

const rememberedStatementsMax = 10_000;

/** PostgreSQL writes each row's JSON itself, so no value passes through a JavaScript number or date. */
export class PostgresDatabase implements Database {
  readonly #url: string;
  readonly #options: ListenerOptions;
  readonly #pool: ConnectionPool;
  readonly #closing = new AbortController();
  /** Asking for rows takes knowing the columns. Remembering them, by statement, saves a round trip. */
  readonly #lastColumns = new Map<string, readonly Column[]>();
  #listening: Promise<void> | undefined;

  constructor(url: string, options: ListenerOptions) {
    this.#url = url;
    this.#options = options;
    this.#pool = new ConnectionPool(url);
  }

  read(request: ReadRequest, sink: ResultSink): Promise<void> {
    return this.#pool.lend(request, async (client, abandon) => {
      for (;;) {
        const expected = this.#lastColumns.get(request.statement);
        const outcome = await readExpecting(client, { expected, request, sink, abandon });
        if (outcome.kind === "read") return;
        if (this.#lastColumns.size >= rememberedStatementsMax) this.#lastColumns.clear();
        this.#lastColumns.set(request.statement, outcome.columns);
      }
    });
  }

  async tablesWithRowSecurity(statement: Statement): Promise<string[]> {
    const relations = await relationsOf(this.#pool, statement);
    return relations.filter(({ hasRowSecurity }) => hasRowSecurity).map(({ name }) => name);
  }

  listen(onHint: () => void): void {
    this.#listening ??= listenForHints(this.#url, { ...this.#options, onHint, signal: this.#closing.signal });
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.all([this.#listening, this.#pool.close()]);
  }
}

interface Reading {
  readonly expected: readonly Column[] | undefined;
  readonly request: ReadRequest;
  readonly sink: ResultSink;
  readonly abandon: Abandon;
}

type Outcome =
  | { readonly kind: "read" }
  /** They are not those that were expected, so the sink was given nothing. */
  | { readonly kind: "other_columns"; readonly columns: readonly Column[] };

async function readExpecting(client: pg.PoolClient, { expected, request, sink, abandon }: Reading): Promise<Outcome> {
  const { statement, key, timeoutMs } = request;
  const wrapper = expected && jsonWrapper(expected, key);
  let outcome = undefined as Outcome | undefined;
  let columnFault: unknown;
  function onColumns(columns: readonly Column[], databaseName: string): void {
    outcome = isDeepStrictEqual(columns, expected) ? { kind: "read" } : { kind: "other_columns", columns };
    const names = columns.map(({ name }) => name);
    try {
      if (outcome.kind === "read") sink.columns(names, `postgres:${databaseName}`);
    } catch (error) {
      columnFault = error;
    }
  }
  function onRow(cells: (string | null)[]): void {
    try {
      if (outcome?.kind === "read" && !columnFault) sink.row(cells.pop() as string, cells);
    } catch (error) {
      abandon(error);
    }
  }
  // The sink counts whole rows, and `pg` would hold all of a huge one first. Keys come twice, hence the margin.
  const { stream } = client.connection;
  let bytes = 0;
  const onData = (chunk: Buffer): void => {
    if ((bytes += chunk.length) > 2 * sqlLimits.resultBytesMax) abandon(resultTooLarge("bytes"));
  };
  stream.on("data", onData);
  try {
    const rowsStatement = wrapper && wrapper.prefix + statement + wrapper.suffix;
    await exchange(client, { statement, rowsStatement, timeoutMs, onColumns, onRow });
  } catch (error) {
    if (outcome?.kind !== "other_columns") {
      const prefixLength = outcome && wrapper ? Array.from(wrapper.prefix).length : 0;
      const failure = queryError(error, { statement, timeoutMs, prefixLength });
      // What parses alone, and not as a subquery, is a write with RETURNING or a command such as EXPLAIN.
      const isOtherCommand = outcome && failure.code === "syntax_error" && (error as pg.DatabaseError).position;
      throw columnFault ?? (isOtherCommand ? notASelect() : failure);
    }
    await client.query("ROLLBACK");
  } finally {
    stream.off("data", onData);
  }
  if (columnFault) throw columnFault;
  if (!outcome) throw notASelect();
  return outcome;
}
