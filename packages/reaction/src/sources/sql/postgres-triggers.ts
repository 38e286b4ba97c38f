import type { SqlQuery } from "../../queries/sql-settings.ts";
import { describe } from "./postgres.ts";
import { ReadOnlyPool } from "./postgres-connection.ts";
import { hintChannel } from "./postgres-listener.ts";
import { singleStatement } from "./statement.ts";

export interface Relation {
  /** Qualified and quoted. */
  readonly name: string;
  /** A materialized view or a foreign table changes with no statement for a trigger to see. */
  readonly takesTrigger: boolean;
}

/** Planning a query locks all that it reads, through views too. A partition can also be written through its parents. */
const lockedRelations = `
  WITH locked AS (SELECT relation FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'relation')
  SELECT n.nspname AS schema, c.relname AS name, c.relkind IN ('r', 'p') AS is_table
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.oid IN (SELECT relation FROM locked UNION SELECT pg_partition_ancestors(relation)::oid FROM locked)
    AND c.relkind IN ('r', 'p', 'm', 'f') AND n.nspname NOT IN ('pg_catalog', 'information_schema')`;

/** What a query reads. Rejects with a `SqlError`. */
export async function relationsOf(url: string, { sql, timeoutMs }: SqlQuery): Promise<Relation[]> {
  const pool = new ReadOnlyPool(url);
  try {
    const statement = singleStatement(sql);
    return await pool.transaction({ timeoutMs, signal: new AbortController().signal }, async (client) => {
      await describe(client, { statement, timeoutMs });
      const { rows } = await client.query<{ schema: string; name: string; is_table: boolean }>(lockedRelations);
      return rows.map((row) => ({ name: `${quoted(row.schema)}.${quoted(row.name)}`, takesTrigger: row.is_table }));
    });
  } finally {
    await pool.close();
  }
}

/** The lines of a script that can be applied any number of times. */
export function triggerScript(tables: readonly string[]): string[] {
  const name = `${hintChannel}_notify`;
  return [
    `CREATE OR REPLACE FUNCTION ${name}() RETURNS trigger LANGUAGE plpgsql AS $$`,
    "BEGIN",
    `  NOTIFY ${hintChannel};`,
    "  RETURN NULL;",
    "END $$;",
    ...tables.flatMap((table) => [
      "",
      `CREATE OR REPLACE TRIGGER ${name}`,
      `  AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON ${table}`,
      `  FOR EACH STATEMENT EXECUTE FUNCTION ${name}();`,
    ]),
  ];
}

const unprintable = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/u;

/** The script is shown on a terminal, so a control character in a name is written as an escape of SQL's. */
function quoted(name: string): string {
  const plain = `"${name.replaceAll('"', '""')}"`;
  if (!unprintable.test(name)) return plain;
  const escaped = Array.from(plain, (sign) =>
    sign === "\\" || unprintable.test(sign) ? `\\${sign.charCodeAt(0).toString(16).padStart(4, "0")}` : sign,
  );
  return `U&${escaped.join("")}`;
}
