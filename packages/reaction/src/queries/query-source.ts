import { ConfigError, type Logger } from "@drasi-agent-router/runtime";
import { z } from "zod";
import { checkQueryConfig } from "./query-files.ts";
import { QueryWatch, type QueryWatchOptions } from "./query-watch.ts";

/** A reaction's queries, given in code or as a folder of files. */
export type QuerySource<Config> =
  | { readonly queries: Readonly<Record<string, Config>>; readonly queryConfigPath?: undefined }
  | { readonly queryConfigPath: string; readonly queries?: undefined };

export interface LoadedQueries<Config> {
  /** Always the same map, sorted by ID, which follows the query files while they are watched. */
  readonly configs: ReadonlyMap<string, Config>;
  /** Missing where the queries were given in code. */
  readonly watch?: { start(options: QueryWatchOptions): void; stop(): void };
}

export const textSetting: z.ZodString = z
  .string({
    error: ({ input }) =>
      input === undefined ? "is missing" : input === null ? "is empty" : "must be text: put it in quotes",
  })
  .refine((value) => value.trim() !== "", { error: "is empty", abort: true })
  .refine((value) => value.isWellFormed(), "is not valid Unicode");

export const nameSetting: z.ZodType<string> = textSetting.transform((value) => value.trim());
export const namesSetting: z.ZodType<string[]> = z.array(nameSetting, { error: "must be a list, such as [one, two]" });

/** Throws a `ConfigError` that names the file or the query. */
export function loadQuerySource<Schema extends z.ZodObject>(
  { queries, queryConfigPath }: QuerySource<unknown>,
  schema: Schema,
): LoadedQueries<z.output<Schema>> {
  if ((queries === undefined) === (queryConfigPath === undefined)) {
    throw new ConfigError("Give either queries or queryConfigPath.");
  }
  if (queries === undefined) {
    const watch = new QueryWatch(queryConfigPath, schema);
    return { configs: watch.queries, watch };
  }
  const configs = new Map<string, z.output<Schema>>();
  for (const id of Object.keys(queries).sort()) {
    if (id === "" || !id.isWellFormed()) throw new ConfigError("A query ID in queries is empty or not valid Unicode.");
    configs.set(id, checkQueryConfig(`The query ${JSON.stringify(id)}`, queries[id], schema));
  }
  return { configs };
}

export function warnOfExtensions(log: Logger, queryIds: Iterable<string>): void {
  for (const queryId of queryIds) {
    if (!/\.(ya?ml|json|txt)$/i.test(queryId)) continue;
    log.warn({ queryId }, "A query's ID is its whole file name. Drop the extension unless it is part of the ID.");
  }
}
