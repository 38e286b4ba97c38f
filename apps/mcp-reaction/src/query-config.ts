import { checkQueryConfig, QueryWatch, type QueryWatchOptions } from "@drasi-agent-router/reaction";
import { ConfigError, describeError } from "@drasi-agent-router/runtime";
import { z } from "zod";
import { compileTemplate } from "./templates/template.ts";

/** What a query's file holds. */
export interface QueryConfig {
  readonly title?: string | undefined;
  readonly description?: string | undefined;
  readonly added?: { readonly template: string } | undefined;
  readonly updated?: { readonly template: string } | undefined;
  readonly deleted?: { readonly template: string } | undefined;
  /** Columns that no client or template sees. */
  readonly redact?: readonly string[] | undefined;
  /** A tag for each column that needs one. */
  readonly provenance?: Readonly<Record<string, string>> | undefined;
  readonly allow?: readonly string[] | undefined;
}

export type QuerySource =
  | { readonly queries: Readonly<Record<string, QueryConfig>>; readonly queryConfigPath?: undefined }
  | { readonly queryConfigPath: string; readonly queries?: undefined };

export interface LoadedQueries {
  /** Always the same map, sorted by ID, which follows the query files while they are watched. */
  readonly configs: ReadonlyMap<string, QueryConfig>;
  readonly watch?: { start(options: QueryWatchOptions): void; stop(): void };
}

const text = z
  .string({
    error: ({ input }) =>
      input === undefined ? "is missing" : input === null ? "is empty" : "must be text: put it in quotes",
  })
  .refine((value) => value.trim() !== "", { error: "is empty", abort: true })
  .refine((value) => value.isWellFormed(), "is not valid Unicode");

const name = text.transform((value) => value.trim());
const names = z.array(name, { error: "must be a list, such as [one, two]" });

const template = text.superRefine((source, context) => {
  try {
    compileTemplate(source);
  } catch (error) {
    context.addIssue({ code: "custom", message: describeError(error) });
  }
});

const operation = z.strictObject({ template }, { error: 'must hold one indented line, "template: ..."' }).optional();

const queryConfig = z.strictObject({
  title: text.optional(),
  description: text.optional(),
  added: operation,
  updated: operation,
  deleted: operation,
  redact: names.optional(),
  provenance: z.record(z.string(), name, { error: 'must hold indented "column: tag" lines' }).optional(),
  allow: names.optional(),
  // Has no effect here. It lets the router and the reaction share a folder.
  usage: text.optional(),
});

/** Throws a `ConfigError` that names the file or the query. */
export function loadQueries({ queries, queryConfigPath }: QuerySource): LoadedQueries {
  if ((queries === undefined) === (queryConfigPath === undefined)) {
    throw new ConfigError("Give the MCP reaction either queries or queryConfigPath.");
  }
  if (queries === undefined) {
    const watch = new QueryWatch(queryConfigPath, queryConfig);
    return { configs: watch.queries, watch };
  }
  const configs = new Map<string, QueryConfig>();
  for (const id of Object.keys(queries).sort()) {
    if (id === "" || !id.isWellFormed()) throw new ConfigError("A query ID in queries is empty or not valid Unicode.");
    configs.set(id, checkQueryConfig(`The query ${JSON.stringify(id)}`, queries[id], queryConfig));
  }
  return { configs };
}
