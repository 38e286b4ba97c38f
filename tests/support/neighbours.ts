import { createAgent } from "drasi-agent-router/consumer";
import { agentInboxTopic } from "drasi-agent-router/contracts";
import { createRouter } from "drasi-agent-router/router";
import { memory } from "drasi-agent-router/runtime";
import { expect } from "vitest";

const routerId = "local/router";
const subscriberOf = (agent_name) => ({ namespace: "local", app_id: "app", agent_name });
const quiet = { debug() {}, info() {}, warn() {}, error() {} };

export const soon = { timeout: 60_000, interval: 50 };
export const pausedInbox = agentInboxTopic(routerId, subscriberOf("Paused"));

/** Two agents on one backend, each with a query of its own. One is paused, and its journal holds 100 changes. */
export async function startNeighbours(scope, backend) {
  const query = { title: "T", description: "D" };
  // The router shares the store and the broker, and takes none of the routes of the agents' app.
  const routerBackend = { ...backend, register: (spec) => memory().register(spec), close: async () => {} };
  const router = createRouter({ routerId, backend: routerBackend, queries: { Paused: query, Neighbour: query } });
  scope.defer(() => router.stop());
  await router.start();
  const callRouter = (call) => router.callTool(call.tool, call.arguments);
  let sequence = 0;

  function agentNamed(name, options) {
    const handled = new Set();
    const agent = createAgent({
      routerId,
      subscriber: subscriberOf(name),
      backend: { ...backend, callRouter },
      log: quiet,
      subscriptions: { [name]: {} },
      pacing: { batchWaitMs: 0, wakesMax: 1_000_000 },
      onWake: ({ changes }) => changes.forEach(({ eventId }) => handled.add(eventId)),
      ...options,
    });
    scope.defer(() => agent.stop());
    const send = (count) =>
      router.route({
        query_id: name,
        sequence: ++sequence,
        timestamp: new Date().toISOString(),
        results: Array.from({ length: count }, (_, id) => ({ type: "ADD", data: { id } })),
      });
    return { agent, handled, send };
  }

  const paused = agentNamed("Paused", { journal: { itemsMax: 100 } });
  const neighbour = agentNamed("Neighbour", {});
  await Promise.all([paused.agent.start(), neighbour.agent.start()]);
  await paused.agent.pause();
  return {
    paused,
    neighbour,
    /** Sends the paused agent that many changes, and waits until its journal is at least 90% full. */
    fill: async (count) => {
      await paused.send(count);
      await expect.poll(async () => (await paused.agent.status()).waiting, soon).toBeGreaterThanOrEqual(90);
    },
  };
}
