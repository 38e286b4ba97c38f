import {
  agentInboxTopic,
  ContractError,
  ListQueriesRequest,
  parse,
  SubscribeRequest,
  type SubscribeResponse,
  UnsubscribeRequest,
  type UnsubscribeResponse,
} from "@drasi-agent-router/contracts";
import { type Caller, isAllowed, maySee, requireOwnApp } from "./access.ts";
import { type Catalog, catalogEntries } from "./catalog.ts";
import { packOperations, RuleError, unpackOperations } from "./rules/rule.ts";
import type { RuleBook } from "./rules/rule-book.ts";

export interface ToolParts {
  readonly routerId: string;
  readonly catalog: Catalog;
  readonly rules: RuleBook;
  readonly caller: Caller;
  readonly restrictCallers: boolean;
}

export type ToolAnswer = {
  isError: boolean;
  content: { type: "text"; text: string }[];
  structuredContent?: Record<string, unknown>;
};

/** Every failure that a caller can act on is a result with a `ToolError`, not a rejection. */
export async function callTool(parts: ToolParts, name: string, args: unknown): Promise<ToolAnswer> {
  try {
    const result = await run(parts, name, args);
    return { isError: false, content: [{ type: "text", text: JSON.stringify(result) }], structuredContent: result };
  } catch (error) {
    return { isError: true, content: [{ type: "text", text: JSON.stringify(failureOf(error)) }] };
  }
}

/** Throws again what is neither the caller's fault nor the store's. */
function failureOf(error: unknown): { code: RuleError["code"]; message: string } {
  if (error instanceof RuleError) return { code: error.code, message: error.message };
  if (error instanceof ContractError) return { code: "invalid_arguments", message: error.message };
  throw error;
}

async function run(parts: ToolParts, name: string, args: unknown): Promise<Record<string, unknown>> {
  switch (name) {
    case "list_queries":
      parse(ListQueriesRequest, args);
      return {
        protocol_version: 1,
        router_id: parts.routerId,
        queries: catalogEntries([...parts.catalog].filter(([, config]) => maySee(parts.caller, config))),
      };
    case "subscribe":
      return subscribe(parts, parse(SubscribeRequest, args));
    case "unsubscribe":
      return unsubscribe(parts, parse(UnsubscribeRequest, args));
    default:
      throw new RuleError("invalid_arguments", "The tools are list_queries, subscribe and unsubscribe.");
  }
}

async function subscribe(
  { routerId, catalog, rules, caller, restrictCallers }: ToolParts,
  request: SubscribeRequest,
): Promise<SubscribeResponse> {
  const { query_id: queryId, subscriber, subscription_incarnation: incarnation } = request;
  if (restrictCallers) requireOwnApp(caller, subscriber);
  const config = catalog.get(queryId);
  if (!config || !maySee(caller, config) || !isAllowed(config, subscriber.app_id)) {
    throw new RuleError("unknown_query", "This router has no such query. See list_queries.");
  }
  const operations = packOperations(request.operations);
  const topic = agentInboxTopic(routerId, subscriber);
  return {
    query_id: queryId,
    operations: unpackOperations(operations),
    subscription_incarnation: incarnation,
    topic_name: topic,
    status: await rules.put({ queryId, subscriber, operations, incarnation }),
  };
}

async function unsubscribe(
  { rules, caller, restrictCallers }: ToolParts,
  request: UnsubscribeRequest,
): Promise<UnsubscribeResponse> {
  const { query_id: queryId, subscriber, subscription_incarnation: incarnation } = request;
  if (restrictCallers) requireOwnApp(caller, subscriber);
  return { query_id: queryId, removed: await rules.remove({ queryId, subscriber, incarnation }) };
}
