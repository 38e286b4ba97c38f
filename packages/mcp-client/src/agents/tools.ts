import { type ColumnOptions, defineTool, type Tool, type ToolResult, toolFailure } from "@drasi-agent-router/agent-kit";
import { z } from "zod";
import { LiveClientError } from "../client-error.ts";
import type { LiveQuery } from "../connection/session.ts";
import { callback, checked, type Settings } from "../options.ts";
import type { LiveRows } from "../results/follower.ts";
import { marker } from "./marker.ts";

export interface SubscriptionRequest {
  readonly action: "subscribe" | "unsubscribe";
  readonly queryId: string;
  /** The model may have read rows, so their text may be what is asking. */
  readonly afterRows: boolean;
}

export interface LiveToolOptions {
  /** When the model may change subscriptions. The default is `before-rows`, since a row's text could steer it. */
  readonly allowChanges?: "before-rows" | "always" | "never" | undefined;
  /** Asked before each change. Anything but `true` refuses it. */
  readonly approve?: ((request: SubscriptionRequest) => boolean | Promise<boolean>) | undefined;
  readonly columns?: ColumnOptions | undefined;
  /** The most rows, or queries, in one result. The default is 100. */
  readonly pageSize?: number | undefined;
}

export interface ToolHost {
  discover(): Promise<LiveQuery[]>;
  read(queryId: string): Promise<LiveRows>;
  subscribe(queryId: string): Promise<void>;
  unsubscribe(queryId: string): Promise<boolean>;
  isSubscribed(queryId: string): boolean;
  hasShownRows(): boolean;
  onShown(): void;
}

const optionsSchema = z.strictObject({
  allowChanges: z.enum(["before-rows", "always", "never"]).default("before-rows"),
  approve: callback,
  columns: z.unknown().optional(),
  pageSize: z.int().min(1).default(100),
});
const query_id = z.string().describe("Exactly as it was listed.");
const offset = z
  .number()
  .refine((value) => Number.isInteger(value) && value >= 0, "must be a whole number, 0 or more")
  .describe("How many to skip: 0 at first.");

export function liveTools(settings: Settings, host: ToolHost, options: LiveToolOptions): Tool[] {
  const { allowChanges, pageSize } = checked("tools", optionsSchema, options);
  const mark = marker(settings, options.columns);
  const reading = [
    defineTool({
      name: "list_drasi_live_queries",
      description: "List the database queries that you can read and follow, and say which you are subscribed to.",
      parameters: { offset },
      run: (input) =>
        reported(async () => {
          const all = await host.discover();
          const queries = all.slice(input.offset, input.offset + pageSize).map(({ id, title, description }) => ({
            query_id: id,
            title,
            description,
            subscribed: host.isSubscribed(id),
          }));
          return { ok: true, total: all.length, queries };
        }),
    }),
    defineTool({
      name: "read_drasi_live_query",
      description: `Read a query's current rows, ${pageSize} at a time. If stale is true, they may be out of date.`,
      parameters: { query_id, offset },
      run: (input) =>
        reported(async () => {
          const { rows, stale } = await host.read(input.query_id);
          const page = rows.slice(input.offset, input.offset + pageSize);
          if (page.length > 0) host.onShown();
          return { ok: true, total: rows.length, stale, rows: mark(input.query_id, { rows: page }).text };
        }),
    }),
  ];
  if (allowChanges === "never") return reading;

  const changing = (action: SubscriptionRequest["action"], description: string): Tool =>
    defineTool({
      name: `${action}_drasi_live_query`,
      description,
      parameters: { query_id },
      async run({ query_id: queryId }) {
        const afterRows = host.hasShownRows();
        if (afterRows && allowChanges !== "always")
          return toolFailure(
            "withheld",
            "Subscriptions cannot be changed once rows have been shown. Do not try again.",
          );
        if (options.approve && (await options.approve({ action, queryId, afterRows })) !== true)
          return toolFailure("not_approved", "The change was not approved, and nothing has changed.");
        return reported(async () => {
          await host[action](queryId);
          return { ok: true, subscribed: action === "subscribe" };
        });
      },
    });
  return [
    ...reading,
    changing("subscribe", "Be told of a query's changes from now on. Subscribe before you read any rows."),
    changing("unsubscribe", "Stop being told of a query's changes."),
  ];
}

/** A closed client and a failing store are for the operator, so they stay errors. */
async function reported(command: () => Promise<ToolResult>): Promise<ToolResult> {
  try {
    return await command();
  } catch (error) {
    if (!(error instanceof LiveClientError) || error.code === "not_running") throw error;
    return toolFailure(error.code, error.message);
  }
}
