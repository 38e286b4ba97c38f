import { type AdminRoute, argumentsOf, routerRoute } from "@drasi-agent-router/admin";
import { AdminError } from "@drasi-agent-router/runtime";
import { z } from "zod";
import type { CurrentRows } from "../rows/current-rows.ts";
import { subscriberKey, unpackOperations } from "../rules/rule.ts";
import { agentArgument } from "./agent-argument.ts";
import type { RouterParts } from "./router-parts.ts";
import { inboxPage } from "./status.ts";

const limit = (usual: number, max: number): z.ZodType<number> => z.coerce.number().int().min(1).max(max).default(usual);
const inboxArguments = z.strictObject({
  agent: agentArgument.optional(),
  after: z.string().optional(),
  limit: limit(100, 1_000),
});
const listenerArguments = z.strictObject({
  query_id: z.string(),
  offset: z.coerce.number().int().min(0).default(0),
  limit: limit(100, 1_000),
});
const rowArguments = z.strictObject({
  query_id: z.string(),
  key: z.record(z.string(), z.union([z.string(), z.int(), z.boolean()]).transform(String)).optional(),
  after: z.string().optional(),
  limit: limit(50, 500),
});

/** Agents, rules and rows a page at a time, for the console. */
export function browseRoutes(parts: RouterParts, rows: CurrentRows): AdminRoute[] {
  const { rules, catalog, decisions, backend } = parts;
  return [
    routerRoute("inboxes", (request) => inboxPage(argumentsOf(request, inboxArguments), parts)),
    routerRoute("activity", () => ({ buckets: decisions.activity.buckets(backend.clock.now()) })),
    routerRoute("listeners", (request) => {
      const { query_id: queryId, offset, limit } = argumentsOf(request, listenerArguments);
      const all = rules.list({ queryId }).map((rule) => ({ agent: subscriberKey(rule.subscriber), rule }));
      const page = all.sort((a, b) => (a.agent < b.agent ? -1 : 1)).slice(offset, offset + limit);
      return {
        listeners: page.map(({ agent, rule }) => ({ agent, operations: unpackOperations(rule.operations) })),
        listener_count: all.length,
      };
    }),
    routerRoute("rows", async (request, audit) => {
      const { query_id: queryId, key, after, limit } = argumentsOf(request, rowArguments);
      const config = catalog.get(queryId);
      if (!config) throw new AdminError("not_found", "This router has no such query.");
      if (key && Object.keys(key).sort().join() !== config.key?.toSorted().join()) {
        throw new AdminError("invalid_arguments", "Give a value for exactly the key columns in the query's file.");
      }
      const at = backend.clock.now();
      const found = key && [(await rows.rowOf(queryId, key)) ?? []].flat();
      const page = found
        ? { rows: found, row_count: found.length, next: null, at }
        : await rows.browse(queryId, { after, limit });
      if (page.rows.length > 0) audit({ queryId, rows: page.rows.length });
      return page;
    }),
  ];
}
