import { CodedError, ConfigError, describeError } from "@drasi-agent-router/runtime";
import { type SqlSettings, sqlQueryOf } from "../../queries/sql-settings.ts";
import { parseDatabaseAddress } from "./address.ts";

export interface TriggerPlan {
  /** The lines of a SQL script. */
  readonly script: readonly string[];
  /** What the script cannot cover. */
  readonly notes: readonly string[];
}

/** The SQL that makes PostgreSQL announce each write to a table that the queries read. Rejects with a `CodedError`. */
export async function planTriggers(
  database: string | undefined,
  queries: ReadonlyMap<string, SqlSettings>,
): Promise<TriggerPlan> {
  if (![...queries.values()].some(sqlQueryOf)) throw new ConfigError("No query has sql, so none needs a trigger.");
  const address = parseDatabaseAddress(database);
  if (address.kind === "sqlite") {
    throw new ConfigError("SQLite cannot announce a write. For quicker wakes, lower every in the query's file.");
  }
  const { relationsOfQuery, triggerScript } = await import("./postgres-triggers.ts");
  const [tables, notes] = [new Set<string>(), [] as string[]];
  for (const [queryId, settings] of queries) {
    const [query, what] = [sqlQueryOf(settings), `The query ${JSON.stringify(queryId)}`];
    if (!query) continue;
    const relations = await relationsOfQuery(address.url, query).catch((error: unknown) => {
      throw new CodedError("failed", `${what} cannot be read. ${describeError(error)}`);
    });
    if (relations.length === 0) notes.push(`${what} reads no table directly, so it is read only on its timer.`);
    for (const { name, takesTrigger } of relations) {
      if (takesTrigger) tables.add(name);
      else notes.push(`${what} reads ${name}, whose changes no trigger can see. They are found on its timer.`);
    }
  }
  return { script: triggerScript([...tables].sort()), notes };
}
