import { type AdminRoute, argumentsOf, routerRoute } from "@drasi-agent-router/admin";
import { CodedError } from "@drasi-agent-router/runtime";
import { z } from "zod";
import type { Histories } from "./histories.ts";
import type { QueryHistory } from "./query-history.ts";

const keyColumnsMax = 64;
const changesPerPageMax = 1_000;

// A larger number has lost digits by the time that it is parsed, and could name another row.
const cell = z.union([z.string(), z.int(), z.boolean()], { error: "must be text, a small whole number or a boolean" });
const key = z.record(z.string(), cell.transform(String)).refine((given) => {
  const { length } = Object.keys(given);
  return length > 0 && length <= keyColumnsMax;
}, `must name from 1 to ${keyColumnsMax} columns`);

export interface HistoryRequest {
  readonly query_id: string;
  readonly since?: number | undefined;
  readonly until?: number | undefined;
  /** The cursor of the page before. */
  readonly after?: string | undefined;
  readonly key?: Record<string, string> | undefined;
  readonly limit?: number | undefined;
  readonly newest_first?: boolean | undefined;
}

export const historyRequestFields: { readonly [Name in keyof HistoryRequest]-?: z.ZodType<HistoryRequest[Name]> } = {
  query_id: z.string(),
  since: z.number().optional(),
  until: z.number().optional(),
  after: z.string().optional(),
  key: key.optional(),
  limit: z.int().min(1).max(changesPerPageMax).optional(),
  newest_first: z.boolean().optional(),
};

const historyRequest = z.strictObject(historyRequestFields);
const forgetRequest = z.strictObject({ query_id: z.string(), key, all_matching: z.boolean().optional() });

export interface HistoryAnswer {
  readonly changes: readonly {
    readonly cursor: string;
    readonly at: number;
    readonly sequence: string;
    readonly source_time_ms: number;
    readonly op: "i" | "u" | "d";
    readonly position: number;
    readonly before?: string;
    readonly after?: string;
  }[];
  readonly cursor: string;
  readonly is_last: boolean;
  readonly has_gap: boolean;
  readonly kept_since: number;
}

/** One page. The caller has checked that the reader may see the query's rows. */
export async function answerHistory(histories: Pick<Histories, "of">, request: HistoryRequest): Promise<HistoryAnswer> {
  const { since, until, newest_first: isNewestFirst } = request;
  const history = histories.of(request.query_id);
  if (!history) throw noHistory();
  const cursor = request.after ?? (await (isNewestFirst ? history.end() : history.cursorAt(since ?? 0)));
  const page = await history.read(cursor, { since, until, isNewestFirst, key: request.key, changesMax: request.limit });
  // Whoever names no start asks for all that is kept, and misses nothing that was trimmed.
  const isFromOldest = request.after === undefined && since === undefined && !isNewestFirst;
  return {
    changes: page.changes.map(({ sourceTimeMs, ...change }) => ({ ...change, source_time_ms: sourceTimeMs })),
    cursor: page.cursor,
    is_last: !page.hasMore,
    has_gap: page.hasGap && !isFromOldest,
    kept_since: page.keptSince,
  };
}

export interface HistoryRouteParts {
  readonly histories: Pick<Histories, "of"> & {
    stored(queryId: string): Promise<Pick<QueryHistory, "forget"> | undefined>;
  };
  readonly hasQuery: (queryId: string) => boolean;
  readonly keyOf: (queryId: string) => readonly string[] | undefined;
}

export function historyAdminRoutes({ histories, hasQuery, keyOf }: HistoryRouteParts): AdminRoute[] {
  const refusalFor = (queryId: string): CodedError<string> =>
    hasQuery(queryId)
      ? noHistory()
      : new CodedError("not_found", "There is no such query. Its ID is the whole name of its file.");
  return [
    routerRoute("history", async (http, audit) => {
      const request = argumentsOf(http, historyRequest) as HistoryRequest;
      if (!histories.of(request.query_id)) throw refusalFor(request.query_id);
      const answer = await answerHistory(histories, request);
      if (answer.changes.length > 0) audit({ queryId: request.query_id, changes: answer.changes.length });
      return answer;
    }),
    routerRoute("forgetHistory", async (http, audit) => {
      const { query_id: queryId, key: given, all_matching } = argumentsOf(http, forgetRequest);
      const history = await histories.stored(queryId);
      if (!history) throw refusalFor(queryId);
      const columns = keyOf(queryId) ?? [];
      if (!all_matching && !columns.every((column) => Object.hasOwn(given, column))) throw notWholeKey(columns);
      const count = await history.forget(given);
      audit({ queryId, forgotten: count });
      return { forgotten_count: count };
    }),
  ];
}

function notWholeKey(columns: readonly string[]): CodedError<"invalid_arguments"> {
  return new CodedError(
    "invalid_arguments",
    `Nothing was erased. To name one row, give a value for each key column: ${columns.join(", ")}. ` +
      "To erase every row that has the values you gave, set all_matching (--all-matching).",
  );
}

function noHistory(): CodedError<"no_history"> {
  const fix = 'Add a line such as "history: 7d" to its file, or start with --history 7d.';
  return new CodedError("no_history", `This query keeps no history. ${fix}`);
}
