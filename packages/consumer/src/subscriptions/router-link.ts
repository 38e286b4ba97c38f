import {
  ContractError,
  ListQueriesResponse,
  parse,
  parseCatalog,
  SubscribeRequest,
  SubscribeResponse,
  ToolError,
  toWire,
  UnsubscribeRequest,
  UnsubscribeResponse,
} from "@drasi-agent-router/contracts";
import { ConfigError, describeError, type ToolResult } from "@drasi-agent-router/runtime";
import { z } from "zod";
import type { AgentContext } from "../context.ts";
import { limits } from "../limits.ts";
import { SubscriptionError } from "../subscription-error.ts";
import { type Answer, type Intent, ruleOperations } from "./intent.ts";

const oneTextBlock = z.tuple([z.object({ type: z.literal("text"), text: z.string() })]);
const mismatch: Answer = { outcome: "uncertain", category: "invalid_response" };

/** The router's three tools, with every answer checked against what was asked. */
export class RouterLink {
  readonly #context: AgentContext;

  constructor(context: AgentContext) {
    this.#context = context;
  }

  /** Rejects with code `router_unreachable` or `bad_catalog`. */
  async catalog(): Promise<ListQueriesResponse> {
    const { routerId } = this.#context;
    const unreachable = (cause: string): SubscriptionError =>
      new SubscriptionError("router_unreachable", `The router "${routerId}" gave no catalog: ${cause}`);
    const result = await this.#call("list_queries", {}).catch((error: unknown) => {
      throw error instanceof ConfigError ? error : unreachable(describeError(error));
    });
    if (result.isError) throw unreachable("it answered with an error.");
    try {
      return parseCatalog(result.structuredContent, routerId);
    } catch (error) {
      if (!(error instanceof ContractError)) throw error;
      const advice =
        error.code === "wrong_router"
          ? `That router's ID is ${JSON.stringify(parse(ListQueriesResponse, result.structuredContent).router_id)}.`
          : "Check that it speaks protocol version 1.";
      throw new SubscriptionError(
        "bad_catalog",
        `The catalog is not that of "${routerId}". ${error.message} ${advice}`,
      );
    }
  }

  subscribe(intent: Intent): Promise<Answer> {
    const [{ queryId, incarnation }, operations] = [intent, ruleOperations(intent)];
    const { subscriber, inbox } = this.#context;
    const request = { query_id: queryId, operations, subscriber, subscription_incarnation: incarnation };
    return this.#ask("subscribe", toWire(SubscribeRequest, request), (content) => {
      const response = parse(SubscribeResponse, content);
      return (
        response.query_id === queryId &&
        response.subscription_incarnation === incarnation &&
        response.topic_name === inbox &&
        response.operations.toSorted().join() === operations.toSorted().join()
      );
    });
  }

  unsubscribe({ queryId, incarnation }: Pick<Intent, "queryId" | "incarnation">): Promise<Answer> {
    const request = { query_id: queryId, subscriber: this.#context.subscriber, subscription_incarnation: incarnation };
    const matches = (content: unknown): boolean => parse(UnsubscribeResponse, content).query_id === queryId;
    return this.#ask("unsubscribe", toWire(UnsubscribeRequest, request), matches);
  }

  async #ask(tool: string, request: object, matches: (content: unknown) => boolean): Promise<Answer> {
    let result: ToolResult;
    try {
      result = await this.#call(tool, request);
    } catch {
      return { outcome: "uncertain", category: "transport" };
    }
    try {
      if (!result.isError) return matches(result.structuredContent) ? { outcome: "confirmed" } : mismatch;
      const { code, message } = parse(ToolError, JSON.parse(oneTextBlock.parse(result.content)[0].text));
      return code === "state_unavailable"
        ? { outcome: "uncertain", category: code }
        : { outcome: "rejected", category: code, message };
    } catch {
      return mismatch;
    }
  }

  #call(tool: string, request: object): Promise<ToolResult> {
    const { backend, routerId } = this.#context;
    return backend.callRouter({ routerId, tool, arguments: { ...request }, timeoutMs: limits.routerCallTimeoutMs });
  }
}
