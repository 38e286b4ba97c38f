import { createHash } from "node:crypto";
import { defineTool, type Tool } from "@drasi-agent-router/agent-kit";
import type { Query } from "@drasi-agent-router/contracts";
import { ConfigError } from "@drasi-agent-router/runtime";
import { z } from "zod";
import { ModelCommands, type ToolHost } from "./model-commands.ts";
import { columnsSentence } from "./query-columns.ts";
import { queryIdParameter, subscribeTool } from "./subscribe-tool.ts";
import { readToolOptions } from "./tool-options.ts";

/** Providers commonly refuse more tools than this in one request, and longer names. */
const toolsMax = 128;
const nameLengthMax = 64;

const subscribing = "Calling it again replaces all that you chose before.";

export async function toolsFor(host: ToolHost, given: unknown): Promise<Tool[]> {
  const options = readToolOptions(given);
  const commands = new ModelCommands(host, options);
  const reading = options.compact
    ? [listQueries(commands), listSubscriptions(commands)]
    : [listSubscriptions(commands)];
  // The router is not asked, so a wake can get its tools while the router is down.
  if (!commands.mayChange()) return reading;
  const { compact, filters = true } = options;
  const changing = compact ? compactChanges(commands, filters) : await perQueryChanges(host, commands, filters);
  const tools = [...reading, ...changing];
  if (tools.length <= toolsMax) return tools;
  throw new ConfigError(`tools: this catalog makes ${tools.length} tools, over ${toolsMax}. Pass { compact: true }.`);
}

function listSubscriptions(commands: ModelCommands): Tool {
  return defineTool({
    name: "list_drasi_subscriptions",
    description: "List the queries whose changes wake you, each with its instructions and status.",
    parameters: {},
    run: () => commands.listSubscriptions(),
  });
}

function listQueries(commands: ModelCommands): Tool {
  return defineTool({
    name: "list_drasi_queries",
    description: "Find the database queries whose changes can wake you, a page at a time.",
    parameters: {
      search: z.string().describe("Words that a query's ID or description must all contain. Empty for every query."),
      after: z.string().describe("Empty at first. If the result says there are more, its last query_id."),
    },
    run: ({ search, after }) => commands.listQueries(search, after),
  });
}

function compactChanges(commands: ModelCommands, filters: boolean): Tool[] {
  return [
    subscribeTool(commands, {
      name: "subscribe_drasi_query",
      description: `Be woken when the result of a query from list_drasi_queries changes. ${subscribing}`,
      filters,
      columnsText: "list_drasi_queries gives a query's columns, if they are known.",
    }),
    defineTool({
      name: "unsubscribe_drasi_query",
      description: "Stop being woken by a query from list_drasi_subscriptions.",
      parameters: queryIdParameter,
      run: ({ query_id }) => commands.unsubscribe(query_id),
    }),
  ];
}

async function perQueryChanges(host: ToolHost, commands: ModelCommands, filters: boolean): Promise<Tool[]> {
  const [queries, subscriptions, columns] = await Promise.all([
    host.listQueries(),
    host.listSubscriptions(),
    commands.columnsToShow(),
  ]);
  const subscribe = ({ query_id, title, description, usage }: Query): Tool =>
    subscribeTool(commands, {
      name: toolName("subscribe", query_id),
      description: [`Be woken when "${query_id}" changes. ${subscribing}`, `${title}: ${description}`, usage]
        .filter(Boolean)
        .join("\n"),
      queryId: query_id,
      filters,
      columnsText: columnsSentence(columns.get(query_id)),
    });
  const unsubscribe = (queryId: string): Tool =>
    defineTool({
      name: toolName("unsubscribe", queryId),
      description: `Stop being woken by "${queryId}".`,
      parameters: {},
      run: () => commands.unsubscribe(queryId),
    });
  // A subscription whose query has left the catalog can still be cleared.
  const known = new Set([...queries.map(({ query_id }) => query_id), ...subscriptions.map(({ queryId }) => queryId)]);
  return [...queries.map(subscribe), ...[...known].map(unsubscribe)];
}

function toolName(verb: string, queryId: string): string {
  const digest = createHash("sha256").update(queryId).digest("hex").slice(0, 12);
  const slug = queryId.toLowerCase().replace(/[^a-z0-9_-]/g, "") || "query";
  return `${`${verb}_${slug}`.slice(0, nameLengthMax - digest.length - 1)}_${digest}`;
}
