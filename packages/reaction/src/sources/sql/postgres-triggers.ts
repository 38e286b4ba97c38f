import type { SqlQuery } from "../../queries/sql-settings.ts";
import { ConnectionPool } from "./postgres-connection.ts";
import { hintChannel } from "./postgres-listener.ts";
import { type Relation, relationsOf } from "./postgres-relations.ts";
import { singleStatement } from "./statement.ts";

/** What a query reads. Rejects with a `SqlError`. */
export async function relationsOfQuery(url: string, { sql, timeoutMs }: SqlQuery): Promise<Relation[]> {
  const pool = new ConnectionPool(url);
  try {
    return await relationsOf(pool, { statement: singleStatement(sql), timeoutMs });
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
