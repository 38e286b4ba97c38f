import {
  checkSqlSettings,
  type HistorySetting,
  historySetting,
  type LoadedQueries,
  loadQuerySource,
  nameSetting as name,
  namesSetting as names,
  type QuerySource,
  type SqlSettings,
  sqlSettings,
  textSetting as text,
} from "@drasi-agent-router/reaction";
import { describeError } from "@drasi-agent-router/runtime";
import { z } from "zod";
import { compileTemplate } from "./templates/template.ts";

/** What a query's file holds. */
export interface QueryConfig extends SqlSettings {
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
  readonly history?: HistorySetting | undefined;
}

const template = text.superRefine((source, context) => {
  try {
    compileTemplate(source);
  } catch (error) {
    context.addIssue({ code: "custom", message: describeError(error) });
  }
});

const operation = z.strictObject({ template }, { error: 'must hold one indented line, "template: ..."' }).optional();

const queryConfig = z
  .strictObject({
    title: text.optional(),
    description: text.optional(),
    added: operation,
    updated: operation,
    deleted: operation,
    redact: names.optional(),
    provenance: z.record(z.string(), name, { error: 'must hold indented "column: tag" lines' }).optional(),
    allow: names.optional(),
    key: names.optional(),
    history: historySetting,
    ...sqlSettings,
    // This has no effect here. It lets the router and the reaction share a folder.
    usage: text.optional(),
  })
  .superRefine(checkSqlSettings);

/** Throws a `ConfigError` that names the file or the query. */
export function loadQueries(source: QuerySource<QueryConfig>): LoadedQueries<QueryConfig> {
  return loadQuerySource(source, queryConfig);
}

/** Throws as `loadQueries` does. */
export function hasSqlQueries(queryConfigPath: string): boolean {
  return [...loadQueries({ queryConfigPath }).configs.values()].some(({ sql }) => sql !== undefined);
}
