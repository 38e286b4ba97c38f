import { encodeJson } from "@drasi-agent-router/contracts";
import type { TypedKey } from "@drasi-agent-router/runtime";
import { z } from "zod";
import type { AgentContext } from "../context.ts";
import { limits } from "../limits.ts";
import { isForbiddenByDapr, lacksRoute, RowsRoute } from "./rows-route.ts";

export interface RowsPage {
  /** The last sequence that the rows reflect. Null for a source that has none. */
  readonly sequence: number | bigint | null;
  /** The router's time of day when it took the rows. */
  readonly at: number;
  /**
   * Rising by position: `rowKeyHash("", key.toSorted(), row)`, for the row decoded with `numbers: "value"`. `json` is
   * the row's text, with every digit.
   */
  readonly rows: readonly { readonly position: string; readonly json: string }[];
  readonly isLast: boolean;
}

export interface RowsPageRequest {
  readonly queryId: string;
  readonly key?: readonly string[] | undefined;
  readonly after?: string | undefined;
}

/** The positions that a recent page covered, and how new the first page of its read was. */
interface PageRead {
  readonly queryId: string;
  readonly after: string;
  readonly last: string;
  readonly snapshot: { readonly sequence: string | null; readonly at: number };
}

/** The router may have to wait for Drasi, and then read and sort a whole result. */
const readTimeoutMs = 60_000;
const recentPagesMax = 64;

const pageAnswer = z.object({
  sequence: z.string().regex(/^\d+$/).nullable(),
  at: z.number(),
  rows: z.array(z.object({ position: z.string(), json: z.string() })),
  is_last: z.boolean(),
});
const rowAnswer = z.object({ json: z.string().nullable() });
const checkAnswer = z.object({ rows_from: z.string() });
const columnsAnswer = z.object({ queries: z.array(z.object({ query_id: z.string(), columns: z.array(z.string()) })) });

/**
 * A router's `POST /rows`. Each method rejects with code `no_rows`, `unknown_query`, `invalid_arguments`, or
 * `router_unreachable` for anything that may pass. Keep one for all the pages of a read: a page that follows none of
 * this object's makes the router sort the rows afresh.
 */
export class RouterRows {
  readonly #route: RowsRoute;
  /** Newest last. */
  #recent: PageRead[] = [];

  constructor(context: AgentContext) {
    this.#route = new RowsRoute(context, "rows");
  }

  /**
   * Rows whose position is above `after`. With no `key`, the query's own key, or else the whole row, gives the position.
   * No page is older than the first of its read. Among replicas it may be older than the page before it, since asking
   * for more would have them sort the rows by turns, once for each page.
   */
  async page({ queryId, key, after }: RowsPageRequest): Promise<RowsPage> {
    const previous = this.#recent
      .filter((read) => read.queryId === queryId && after !== undefined && read.after <= after && after <= read.last)
      .sort((a, b) => a.snapshot.at - b.snapshot.at)
      .at(-1);
    const request = { read: "page", query_id: queryId, key, after, not_before: previous?.snapshot };
    const { sequence, at, rows, is_last } = this.#route.check(
      await this.#route.post(request, readTimeoutMs),
      pageAnswer,
    );
    // Only a source that has begun its count again gives less than was asked for.
    const follows = previous && BigInt(sequence ?? 0) >= BigInt(previous.snapshot.sequence ?? 0);
    const snapshot = follows ? previous.snapshot : { sequence, at };
    const read = { queryId, after: after ?? "", last: rows.at(-1)?.position ?? "", snapshot };
    this.#recent = this.#recent.filter((each) => each !== previous).slice(1 - recentPagesMax);
    if (!is_last) this.#recent.push(read);
    return { sequence: sequence === null ? null : wholeNumber(sequence), at, rows, isLast: is_last };
  }

  /** The row's text, or nothing if the result lacks it. 101 and "101" are the same. */
  async rowOf(queryId: string, key: TypedKey): Promise<string | undefined> {
    // As text, since the router's JSON.parse would round a long number.
    const cells = Object.entries(key).map(([name, cell]) => [name, typeof cell === "string" ? cell : encodeJson(cell)]);
    const request = { read: "row", query_id: queryId, key: Object.fromEntries(cells) };
    return this.#route.check(await this.#route.post(request, readTimeoutMs), rowAnswer).json ?? undefined;
  }

  /** Resolves if the router can serve this query's rows to this agent. It reads none. */
  async expectRows(queryId: string): Promise<void> {
    this.#route.check(
      await this.#route.post({ read: "check", query_id: queryId }, limits.routerCallTimeoutMs),
      checkAnswer,
    );
  }

  /** By query, for those that the agent may see and whose columns are known. Empty with a router that lacks the route. */
  async columns(): Promise<Map<string, string[]>> {
    const response = await this.#route.post({ read: "columns" }, limits.routerCallTimeoutMs);
    // An access policy that allows only /mcp must not break an agent that reads no rows.
    if (lacksRoute(response) || isForbiddenByDapr(response)) return new Map();
    return new Map(
      this.#route.check(response, columnsAnswer).queries.map(({ query_id, columns }) => [query_id, columns]),
    );
  }
}

function wholeNumber(digits: string): number | bigint {
  return Number.isSafeInteger(Number(digits)) ? Number(digits) : BigInt(digits);
}
