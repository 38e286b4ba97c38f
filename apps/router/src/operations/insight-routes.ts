import type { SqlSource } from "@drasi-agent-router/reaction";
import { type AdminRoute, argumentsOf } from "@drasi-agent-router/runtime";
import { z } from "zod";
import { subscriberKey, unpackOperations } from "../rules/rule.ts";
import { agentArgument } from "./agent-argument.ts";
import type { Noted } from "./decisions.ts";
import { explain } from "./explain.ts";
import type { RouterParts } from "./router-parts.ts";
import { agentsNamed, queries, status } from "./status.ts";

const limit = (usual: number, max: number): z.ZodType<number> => z.coerce.number().int().min(1).max(max).default(usual);
const statusArguments = z.strictObject({ agent: agentArgument.optional(), limit: limit(100, 10_000) });
const agentsArguments = z.strictObject({ name: z.string().min(1) });
const tailArguments = z.strictObject({ from: z.coerce.number().int().min(0).optional(), limit: limit(20, 1_000) });
const explainArguments = z.strictObject({
  query_id: z.string(),
  agent: agentArgument.optional(),
  key: z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])),
});

/** The routes that only look, and show no row. */
export function insightRoutes(parts: RouterParts, sql: SqlSource): AdminRoute[] {
  const looking = { method: "GET", isOpen: true } as const;
  return [
    {
      ...looking,
      path: "/admin/status",
      answer: (request) => status(argumentsOf(request, statusArguments), parts, sql),
    },
    {
      ...looking,
      path: "/admin/agents",
      answer: (request) => agentsNamed(argumentsOf(request, agentsArguments).name, parts),
    },
    { ...looking, path: "/admin/queries", answer: () => queries(parts, sql) },
    {
      ...looking,
      path: "/admin/decisions",
      answer(request) {
        const { from, limit } = argumentsOf(request, tailArguments);
        const all = parts.decisions.all();
        const page =
          from === undefined ? all.slice(-limit) : all.filter(({ number }) => number >= from).slice(0, limit);
        const last = page.at(-1);
        const next = last ? last.number + 1 : parts.decisions.nextNumber;
        return { decisions: page.map(describe), next, record_id: parts.decisions.id };
      },
    },
    {
      ...looking,
      // A POST, so that the key stays out of access logs.
      method: "POST",
      path: "/admin/explain",
      answer(request) {
        const { query_id: queryId, agent: subscriber, key } = argumentsOf(request, explainArguments);
        return explain({ queryId, subscriber, key }, parts, sql);
      },
    },
  ];
}

function describe({ number, at, decision }: Noted): object {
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
