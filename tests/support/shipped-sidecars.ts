import { join } from "node:path";
import { agentDeadLetterTopic, agentInboxTopic, type Subscriber } from "@drasi-agent-router/contracts";
import { repositoryRoot } from "./child.ts";
import { deployed, deployedComponent } from "./deployed.ts";
import type { Scope } from "./scope.ts";
import { type Broker, type Metadata, type Sidecar, type SidecarOptions, type Store, startSidecar } from "./sidecar.ts";

export const routerId = "drasi-system/sre-router-reaction";

export const routerEnvironment: Readonly<Record<string, string>> = {
  routerId,
  PubsubName: "inbound",
  egressPubsubName: "agent-pubsub",
  StateStoreName: "state",
  QueryConfigPath: join(repositoryRoot, "samples/queries"),
};

interface Servers {
  readonly broker: Broker & Store;
  readonly store?: Store;
}

export interface Drasi {
  readonly sidecar: Sidecar;
  publish(packedEvent: string): Promise<void>;
}

/** Drasi's side: a sidecar that publishes packed events under a component name of its own. */
export async function startDrasi(scope: Scope, broker: Broker, options: Partial<SidecarOptions> = {}): Promise<Drasi> {
  const sidecar = await startSidecar(scope, {
    appId: "query-host",
    components: [broker.pubsub("drasi-pubsub")],
    ...options,
  });
  return { sidecar, publish: (json) => sidecar.publish("drasi-pubsub", `${JSON.parse(json).queryId}-results`, json) };
}

/** The router's sidecar as `deploy/` sets it up. Drasi makes the inbound component and the store, so no file has them. */
export function routerSidecarOptions({
  broker,
  store = broker,
  inbound = {},
}: Servers & { readonly inbound?: Metadata }): SidecarOptions {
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
export function agentSidecarOptions({
  broker,
  store = broker,
  subscriber,
  pubsub = {},
}: Servers & { readonly subscriber: Subscriber; readonly pubsub?: Metadata | undefined }): SidecarOptions {
  const example = { namespace: "applications", app_id: "checkout-sre", agent_name: "CheckoutSRE" };
  const topics = Object.fromEntries(
    [agentInboxTopic, agentDeadLetterTopic].map((topicOf) => [
      topicOf(routerId, example),
      topicOf(routerId, subscriber),
    ]),
  );
  const { annotations } = deployed("agent.yaml").spec.template.metadata;
  return {
    appId: "checkout-sre",
    namespace: "applications",
    components: [
      deployedComponent("dapr/agent-pubsub.yaml", broker.pubsub("agent-pubsub", pubsub), topics),
      deployedComponent("dapr/agent-state.yaml", store.stateStore("state")),
    ],
    resiliencyResource: deployed("dapr/agent-resiliency.yaml"),
    configuration: deployed("dapr/agent-configuration.yaml").spec,
    appHealthChecks: annotations["dapr.io/enable-app-health-check"] === "true",
  };
}
