import type { Query } from "@drasi-agent-router/contracts";
import {
  checkSqlSettings,
  type HistorySetting,
  historySetting,
  type IntakeOptions,
  type LoadedQueries,
  loadQuerySource,
  namesSetting as names,
  type QuerySource,
  type SqlSettings,
  sqlSettings,
  textSetting as text,
} from "@drasi-agent-router/reaction";
import { z } from "zod";

/** What a query's file holds. */
export interface QueryConfig extends IntakeOptions, SqlSettings {
  readonly title: string;
  readonly description: string;
  readonly usage?: string | undefined;
  /** The columns by which `explain` finds a row, and by which the results of `sql` are compared. */
  readonly key?: readonly string[] | undefined;
  /** Shown to a model that may filter on them. A query with `sql` has those of its result. */
  readonly columns?: readonly string[] | undefined;
  /** The only Dapr app IDs that may see the query and get its rows. */
  readonly allow?: readonly string[] | undefined;
  /** Keeps the query's changes, rows included, such as for `7d`. `false` overrides the router's default. */
  readonly history?: HistorySetting | undefined;
}

export type Catalog = ReadonlyMap<string, QueryConfig>;

const flag = z.boolean({ error: "must be true or false, without quotes" }).optional();

const columns = names.refine((list) => list.length > 0, "names no column").optional();

const queryConfig = z
  .strictObject({
    title: text,
    description: text,
    usage: text.optional(),
    key: columns,
    columns,
    allow: names.optional(),
    history: historySetting,
    nullBeforeAsInsert: flag,
    skipBootstrap: flag,
    ...sqlSettings,
  })
  .superRefine(checkSqlSettings);

/** Throws a `ConfigError` that names the file or the query. */
export function loadCatalog(source: QuerySource<QueryConfig>): LoadedQueries<QueryConfig> {
  return loadQuerySource(source, queryConfig);
}

/** Picks fields by name, so that a setting meant for the router alone cannot reach agents. */
export function catalogEntries(catalog: Iterable<[string, QueryConfig]>): Query[] {
  return Array.from(catalog, ([query_id, { title, description, usage }]) => ({
    query_id,
    title,
    description,
    ...(usage === undefined ? {} : { usage }),
  }));
}
