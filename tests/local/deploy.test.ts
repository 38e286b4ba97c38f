import { agentDeadLetterTopic, agentInboxTopic } from "@drasi-agent-router/contracts";
import { readGatewaySettings } from "@drasi-agent-router/mcp-reaction";
import { expect, test } from "vitest";
import { deployed, settingsOf } from "../support/deployed.ts";
import { readDockerfile } from "../support/dockerfile.ts";

const router = deployed("drasi/router-reaction.yaml");
const live = deployed("drasi/mcp-reaction.yaml");
const agent = deployed("agent.yaml");
const pod = agent.spec.template;
const note = (name) => pod.metadata.annotations[`dapr.io/${name}`];
const [routerPubsub, agentPubsub] = ["router", "agent"].map((side) => deployed(`dapr/${side}-pubsub.yaml`));
const seconds = (text) => Number(/^(\d+)s$/.exec(text)[1]);

function retryPolicy(file, component) {
  const { policies, targets } = deployed(file).spec;
  return policies.retries[targets.components[component].inbound.retry];
}

test("every resource is in the namespace of its app, and scoped to it", () => {
  const placeOf = (file) => [deployed(file)].map(({ metadata, scopes }) => `${metadata.namespace}/${scopes}`)[0];
  expect(router.spec.properties.routerId).toBe(`drasi-system/${router.name}-reaction`);
  for (const name of ["pubsub", "resiliency"]) {
    expect(placeOf(`dapr/router-${name}.yaml`)).toBe(router.spec.properties.routerId);
  }
  for (const name of ["pubsub", "resiliency", "state"]) {
    expect(placeOf(`dapr/agent-${name}.yaml`)).toBe(`${agent.metadata.namespace}/${note("app-id")}`);
  }
  const { metadata } = deployed("dapr/agent-configuration.yaml");
  expect(metadata).toEqual({ name: note("config"), namespace: agent.metadata.namespace });
});

test("both ends of the inboxes are one broker, and the agent's topics are its own", () => {
  for (const component of [routerPubsub, agentPubsub]) {
    expect([component.metadata.name, component.spec.type]).toEqual([
      router.spec.properties.egressPubsubName,
      "pubsub.redis",
    ]);
  }
  expect(deployed("dapr/agent-state.yaml").spec.type).toBe("state.redis");
  const subscriber = { namespace: agent.metadata.namespace, app_id: note("app-id"), agent_name: "CheckoutSRE" };
  const [inbox, dead] = [agentInboxTopic, agentDeadLetterTopic].map((of) =>
    of(router.spec.properties.routerId, subscriber),
  );
  expect(settingsOf(agentPubsub)).toMatchObject({
    redisHost: settingsOf(routerPubsub).redisHost,
    subscriptionScopes: `${subscriber.app_id}=${inbox},${dead}`,
    publishingScopes: `${subscriber.app_id}=${dead}`,
  });
});

test("the retries of what the router and the agent read never end", () => {
  const forEver = { policy: "constant", maxRetries: -1 };
  expect(retryPolicy("dapr/router-resiliency.yaml", `drasi-pubsub-${router.name}`)).toMatchObject(forEver);
  expect(retryPolicy("dapr/agent-resiliency.yaml", agentPubsub.metadata.name)).toMatchObject(forEver);
});

test("the agent's sidecar stops before its pod is killed", () => {
  expect(seconds(note("block-shutdown-duration"))).toBeLessThan(pod.spec.terminationGracePeriodSeconds);
});

test("the agent may invoke only POST /mcp and POST /rows", () => {
  expect(deployed("drasi/access-patch.yaml").spec.accessControl.policies).toEqual([
    {
      appId: note("app-id"),
      namespace: agent.metadata.namespace,
      trustDomain: deployed("dapr/agent-configuration.yaml").spec.accessControl.trustDomain,
      defaultAction: "deny",
      operations: [
        { name: "/mcp", httpVerb: ["POST"], action: "allow" },
        { name: "/rows", httpVerb: ["POST"], action: "allow" },
      ],
    },
  ]);
});

test.each([
  ["router", "router-provider.yaml", router],
  ["mcp-reaction", "mcp-provider.yaml", live],
])("the %s's image, provider and Reaction agree, on a port that needs no root", (target, file, reaction) => {
  const { name, spec } = deployed(`drasi/${file}`);
  const port = spec.services.reaction.dapr["app-port"];
  expect(JSON.parse(readDockerfile()[target].steps.find(({ word }) => word === "CMD").rest).at(-1)).toBe(port);
  expect(Number(port)).toBeGreaterThan(1023);
  expect(reaction.spec.kind).toBe(name);
  expect(Object.keys(reaction.spec.properties)).toEqual(expect.arrayContaining(spec.config_schema?.required ?? []));
  // That name would replace Drasi's own provider.
  expect(name).not.toBe("MCP");
});

test.each([
  ["router-provider.yaml", router, []],
  ["mcp-provider.yaml", live, [live.spec.properties.port]],
])("Drasi finds the port of each endpoint of %s, and the container listens there", (file, reaction, ports) => {
  // Drasi looks among the service's own properties and their defaults, and never among the Reaction's.
  const { endpoints = {}, config_schema: schema } = deployed(`drasi/${file}`).spec.services.reaction;
  const given = reaction.spec.services?.reaction.properties;
  const portOf = (name) => schema && (given?.[name] ?? schema.properties[name]?.default);
  expect(Object.values(endpoints).map(({ target }) => portOf(target.replace("$", "")))).toEqual(ports);
});

test("the MCP Reaction can be reached through its Service", () => {
  const environment = { ...live.spec.properties, port: `${live.spec.properties.port}`, MCP_AUTH_TOKEN: "t".repeat(32) };
  expect(readGatewaySettings(environment)).toMatchObject({
    host: "0.0.0.0",
    allowedHosts: expect.arrayContaining([`${live.name}-gateway.drasi-system`]),
  });
});

test("the network policy selects the router, and opens its port only to named pods", () => {
  const { podSelector, ingress } = deployed("monitoring/network-policy.yaml").spec;
  const port = Number(deployed("drasi/router-provider.yaml").spec.services.reaction.dapr["app-port"]);
  expect(podSelector.matchLabels["drasi/resource"]).toBe(router.name);
  const rules = ingress.filter(({ ports }) => ports.some((each) => each.port === port));
  expect(rules).toMatchObject([
    { from: [{ podSelector: { matchLabels: { "app.kubernetes.io/name": "prometheus" } } }] },
  ]);
});
