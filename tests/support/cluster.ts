import { join } from "node:path";
import { agentDeadLetterTopic, agentInboxTopic, decodeJson } from "@drasi-agent-router/contracts";
import { repositoryRoot, spawnCommand, spawnSource } from "./child.ts";
import { deployed, deployedComponent } from "./deployed.ts";
import { eventually } from "./eventually.ts";
import { freePort } from "./scope.ts";
import { startSidecar } from "./sidecar.ts";

export const routerId = "drasi-system/sre-router-reaction";

export const routerEnvironment = {
  routerId,
  PubsubName: "inbound",
  egressPubsubName: "agent-pubsub",
  StateStoreName: "state",
  QueryConfigPath: join(repositoryRoot, "samples/queries"),
};

/** Drasi's side: a sidecar that publishes packed events under a component name of its own. */
export async function startDrasi(scope, broker, options = {}) {
  const sidecar = await startSidecar(scope, {
    appId: "query-host",
    components: [broker.pubsub("drasi-pubsub")],
    ...options,
  });
  return { sidecar, publish: (json) => sidecar.publish("drasi-pubsub", `${JSON.parse(json).queryId}-results`, json) };
}

/** The router's sidecar as `deploy/` sets it up. Drasi makes the inbound component and the store, so no file has them. */
export function routerSidecarOptions({ broker, store = broker, inbound = {} }) {
  return {
    appId: "sre-router-reaction",
    namespace: "drasi-system",
    components: [
      broker.pubsub("inbound", { concurrency: "1", ...inbound }),
      deployedComponent("dapr/router-pubsub.yaml", broker.pubsub("agent-pubsub")),
      store.stateStore("state"),
    ],
    resiliencyResource: deployed("dapr/router-resiliency.yaml", { "drasi-pubsub-sre-router": "inbound" }),
    configuration: deployed("drasi/access-patch.yaml").spec,
  };
}

/** An agent's sidecar as `deploy/` sets it up, with this subscriber's topics in place of the example's. */
export function agentSidecarOptions({ broker, store = broker, subscriber }) {
  const example = { namespace: "applications", app_id: "checkout-sre", agent_name: "CheckoutSRE" };
  const topics = Object.fromEntries(
    [agentInboxTopic, agentDeadLetterTopic].map((topicOf) => [
      topicOf(routerId, example),
      topicOf(routerId, subscriber),
    ]),
  );
  return {
    appId: "checkout-sre",
    namespace: "applications",
    components: [
      deployedComponent("dapr/agent-pubsub.yaml", broker.pubsub("agent-pubsub"), topics),
      deployedComponent("dapr/agent-state.yaml", store.stateStore("state")),
    ],
    resiliencyResource: deployed("dapr/agent-resiliency.yaml"),
    configuration: deployed("dapr/agent-configuration.yaml").spec,
  };
}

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
  { broker, store = broker, name = "CheckoutSRE", sidecar: more = {}, ...options },
) {
  const port = await freePort();
  const subscriber = { namespace: "applications", app_id: "checkout-sre", agent_name: name };
  const sidecar = await startSidecar(scope, {
    ...agentSidecarOptions({ broker, store, subscriber: options.subscriber ?? subscriber }),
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
