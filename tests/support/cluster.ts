import { agentInboxTopic, decodeJson } from "@drasi-agent-router/contracts";
import { spawnCommand, spawnSource } from "./child.ts";
import { eventually } from "./eventually.ts";
import { freePort } from "./scope.ts";
import { agentSidecarOptions, routerEnvironment, routerId, routerSidecarOptions } from "./shipped-sidecars.ts";
import { startSidecar } from "./sidecar.ts";

export * from "./shipped-sidecars.ts";

/** The `serve` command beside its sidecar. */
export async function startRouter(
  scope,
  { broker, store = broker, env = {}, args = [], inbound = {}, sidecar: more = {} },
) {
  const port = await freePort();
  const sidecar = await startSidecar(scope, {
    ...routerSidecarOptions({ broker, store, inbound }),
    appPort: port,
    ...more,
  });
  const router = {
    sidecar,
    url: `http://127.0.0.1:${port}`,
    process: undefined,
    async launch(changedEnv = {}) {
      router.process = spawnCommand(scope, {
        args: ["serve", "--port", `${port}`, ...args],
        env: {
          ...routerEnvironment,
          DAPR_HTTP_PORT: `${sidecar.httpPort}`,
          ...env,
          ...changedEnv,
        },
      });
      await router.process.waitForLine("The router is ready.");
    },
    async subscribe(subscriber, query_id = "late-parcels") {
      const request = { query_id, subscriber, operations: ["i", "u", "d"], subscription_incarnation: "1" };
      const response = await fetch(`${router.url}/mcp`, {
        method: "POST",
        headers: { "content-type": "application/json", accept: "application/json, text/event-stream" },
        body: JSON.stringify({
          jsonrpc: "2.0",
          id: 1,
          method: "tools/call",
          params: { name: "subscribe", arguments: request },
        }),
      });
      const text = await response.text();
      if (!text.includes('"isError":false')) throw new Error(`Could not subscribe: ${text}`);
    },
    rules: async () => (await (await fetch(`${router.url}/admin/rules`)).json()).rules,
  };
  await router.launch();
  await sidecar.ready();
  return router;
}

/** `agents/dapr-agent.ts` beside its sidecar. */
export async function startAgent(
  scope,
  { broker, store = broker, name = "CheckoutSRE", pubsub, sidecar: more = {}, ...options },
) {
  const port = await freePort();
  const subscriber = { namespace: "applications", app_id: "checkout-sre", agent_name: name };
  const sidecar = await startSidecar(scope, {
    ...agentSidecarOptions({ broker, store, pubsub, subscriber: options.subscriber ?? subscriber }),
    appPort: port,
    ...more,
  });
  const printed = (word) =>
    agent.process.lines().flatMap((line) => (line.startsWith(`${word} `) ? [decodeJson(line.slice(word.length))] : []));
  const agent = {
    sidecar,
    inbox: agentInboxTopic(routerId, subscriber),
    process: undefined,
    async launch(changed = {}) {
      agent.process = spawnSource(scope, "tests/support/agents/dapr-agent.ts", {
        args: [JSON.stringify({ routerId, subscriber, port, ...options, ...changed })],
        env: { DAPR_HTTP_PORT: `${sidecar.httpPort}` },
      });
      await agent.process.waitForLine(/^ready$/);
    },
    /** Those of the process that is running now. */
    wakes: () => printed("wake"),
    async status() {
      const before = printed("status").length;
      agent.process.signal("SIGUSR2");
      return eventually(() => printed("status")[before]);
    },
  };
  await agent.launch();
  await sidecar.ready();
  return agent;
}

export function packedEvent(sequence, rows, queryId = "late-parcels") {
  const results = { addedResults: rows, updatedResults: [], deletedResults: [] };
  return JSON.stringify({ kind: "change", queryId, sequence, sourceTimeMs: 1790000000000 + sequence, ...results });
}
