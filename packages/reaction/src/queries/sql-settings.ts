import { z } from "zod";
import { durationMs } from "./duration.ts";
import { namesSetting, textSetting } from "./query-source.ts";

/** The settings of a query that is read from a SQL database. */
export interface SqlSettings {
  /** One `SELECT`. Each difference between two of its results is a change. Needs `key`. */
  readonly sql?: string | undefined;
  /** The columns that tell one row from another. */
  readonly key?: readonly string[] | undefined;
  /** How often `sql` runs, such as `500ms` or `2m`. The default is `1s`. */
  readonly every?: string | undefined;
  /** How long one run of `sql` may take. The default is `30s`. */
  readonly timeout?: string | undefined;
  /** Columns whose changes do not count. */
  readonly ignore?: readonly string[] | undefined;
}

/** `SqlSettings` with the defaults filled in. */
export interface SqlQuery {
  readonly sql: string;
  readonly key: readonly string[];
  readonly everyMs: number;
  readonly timeoutMs: number;
  readonly ignore: readonly string[];
}

const needsUnit = "must be a number and a unit, such as 500ms, 1s or 2m";
const duration = z
  .string({ error: needsUnit })
  .refine((text) => !Number.isNaN(durationMs(text)), { error: needsUnit, abort: true })
  .refine((text) => durationMs(text) >= 10 && durationMs(text) <= 86_400_000, "must be from 10ms to 24h");

/** For a query file's schema, which also has `key` and is refined with `checkSqlSettings`. */
export const sqlSettings: {
  readonly [Name in Exclude<keyof SqlSettings, "key">]-?: z.ZodOptional<z.ZodType<NonNullable<SqlSettings[Name]>>>;
} = {
  sql: textSetting.optional(),
  every: duration.optional(),
  timeout: duration.optional(),
  ignore: namesSetting.optional(),
};

export function checkSqlSettings(settings: SqlSettings, context: z.RefinementCtx): void {
  const refuse = (name: string, message: string): void => context.addIssue({ code: "custom", path: [name], message });
  if (settings.sql === undefined) {
    for (const name of ["every", "timeout", "ignore"] as const) {
      if (settings[name] !== undefined) refuse(name, "has no effect without sql: add sql, or remove it");
    }
  } else if (!settings.key?.length) {
    refuse("sql", 'needs key, the columns that tell one row from another: add a line such as "key: [id]"');
  }
}

/** Nothing for a query whose changes come from Drasi. */
export function sqlQueryOf(settings: SqlSettings | undefined): SqlQuery | undefined {
  if (settings?.sql === undefined) return undefined;
  const { sql, key = [], every = "1s", timeout = "30s", ignore = [] } = settings;
  return { sql, key, everyMs: durationMs(every), timeoutMs: durationMs(timeout), ignore };
}
