import { Operation } from "@drasi-agent-router/contracts";
import { z } from "zod";
import type { AgentContext } from "../context.ts";
import { RowsRoute } from "./rows-route.ts";

/** One change in a query's history. */
export interface PastChange {
  /** Reading from here goes on with the next change. */
  readonly cursor: string;
  /** When the router kept it. */
  readonly at: number;
  readonly sequence: string;
  readonly sourceTimeMs: number;
  readonly op: Operation;
  /** As in a delivery's event ID. */
  readonly position: number;
  /** A row's JSON, with every digit. */
  readonly before?: string | undefined;
  readonly after?: string | undefined;
}

export interface HistoryPage {
  /** May be empty in a page that is not the last. */
  readonly changes: readonly PastChange[];
  readonly cursor: string;
  readonly isLast: boolean;
  /** Changes may be missing before the first of these. */
  readonly hasGap: boolean;
  readonly keptSince: number;
}

export interface HistoryPageRequest {
  readonly queryId: string;
  /** Where to begin: a time, or the cursor of an earlier page or change. With neither, at the oldest change. */
  readonly since?: number | undefined;
  readonly after?: string | undefined;
  readonly until: number;
  readonly key?: Readonly<Record<string, string>> | undefined;
  readonly limit?: number | undefined;
}

const readTimeoutMs = 30_000;

const pageAnswer = z.object({
  changes: z.array(
    z.object({
      cursor: z.string(),
      at: z.number(),
      sequence: z.string().regex(/^\d+$/),
      source_time_ms: z.number(),
      op: Operation,
      position: z.int().min(0),
      before: z.string().optional(),
      after: z.string().optional(),
    }),
  ),
  cursor: z.string(),
  is_last: z.boolean(),
  has_gap: z.boolean(),
  kept_since: z.number(),
});

/** Rejects with code `no_history`, `unknown_query`, `invalid_arguments`, or `router_unreachable` for anything that may pass. */
export async function readHistory(
  context: AgentContext,
  { queryId, ...span }: HistoryPageRequest,
): Promise<HistoryPage> {
  const route = new RowsRoute(context, "history");
  // A page that did not move on would be asked for without end.
  const movingOn = pageAnswer.refine((page) => page.is_last || page.cursor !== span.after);
  const response = await route.post({ read: "history", query_id: queryId, ...span }, readTimeoutMs);
  const { changes, cursor, is_last, has_gap, kept_since } = route.check(response, movingOn);
  return {
    changes: changes.map(({ source_time_ms, ...change }) => ({ ...change, sourceTimeMs: source_time_ms })),
    cursor,
    isLast: is_last,
    hasGap: has_gap,
    keptSince: kept_since,
  };
}
