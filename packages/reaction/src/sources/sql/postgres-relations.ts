import type pg from "pg";
import type { Statement } from "./database.ts";
import { beginning, type ConnectionPool } from "./postgres-connection.ts";
import { queryError } from "./postgres-errors.ts";

export interface Relation {
  /** Qualified and quoted. */
  readonly name: string;
  /** A materialized view or a foreign table changes with no statement for a trigger to see. */
  readonly takesTrigger: boolean;
  /** Policies decide which of its rows our role sees. */
  readonly hasRowSecurity: boolean;
}

/** Planning a query locks all that it reads, through views too. A partition can also be written through its parents. */
const lockedRelations = `
  WITH locked AS (SELECT relation FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'relation')
  SELECT n.nspname AS schema, c.relname AS name, c.relkind IN ('r', 'p') AS "takesTrigger",
    row_security_active(c.oid) AS "hasRowSecurity"
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.oid IN (SELECT relation FROM locked UNION SELECT pg_partition_ancestors(relation)::oid FROM locked)
    AND c.relkind IN ('r', 'p', 'm', 'f') AND n.nspname NOT IN ('pg_catalog', 'information_schema')`;

/** What a statement reads. Rejects with a `SqlError`. */
export function relationsOf(pool: ConnectionPool, { statement, timeoutMs }: Statement): Promise<Relation[]> {
  return pool.lend({ timeoutMs, signal: new AbortController().signal }, async (client) => {
    await client.query(beginning(timeoutMs).join(";"));
    const prefix = "SELECT * FROM (\n";
    // The extended protocol refuses a second statement, whatever the text holds.
    const planning = { text: `${prefix}${statement}\n) q LIMIT 0`, queryMode: "extended" } as pg.QueryConfig;
    await client.query(planning).catch((error: unknown) => {
      throw queryError(error, { statement, timeoutMs, prefixLength: prefix.length });
    });
    const { rows } = await client.query<Relation & { schema: string }>(lockedRelations);
    await client.query("ROLLBACK");
    return rows.map(({ schema, name, ...facts }) => ({ name: `${quoted(schema)}.${quoted(name)}`, ...facts }));
  });
}

const unprintable = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/u;

/** A name is shown on a terminal, so a control character in it is written as an escape of SQL's. */
function quoted(name: string): string {
  const plain = `"${name.replaceAll('"', '""')}"`;
  if (!unprintable.test(name)) return plain;
  const escaped = Array.from(plain, (sign) =>
    sign === "\\" || unprintable.test(sign) ? `\\${sign.charCodeAt(0).toString(16).padStart(4, "0")}` : sign,
  );
  return `U&${escaped.join("")}`;
}
