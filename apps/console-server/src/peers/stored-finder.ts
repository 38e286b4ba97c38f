import { type AgentApi, agentRoutes, createClient, readAnswer } from "@drasi-agent-router/admin";
import type { StoredAgents } from "@drasi-agent-router/consumer/stored-agents";
import type { AgentFinder } from "./agent-finder.ts";

/** Every agent in the router's own file, running or not. */
export function agentsIn(stored: StoredAgents): AgentFinder {
  return {
    find: async (names) =>
      (await stored.list(names)).map(({ name, isRunning, stamp }) => ({
        id: name,
        presence: isRunning === undefined ? "unknown" : isRunning ? "running" : "stopped",
        stamp,
      })),
    clientOf: (name) =>
      createClient<AgentApi>(agentRoutes, async (call) => {
        const { status, body } = await stored.request(name, call);
        return readAnswer({ status, text: body }, "The agent");
      }),
  };
}
