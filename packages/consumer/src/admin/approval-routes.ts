import { type AdminRoute, agentRoute, argumentsOf } from "@drasi-agent-router/admin";
import { encodeJson } from "@drasi-agent-router/contracts";
import { z } from "zod";
import { type Approvals, decisionFields } from "./approvals.ts";

const listing = z.strictObject({
  limit: z.coerce.number().int().min(1).max(10_000).default(100),
  id: z.string().optional(),
});
const deciding = z.strictObject({ id: z.string(), ...decisionFields });

/** Both need the token, since an action may quote a row. What the agent gave is JSON as text, with every digit. */
export function approvalRoutes(approvals: Approvals): AdminRoute[] {
  const textOf = (value: unknown): string | null => (value === undefined ? null : encodeJson(value));
  return [
    agentRoute("approvals", async (request) => {
      const { limit, id: onlyId } = argumentsOf(request, listing);
      const open = await approvals.list(limit + 1, onlyId);
      const listed = open.slice(0, limit).map(({ id, queryId, action, note, change, askedAt, expiresAt }) => ({
        id,
        query_id: queryId,
        action: encodeJson(action),
        note: textOf(note),
        change: textOf(change),
        asked_at: askedAt,
        expires_at: expiresAt,
      }));
      return { approvals: listed, has_more: open.length > limit };
    }),
    agentRoute("decide", async (request, audit) => {
      const { id, ...decision } = argumentsOf(request, deciding);
      await approvals.decide(id, decision);
      audit({ id, ...decision });
      return { id, outcome: decision.approved ? "approved" : "rejected" };
    }),
  ];
}
