import { markAsData, type SourceChange } from "@drasi-agent-router/agent-kit";
import { decodeJson } from "@drasi-agent-router/contracts";
import { InvalidCursorError, ReadError } from "@drasi-agent-router/reaction";
import { type Clock, CodedError, describeError, describeIssue } from "@drasi-agent-router/runtime";
import {
  type CallToolResult,
  INVALID_PARAMS,
  ProtocolError,
  type Server,
  type Tool,
} from "@modelcontextprotocol/server";
import { z } from "zod";
import { selectionFields } from "../../changes/selection.ts";
import { type AccessHost, checkAccess } from "../access.ts";
import { maySee, type Principal } from "../auth.ts";
import { serverInfo } from "../server-info.ts";
import { pageOfRows, rowCursorPattern } from "./row-pages.ts";

export interface ToolCaller {
  readonly hub: AccessHost & { readonly clock: Clock };
  readonly principal: Principal;
}

/** `summary` holds nothing from the source. `data` is fenced. */
interface ToolAnswer {
  readonly summary: object;
  readonly data?: string;
}

interface QueryTool {
  readonly listing: Tool;
  run(caller: ToolCaller, given: unknown): Promise<ToolAnswer>;
}

/** A failure that the model can understand, so it is a result and not a protocol error. */
class ToolError extends CodedError<"invalid_arguments" | "unknown_query"> {}

const query_id = z.string().describe("Exactly as list_queries gave it.");
const limit = z.int().min(1).max(1_000).default(100).describe("The most to return. Long rows make a page shorter.");

function defineTool<Schema extends z.ZodObject>(
  { name, description, schema }: { name: string; description: string; schema: Schema },
  run: (caller: ToolCaller, input: z.output<Schema>) => Promise<ToolAnswer>,
): QueryTool {
  const inputSchema = z.toJSONSchema(schema, { io: "input" }) as Tool["inputSchema"];
  return {
    listing: { name, description, inputSchema, annotations: { readOnlyHint: true, openWorldHint: false } },
    async run(caller, given) {
      const { data, error } = schema.safeParse(given ?? {});
      if (error) throw new ToolError("invalid_arguments", describeIssue(error, "The arguments"));
      return run(caller, data);
    },
  };
}

const listQueries = defineTool(
  {
    name: "list_queries",
    description: "List the database queries whose rows and changes you can read.",
    schema: z.strictObject({}),
  },
  async ({ hub, principal }) => {
    hub.log.info({ audit: "list", principal: principal.name }, "MCP audit");
    const queries = [...hub.feed.queries.values()]
      .filter((query) => maySee(principal, query))
      .map(({ id, title, description }) => ({ query_id: id, title, description }));
    return { summary: { queries } };
  },
);

const readQuery = defineTool(
  {
    name: "read_query",
    description:
      "Read a page of a query's current rows, in no useful order. For the next page, pass next_cursor as cursor, " +
      "until it is null. To learn what has changed since, give the first page's changes_cursor to read_changes.",
    schema: z.strictObject({
      query_id,
      cursor: z.string().regex(rowCursorPattern, "must be a next_cursor from read_query").optional(),
      limit,
    }),
  },
  (caller, { query_id: queryId, cursor, limit: rowsMax }) =>
    reading(caller, queryId, async () => {
      const { feed, clock } = caller.hub;
      // Taken first, so that no change falls between the rows and the cursor.
      const changesCursor = cursor === undefined ? await feed.changes(queryId).end() : undefined;
      const rows = await feed.read(queryId);
      const { texts, next = null } = await pageOfRows(rows, { cursor, limit: rowsMax, clock });
      return {
        summary: { total: rows.texts.length, count: texts.length, next_cursor: next, changes_cursor: changesCursor },
        data: fenced(queryId, { rows: texts.map((text) => decodeJson(text)) }),
      };
    }),
);

const readChanges = defineTool(
  {
    name: "read_changes",
    description:
      "Read a query's changes after a cursor, oldest first. With no cursor it gives none, and the cursor for now. " +
      "Pass the cursor that it returns to the next call, at once if has_more is true. If truncated is true, some " +
      "changes before these were lost: use read_query to see the rows as they are.",
    schema: z.strictObject({
      query_id,
      cursor: z.string().optional().describe("From read_changes, or the changes_cursor from read_query."),
      ...selectionFields,
      limit,
    }),
  },
  (caller, { query_id: queryId, cursor: from, limit: changesMax, ...selection }) =>
    reading(caller, queryId, async () => {
      const log = caller.hub.feed.changes(queryId);
      const { changes, cursor, hasGap, hasMore } = await log.select(from ?? (await log.end()), selection, changesMax);
      const unjudged = changes.filter(({ isUnjudged }) => isUnjudged).length;
      const warning = `where could not judge ${unjudged} of these, and let them pass. Check its columns and types.`;
      return {
        summary: { count: changes.length, cursor, has_more: hasMore, truncated: hasGap, ...(unjudged && { warning }) },
        data: fenced(queryId, { changes: changes.map(({ change }) => change) }),
      };
    }),
);

const tools = [listQueries, readQuery, readChanges];

/** For hosts that know only tools. A result has no `structuredContent`, which some hosts show in place of the text. */
export function serveTools(server: Server, caller: ToolCaller): void {
  server.registerCapabilities({ tools: {} });
  server.setRequestHandler("tools/list", () => ({ tools: tools.map(({ listing }) => listing) }));
  server.setRequestHandler("tools/call", async ({ params }): Promise<CallToolResult> => {
    const tool = tools.find(({ listing }) => listing.name === params.name);
    if (!tool) throw new ProtocolError(INVALID_PARAMS, "Tool not found");
    try {
      const { summary, data } = await tool.run(caller, params.arguments);
      return { content: [JSON.stringify(summary), ...(data ? [data] : [])].map((text) => ({ type: "text", text })) };
    } catch (error) {
      return { isError: true, content: [{ type: "text", text: JSON.stringify(failureOf(caller, error)) }] };
    }
  });
}

async function reading(
  { hub, principal }: ToolCaller,
  queryId: string,
  read: () => Promise<ToolAnswer>,
): Promise<ToolAnswer> {
  const check = (): void => {
    if (!checkAccess(hub, principal, queryId)) throw new ToolError("unknown_query", "Query not found");
  };
  check();
  hub.log.info({ audit: "read", principal: principal.name, queryId }, "MCP audit");
  // Access may be taken away during the read.
  return read().finally(check);
}

function fenced(queryId: string, data: { rows: unknown[] } | { changes: SourceChange[] }): string {
  const provenance = { trust: "source-derived", sourceId: serverInfo.name, queryId } as const;
  return markAsData({ instructions: "", provenance, ...data }).text;
}

function failureOf({ hub }: ToolCaller, error: unknown): { code: string; message: string } {
  if (error instanceof ToolError || error instanceof ReadError || error instanceof InvalidCursorError) {
    return { code: error.code, message: error.message };
  }
  hub.log.error({ cause: describeError(error) }, "An MCP tool failed.");
  return { code: "unavailable", message: "The query could not be read. Try again." };
}
