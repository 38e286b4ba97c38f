import { type AgentApi, CallError, type Client, type QuerySummary, type RouterApi } from "@drasi-agent-router/admin";
import type { Clock } from "@drasi-agent-router/runtime";
import type { Monitor } from "../watch/monitor.ts";
import type { KnownAgent, Snapshot } from "../watch/snapshot.ts";

/** Lists come from the monitor. What is about one query, row or agent is asked for afresh. */
export interface ScreenParts {
  readonly monitor: Pick<Monitor, "snapshot" | "agent" | "refresh">;
  readonly router: Client<RouterApi>;
  readonly clock: Clock;
}

export interface Paging {
  readonly offset?: number | undefined;
  readonly limit?: number | undefined;
}

export const itemsPerPage = 20;

export function pageOf<Item>(items: readonly Item[], { offset = 0, limit = itemsPerPage }: Paging): Item[] {
  return items.slice(offset, offset + limit);
}

export async function knownAgent({ monitor }: ScreenParts, name: string): Promise<KnownAgent> {
  const known = await monitor.agent(name);
  if (known) return known;
  throw new CallError(404, { code: "not_found", message: "The console knows no such agent." });
}

export function queryIn({ queriesById, router }: Snapshot, queryId: string): QuerySummary {
  const query = queriesById.get(queryId);
  if (query) return query;
  if (router.fault) throw new CallError(502, router.fault);
  throw new CallError(404, { code: "not_found", message: "The router has no such query." });
}

export async function agentClient(parts: ScreenParts, name: string): Promise<Client<AgentApi>> {
  const { watch } = await knownAgent(parts, name);
  if (watch) return watch.client;
  const message = "Only the router knows of this agent. Start the console with an --agent-url for it.";
  throw new CallError(409, { code: "no_agent_url", message });
}

/** Does something to an agent. The screens then show its effect, even if it failed part of the way. */
export function actOn<Result>(
  parts: ScreenParts,
  name: string,
  action: (agent: Client<AgentApi>) => Promise<Result>,
): Promise<Result> {
  return agentClient(parts, name).then((client) => action(client).finally(() => parts.monitor.refresh(name)));
}
