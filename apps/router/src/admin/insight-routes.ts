import { type AdminRoute, argumentsOf, type Decision, routerRoute } from "@drasi-agent-router/admin";
import type { SqlSource } from "@drasi-agent-router/reaction";
import { z } from "zod";
import type { CurrentRows } from "../rows/current-rows.ts";
import { subscriberKey, unpackOperations } from "../rules/rule.ts";
import { agentArgument } from "./agent-argument.ts";
import type { Noted } from "./decisions.ts";
import { explain } from "./explain.ts";
import type { RouterParts } from "./router-parts.ts";
import { agentsNamed, queries, status } from "./status.ts";

const limit = (usual: number, max: number): z.ZodType<number> => z.coerce.number().int().min(1).max(max).default(usual);
const statusArguments = z.strictObject({ agent: agentArgument.optional(), limit: limit(100, 10_000) });
const agentsArguments = z.strictObject({ name: z.string().min(1) });
const tailArguments = z.strictObject({
  query_id: z.string().optional(),
  from: z.coerce.number().int().min(0).optional(),
  limit: limit(20, 1_000),
});
const explainArguments = z.strictObject({
  query_id: z.string(),
  agent: agentArgument.optional(),
  agents: z.array(agentArgument).max(1_000).optional(),
  key: z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])),
});

/** The routes that only look, and show no row. */
export function insightRoutes(parts: RouterParts, sources: { sql: SqlSource; rows: CurrentRows }): AdminRoute[] {
  const { sql } = sources;
  return [
    routerRoute("status", (request) => status(argumentsOf(request, statusArguments), parts, sql)),
    routerRoute("agentsNamed", (request) => agentsNamed(argumentsOf(request, agentsArguments).name, parts)),
    routerRoute("queries", () => queries(parts, sources)),
    routerRoute("decisions", (request) => {
      const { from, limit, query_id: queryId } = argumentsOf(request, tailArguments);
      const isWanted = ({ number, decision }: Noted): boolean =>
        number >= (from ?? 0) && (queryId === undefined || queryIdOf(decision) === queryId);
      const all = parts.decisions.all();
      const page =
        from === undefined ? firstOf(all.reverse(), limit, isWanted).reverse() : firstOf(all, limit, isWanted);
      const last = page.at(-1);
      const next = last ? last.number + 1 : parts.decisions.nextNumber;
      return { decisions: page.map(describe), next, record_id: parts.decisions.id };
    }),
    routerRoute<"explain" | "explainForAll">("explain", async (request) => {
      const { query_id: queryId, agent, agents, key } = argumentsOf(request, explainArguments);
      const answer = await explain({ queryId, subscribers: agent ? [agent] : agents, key }, parts, sql);
      return (agent && answer.agents[0]) ?? answer;
    }),
  ];
}

function firstOf(noted: readonly Noted[], count: number, isWanted: (each: Noted) => boolean): Noted[] {
  const found: Noted[] = [];
  for (const each of noted) if (isWanted(each) && found.push(each) === count) break;
  return found;
}

function queryIdOf(decision: Noted["decision"]): string | undefined {
  return "rule" in decision ? decision.rule.queryId : "queryId" in decision ? decision.queryId : undefined;
}

function describe({ number, at, decision }: Noted): Decision {
  const head = { number, at, kind: decision.kind };
  if ("keys" in decision) {
    const { queryId, sequence, changes, inboxes, deliveries } = decision;
    return { ...head, query_id: queryId, sequence, changes, inboxes, deliveries };
  }
  if ("rule" in decision) {
    const { queryId, subscriber, operations } = decision.rule;
    return { ...head, query_id: queryId, agent: subscriberKey(subscriber), operations: unpackOperations(operations) };
  }
  if (decision.kind === "gap") return { ...head, query_id: decision.queryId };
  if (decision.kind === "dropped") return { ...head, query_id: decision.queryId, reason: decision.reason };
  if (!("reason" in decision)) return { ...head, agent: subscriberKey(decision.subscriber) };
  const deliveries = "eventIds" in decision ? decision.eventIds.length : undefined;
  return { ...head, agent: subscriberKey(decision.subscriber), reason: decision.reason, deliveries };
}
