import type { Logger } from "@drasi-agent-router/runtime";
import type { Feed } from "../feed.ts";
import { maySee, type Principal } from "./auth.ts";
import { type Counters, countRefusal } from "./refusal.ts";

export interface AccessHost {
  readonly feed: Feed;
  readonly counters: Counters;
  readonly log: Logger;
}

/** Counts and audits a refusal. The caller gives a query that may not be seen the very answer that a missing one gets. */
export function checkAccess({ feed, counters, log }: AccessHost, principal: Principal, queryId: string): boolean {
  const exists = feed.queries.has(queryId);
  if (maySee(principal, feed.queries.get(queryId))) return true;
  const reason = exists ? "denied_query" : "unknown_query";
  countRefusal(counters, reason);
  log.info({ audit: "refuse", reason, principal: principal.name, queryId: exists ? queryId : undefined }, "MCP audit");
  return false;
}
