import pg from "pg";
import type { Database, ReadRequest, ResultSink } from "./database.ts";
import { sqlLimits } from "./limits.ts";
import { type Abandon, ReadOnlyPool } from "./postgres-connection.ts";
import { queryError } from "./postgres-errors.ts";
import { type ListenerOptions, listenForHints } from "./postgres-listener.ts";
import { resultTooLarge } from "./sql-error.ts";

type Statement = Pick<ReadRequest, "statement" | "timeoutMs">;

/** By type ID, the casts that give a zone to `timestamp` and `timestamp[]`, whose JSON would have none. */
const zoneCasts: Readonly<Record<number, string>> = { 1114: "timestamptz", 1115: "timestamptz[]" };

/** PostgreSQL writes each row's JSON itself, so no value passes through a JavaScript number or date. */
export class PostgresDatabase implements Database {
  readonly #url: string;
  readonly #options: ListenerOptions;
  readonly #pool: ReadOnlyPool;
  readonly #closing = new AbortController();
  #listening: Promise<void> | undefined;

  constructor(url: string, options: ListenerOptions) {
    this.#url = url;
    this.#options = options;
    this.#pool = new ReadOnlyPool(url);
  }

  read(request: ReadRequest, sink: ResultSink): Promise<void> {
    return this.#pool.transaction(request, async (client, abandon) => {
      // This also locks the tables against `ALTER`, so the rows have just these columns.
      const fields = await describe(client, request);
      sink.columns(fields.map(({ name }) => name));
      await streamRows(client, { request, fields, sink, abandon });
    });
  }

  listen(onHint: () => void): void {
    this.#listening ??= listenForHints(this.#url, { ...this.#options, onHint, signal: this.#closing.signal });
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.all([this.#listening, this.#pool.close()]);
  }
}

/** The extended protocol refuses a second statement, whatever the text holds. */
function oneStatement(text: string): pg.QueryArrayConfig {
  return { text, rowMode: "array", queryMode: "extended" } as pg.QueryArrayConfig;
}

/** Plans the statement, and reads no row. */
export async function describe(client: pg.ClientBase, request: Statement): Promise<pg.FieldDef[]> {
  const prefix = "SELECT * FROM (\n";
  try {
    return (await client.query(oneStatement(`${prefix}${request.statement}\n) q LIMIT 0`))).fields;
  } catch (error) {
    throw queryError(error, { ...request, prefixLength: prefix.length });
  }
}

interface Streaming {
  readonly request: ReadRequest;
  readonly fields: readonly pg.FieldDef[];
  readonly sink: ResultSink;
  readonly abandon: Abandon;
}

async function streamRows(client: pg.PoolClient, { request, fields, sink, abandon }: Streaming): Promise<void> {
  const keyCells = request.key.map((name) => `to_json(r.${pg.escapeIdentifier(name)})::text`);
  const columns = fields.map(({ name, dataTypeID }) => {
    const [quoted, cast] = [pg.escapeIdentifier(name), zoneCasts[dataTypeID]];
    return cast ? `q.${quoted}::${cast} AS ${quoted}` : `q.${quoted}`;
  });
  const prefix = `SELECT ${keyCells.join()}, row_to_json(r.*)::text FROM (SELECT ${columns.join()} FROM (\n`;
  const query = new pg.Query(oneStatement(`${prefix}${request.statement}\n) q) r`));
  query.on("row", (cells: (string | null)[]) => {
    try {
      sink.row(cells.pop() as string, cells);
    } catch (error) {
      abandon(error);
    }
  });
  // The sink counts whole rows, and `pg` would hold all of a huge one first. Keys come twice, hence the margin.
  const { stream } = client.connection;
  let bytes = 0;
  const onData = (chunk: Buffer): void => {
    if ((bytes += chunk.length) > 2 * sqlLimits.resultBytesMax) abandon(resultTooLarge("bytes"));
  };
  stream.on("data", onData);
  try {
    await new Promise((resolve, reject) => client.query(query).on("end", resolve).on("error", reject));
  } catch (error) {
    throw queryError(error, { ...request, prefixLength: Array.from(prefix).length });
  } finally {
    stream.off("data", onData);
  }
}
