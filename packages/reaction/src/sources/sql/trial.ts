import type { SqlQuery } from "../../queries/sql-settings.ts";
import { KeyedRows } from "../../rows/keyed-rows.ts";
import { Comparison, isNamed } from "./comparison.ts";
import type { Database } from "./database.ts";
import { singleStatement } from "./statement.ts";

export interface Trial {
  readonly columns: readonly string[];
  readonly rows: readonly string[];
  readonly readMs: number;
  /** The names in `ignore` that match no column. */
  readonly unknownIgnored: readonly string[];
  readonly tablesWithRowSecurity: readonly string[];
}

/** Reads a query once, with every check of a real read, and stores nothing. Rejects with a `SqlError`. */
export async function tryQuery(database: Database, query: SqlQuery): Promise<Trial> {
  const comparison = new Comparison(query, { rows: new KeyedRows(), shape: null });
  let startMs = 0;
  const onStart = (): void => void (startMs = performance.now());
  const { signal } = new AbortController();
  const request = { ...query, statement: singleStatement(query.sql), signal, onStart };
  await database.read(request, comparison);
  const readMs = Math.ceil(performance.now() - startMs);
  const { shape, refreshed } = comparison.finish();
  const { columns } = shape;
  const unknownIgnored = query.ignore.filter((given) => !columns.some((name) => isNamed(name, given, columns)));
  const tablesWithRowSecurity = (await database.tablesWithRowSecurity?.(request)) ?? [];
  return { columns, rows: refreshed.map(([, row]) => row as string), readMs, unknownIgnored, tablesWithRowSecurity };
}
