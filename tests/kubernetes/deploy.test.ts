import { execFile } from "node:child_process";
import { cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { agentDeadLetterTopic, agentInboxTopic } from "@drasi-agent-router/contracts";
import { beforeAll, expect, test } from "vitest";
import { deployed, settingsOf } from "../support/deployed.ts";
import { repositoryRoot, spawnCommand, suiteScope, testScope } from "../support/index.ts";
import { serverProgram } from "../support/programs.ts";
import { resourcesOf, startApiServer } from "./api-server.ts";

const suite = suiteScope();
const deploy = join(repositoryRoot, "deploy");
const bases = ["dapr", "monitoring", "drasi-0.10/store", "."];
let cluster;
let kustomize;

beforeAll(async () => {
  kustomize = await serverProgram("kustomize");
  cluster = await startApiServer(suite);
  for (const name of ["drasi-system", "applications", "data", "shop", "no"]) await cluster.createNamespace(name);
});

const build = async (folder) => resourcesOf((await promisify(execFile)(kustomize, ["build", folder])).stdout);
const idOf = ({ kind, metadata }) => `${kind} ${metadata.namespace}/${metadata.name}`;

/** The server would drop a field that it did not know, if it did not refuse it. */
async function applyAll(resources) {
  for (const resource of resources) expect(await cluster.apply(resource)).toMatchObject(resource);
}

async function topics(...args) {
  const child = spawnCommand(testScope(), { args: ["topics", ...args] });
  expect([(await child.exited).code, child.stderr]).toEqual([0, ""]);
  return child.stdout;
}

/** A copy of `deploy/` and the example's overlays, with the names that `topics` prints for these arguments. */
async function example(...args) {
  const root = testScope().directory();
  for (const folder of ["deploy", "examples/cluster"]) {
    cpSync(join(repositoryRoot, folder), join(root, folder), { recursive: true });
  }
  const folder = join(root, "examples/cluster");
  mkdirSync(join(folder, "names"));
  writeFileSync(join(folder, "names/kustomization.yaml"), await topics(...args, "--format", "kustomize"));
  return folder;
}

async function buildExample(...args) {
  const folder = await example(...args);
  const [dapr, agent, drasi] = await Promise.all(["dapr", "agent", "drasi"].map((name) => build(join(folder, name))));
  return { kubernetes: [...dapr, ...agent], drasi };
}

test("the server takes every Kubernetes file in deploy/ as it is written, and each is in a kustomization", async () => {
  const files = readdirSync(deploy, { recursive: true })
    .filter((file) => file.endsWith(".yaml") && !file.endsWith("kustomization.yaml") && !file.startsWith("drasi/"))
    .map((file) => ({ resource: deployed(file), text: readFileSync(join(deploy, file), "utf8") }))
    .filter(({ resource }) => resource.apiVersion);
  expect(files.length).toBeGreaterThanOrEqual(11);
  for (const { resource, text } of files) expect(await cluster.apply(resource, text)).toMatchObject(resource);

  const built = (await Promise.all(bases.map((base) => build(join(deploy, base))))).flat();
  await applyAll(built);
  expect(built.map(idOf)).toEqual(expect.arrayContaining(files.map(({ resource }) => idOf(resource))));
});

test.each([
  ["dapr/agent-pubsub.yaml", "scopes: [", "scope: [", /scope.*not declared in schema/],
  ["dapr/agent-resiliency.yaml", "maxRetries: -1", "maxRetries: never", /maxRetries.*expected numeric/],
  ["dapr/agent-state.yaml", "  version: v1\n", "", /spec.version: Required value/],
  ["agent.yaml", "livenessProbe", "livenesProbe", /livenesProbe.*not declared in schema/],
  ["agent.yaml", "      app: checkout-sre", "      app: other", /does not match template/],
])("a wrong %s is refused (%#)", async (file, right, wrong, reason) => {
  const text = readFileSync(join(deploy, file), "utf8").replace(right, wrong);
  // Under a new name, so that nothing that is already stored can make up for the fault.
  const resource = resourcesOf(text)[0];
  resource.metadata.name = "wrong";
  await expect(cluster.apply(resource)).rejects.toThrow(reason);
});

test("the access patch keeps the rest of Drasi's Configuration", async () => {
  const metadata = { name: "dapr-config", namespace: "drasi-system" };
  const tracing = { samplingRate: "1" };
  const configuration = { apiVersion: "dapr.io/v1alpha1", kind: "Configuration", metadata, spec: { tracing } };
  await cluster.apply(configuration);
  const [printed] = resourcesOf(await topics("shop/buyer/A", "data/support/B", "--format", "access-patch"));
  for (const patch of [deployed("drasi/access-patch.yaml"), printed]) {
    expect((await cluster.merge(configuration, patch)).spec).toMatchObject({ ...patch.spec, tracing });
  }
  await expect(cluster.merge(configuration, { spec: { accessControls: {} } })).rejects.toThrow(/unknown field/);
});

test("the names that are shipped change nothing", async () => {
  const folder = await example("applications/checkout-sre/CheckoutSRE");
  for (const base of [...bases, "drasi"]) {
    const overlay = { resources: [`../../deploy/${base}`], components: ["names"], sortOptions: { order: "fifo" } };
    writeFileSync(join(folder, "kustomization.yaml"), JSON.stringify(overlay));
    const [named, shipped] = await Promise.all([build(folder), build(join(deploy, base))]);
    expect(new Set(named)).toEqual(new Set(shipped));
  }
});

test("the example sets every name, image and agent, and the server takes the result", async () => {
  const routerId = "data/orders-reaction";
  const subscribers = [
    { namespace: "shop", app_id: "buyer", agent_name: "Buyer" },
    { namespace: "shop", app_id: "support", agent_name: 'First: "line"\n---' },
  ];
  const agents = subscribers.map((each) => Object.values(each).join("/"));
  const { kubernetes, drasi } = await buildExample(...agents, "--router-id", routerId, "--mcp-reaction", "feed");
  await applyAll(kubernetes);

  const resources = Object.fromEntries(kubernetes.map((each) => [idOf(each), each]));
  // The agents share one retry policy, which keeps its name.
  resources["Resiliency shop/checkout-sre"].metadata.name = "";
  const shipped = /sre-router|checkout-sre|applications|drasi-system|\blive\b|example.com\/drasi-|6yqocy32/;
  expect(JSON.stringify([kubernetes, drasi])).not.toMatch(shipped);

  const [inbox, dead] = [agentInboxTopic, agentDeadLetterTopic].map((of) =>
    subscribers.map((each) => of(routerId, each)),
  );
  expect(settingsOf(resources["Component shop/agent-pubsub"])).toMatchObject({
    redisHost: "redis.shop.svc.cluster.local:6379",
    subscriptionScopes: `buyer=${inbox[0]},${dead[0]};support=${inbox[1]},${dead[1]}`,
    publishingScopes: `buyer=${dead[0]};support=${dead[1]}`,
  });
  expect(settingsOf(resources["Component data/agent-pubsub"]).subscriptionScopes).toBe("orders-reaction=");
  const scoped = Object.entries(resources).flatMap(([id, { scopes }]) => (scopes ? [`${id}: ${scopes}`] : []));
  expect(scoped.sort()).toEqual([
    "Component data/agent-pubsub: orders-reaction",
    "Component data/router-state: orders-reaction",
    "Component shop/agent-pubsub: buyer,support",
    "Component shop/agent-state: buyer,support",
    "Resiliency data/feed: feed-reaction",
    "Resiliency data/orders: orders-reaction",
    "Resiliency shop/checkout-sre: buyer,support",
  ]);
  expect(Object.keys(resources["Resiliency data/orders"].spec.targets.components)).toEqual(["drasi-pubsub-orders"]);
  const [{ image }] = resources["Deployment shop/buyer"].spec.template.spec.containers;
  expect(image).toBe("registry.example.com/shop/buyer:7");
  const [{ configMap }] = resources["CronJob shop/trim-inboxes"].spec.jobTemplate.spec.template.spec.volumes;
  expect(resources).toHaveProperty([`ConfigMap shop/${configMap.name}`]);

  const providerOf = (name) => ({ services: { reaction: { image: `registry.example.com/shop/${name}:0.1.0` } } });
  const properties = { routerId, StateStoreName: "router-state", REPLICAS: "true" };
  expect(drasi).toMatchObject([
    { kind: "ReactionProvider", spec: providerOf("router") },
    { kind: "ReactionProvider", spec: providerOf("mcp-reaction") },
    { kind: "Reaction", name: "orders", spec: { kind: drasi[0].name, properties } },
    { kind: "Reaction", name: "feed", spec: { kind: drasi[1].name } },
  ]);
  expect(drasi[0].spec).not.toHaveProperty("state_store");
});

test("the manual's patches rename the router's provider", async () => {
  const folder = await example("shop/buyer/Buyer");
  const [, patches] = /```yaml\n([^]*?)```/.exec(
    readFileSync(join(repositoryRoot, "docs/guides/deploy-on-kubernetes.md"), "utf8"),
  );
  const overlay = { resources: ["drasi"], patches: resourcesOf(patches), sortOptions: { order: "fifo" } };
  writeFileSync(join(folder, "kustomization.yaml"), JSON.stringify(overlay));
  const [provider, , reaction] = await build(folder);
  expect([provider.name, reaction.spec.kind]).toEqual(["AgentRouter", "AgentRouter"]);
});

test("names that YAML could take for a boolean or a number stay text", async () => {
  const { kubernetes } = await buildExample("no/123/A", "no/on/B");
  await applyAll(kubernetes.filter(({ metadata }) => metadata.namespace === "no"));
  expect(kubernetes.find((each) => idOf(each) === "Component no/agent-state").scopes).toEqual(["123", "on"]);
  expect(kubernetes.at(-1).spec.selector.matchLabels).toEqual({ app: "123" });
});
