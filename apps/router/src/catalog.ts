import type { Query } from "@drasi-agent-router/contracts";
import { checkQueryConfig, type IntakeOptions, QueryWatch, type QueryWatchOptions } from "@drasi-agent-router/reaction";
import { ConfigError } from "@drasi-agent-router/runtime";
import { z } from "zod";

/** What a query's file holds. */
export interface QueryConfig extends IntakeOptions {
  readonly title: string;
  readonly description: string;
  readonly usage?: string | undefined;
}

export type QuerySource =
  | { readonly queries: Readonly<Record<string, QueryConfig>>; readonly queryConfigPath?: undefined }
  | { readonly queryConfigPath: string; readonly queries?: undefined };

export type Catalog = ReadonlyMap<string, QueryConfig>;

export interface LoadedCatalog {
  /** Always the same map, which follows the query files while they are watched. */
  readonly catalog: Catalog;
  /** Missing where the queries were given in code. */
  readonly queryWatch?: { start(options: QueryWatchOptions): void; stop(): void };
}

const text = z
  .string({
    error: ({ input }) =>
      input === undefined ? "is missing" : input === null ? "is empty" : "must be text: put it in quotes",
  })
  .refine((value) => value.trim() !== "", "is empty")
  .refine((value) => value.isWellFormed(), "is not valid Unicode");

const flag = z.boolean({ error: "must be true or false, without quotes" }).optional();

const queryConfig = z.strictObject({
  title: text,
  description: text,
  usage: text.optional(),
  nullBeforeAsInsert: flag,
  skipBootstrap: flag,
});

/** Throws a `ConfigError` that names the file or the query. */
export function loadCatalog({ queries, queryConfigPath }: QuerySource): LoadedCatalog {
  if ((queries === undefined) === (queryConfigPath === undefined)) {
    throw new ConfigError("Give the router either queries or queryConfigPath.");
  }
  if (queries === undefined) {
    const queryWatch = new QueryWatch(queryConfigPath, queryConfig);
    return { catalog: queryWatch.queries, queryWatch };
  }
  const catalog = new Map<string, QueryConfig>();
  for (const id of Object.keys(queries).sort()) {
    if (id === "" || !id.isWellFormed()) throw new ConfigError("A query ID in queries is empty or not valid Unicode.");
    catalog.set(id, checkQueryConfig(`The query ${JSON.stringify(id)}`, queries[id], queryConfig));
  }
  return { catalog };
}

/** Picks fields by name, so that a setting meant for the router alone cannot reach agents. */
export function catalogEntries(catalog: Catalog): Query[] {
  return Array.from(catalog, ([query_id, { title, description, usage }]) => ({
    query_id,
    title,
    description,
    ...(usage === undefined ? {} : { usage }),
  }));
}
