import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { bundle } from "../support/bundle.ts";
import { Child } from "../support/child.ts";
import {
  agentSidecarOptions,
  routerEnvironment,
  routerId,
  routerSidecarOptions,
  startDrasi,
} from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { startRedis } from "../support/redis.ts";
import { freePort } from "../support/scope.ts";
import { startSidecar } from "../support/sidecar.ts";
import { heapProbe } from "./memory.ts";

export const queryId = "late-parcels";
export const adminToken = "the-soak-reads-dead-letters";

const briskRedelivery = { processingTimeout: "8s", redeliverInterval: "1s" };

function withRetries(sidecar, retries) {
  const policies = Object.values(sidecar.resiliencyResource.spec.policies.retries);
  for (const policy of policies) policy.maxRetries = retries ?? policy.maxRetries;
  return sidecar;
}

/**
 * Two router replicas, an agent with two replicas and an agent with one, each beside its sidecar, set up as in
 * `deploy/`. The first router and the lone agent are witnesses: they are never killed, so that their heaps can age.
 */
export async function startFleet(scope, { brisk, retries, sampleMs }) {
  const redis = await startRedis(scope, { persistent: true });
  const metadata = brisk ? briskRedelivery : {};
  const broker = { ...redis, pubsub: (name, more) => redis.pubsub(name, { ...more, ...metadata }) };
  const stage = { scope, broker, brisk, retries, sampleMs };
  const [drasi, routerProgram, agentProgram] = await Promise.all([
    startDrasi(scope, redis),
    bundle(scope, "apps/cli/src/main.ts"),
    bundle(scope, "tests/soak/agent.ts"),
  ]);
  const routers = await Promise.all(["router 1", "router 2"].map((name) => startRouter(stage, routerProgram, name)));
  const agents = await Promise.all([
    startAgent(stage, agentProgram, ["Lone"]),
    startAgent(stage, agentProgram, ["Paired", "Paired 2"]),
  ]);
  for (const router of routers) {
    await eventually(async () => (await admin(router, "/admin/rules")).rules.length === agents.length);
  }
  const pods = [...routers, ...agents.flatMap(({ replicas }) => replicas)];
  return { redis, drasi, routers, agents, pods, witnesses: [routers[0], agents[0].replicas[0]] };
}

export async function admin({ port }, path) {
  const headers = { authorization: `Bearer ${adminToken}` };
  const response = await fetch(`http://127.0.0.1:${port}${path}`, { headers });
  if (!response.ok) throw new Error(`${path} gave ${response.status}.`);
  return response.json();
}

function startRouter(stage, program, name) {
  return startPod(stage, {
    name,
    kind: "router",
    sidecar: routerSidecarOptions(stage),
    args: (port) => [program, "serve", "--port", `${port}`],
    env: {
      ...routerEnvironment,
      REPLICAS: "true",
      ADMIN_TOKEN: adminToken,
      // The record must be full before the heap is first judged.
      DECISIONS_MAX: "1000",
    },
  });
}

async function startAgent(stage, program, names) {
  const subscriber = { namespace: "applications", app_id: "checkout-sre", agent_name: names[0] };
  const ledger = join(stage.scope.directory(), "wakes");
  writeFileSync(ledger, "");
  const leaseMs = stage.brisk ? 3_000 : undefined;
  const options = { routerId, subscriber, ledger, leaseMs, subscriptions: { [queryId]: {} } };
  const sidecar = agentSidecarOptions({ ...stage, subscriber });
  const args = (port) => [program, JSON.stringify({ ...options, port })];
  const replicas = [];
  for (const name of names) replicas.push(await startPod(stage, { name, kind: "agent", sidecar, args, env: {} }));
  return { subscriber, ledger, replicas };
}

async function startPod({ scope, retries, sampleMs }, { name, kind, args, env, sidecar: options }) {
  const port = await freePort();
  const sidecar = await startSidecar(scope, { ...withRetries(options, retries), appPort: port });
  const pod = {
    name,
    kind,
    port,
    sidecar,
    process: undefined,
    kill: () => pod.process?.kill(),
    async restart() {
      await pod.kill();
      pod.process = new Child(scope, process.execPath, {
        args: [...heapProbe(sampleMs), ...args(port)],
        env: { ...env, DAPR_HTTP_PORT: `${sidecar.httpPort}`, DAPR_GRPC_PORT: `${sidecar.grpcPort}` },
      });
      await pod.process.waitForLine(`The ${kind} is ready.`, { withinMs: 90_000 });
    },
  };
  await pod.restart();
  await sidecar.ready();
  return pod;
}
