// Writes what an agent leaves behind if it is killed with wakes running, waiting and halved, and its budget spent.
// No test runs this, and a release's samples are never remade. For an earlier release, copy this file and
// wake-scene.ts into a checkout of it that has its own node_modules: the samples in 0.1.0 come from commit d3b71de.
//   node --conditions=drasi-source --import tsx tests/stored-formats/make-wake-samples.ts FOLDER memory sqlite redis
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createAgent, RetryAfter } from "@drasi-agent-router/consumer";
import { resultsTopic, wrapPackedEvent } from "@drasi-agent-router/reaction";
import { createRouter } from "@drasi-agent-router/router";
import { silentLogger as log } from "@drasi-agent-router/runtime";
import { dapr, embedded } from "@drasi-agent-router/runtime/backends";
import { memoryWorld } from "@drasi-agent-router/runtime/testing";
import Database from "libsql";
import { bundle } from "../support/bundle.ts";
import { agentSidecarOptions, startDrasi, startRouter } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { startRedis } from "../support/redis.ts";
import { freePort, Scope } from "../support/scope.ts";
import { startSidecar } from "../support/sidecar.ts";
import { agentOptions, callOf, eventsOf, postponedMs, queries, routerId, steps, subscriber } from "./wake-scene.ts";

const [folder, ...kinds] = process.argv.slice(2);
const scope = new Scope();

// Every stored time is then in the past for a test that opens a sample on the real clock.
const [realNow, aheadMs] = [Date.now, Date.now() - Date.UTC(2025, 0, 1)];
Date.now = () => realNow() - aheadMs;

function act({ attempt, changes }) {
  const { name } = changes[0].after;
  if (name === "handled") return undefined;
  if (changes.length === 4 || (name === "waiting" && attempt === 1)) throw new Error("failed");
  if (name === "waiting" || name === "half 1a") throw new RetryAfter(postponedMs);
  return new Promise(() => {});
}

/** Resolves with every call that the handler had. */
async function play({ backend, publish, onStarted = async () => {} }) {
  const calls = [];
  const onWake = (wake) => (calls.push(callOf(wake)), act(wake));
  const agent = createAgent({ routerId, subscriber, backend, log, onWake, ...agentOptions });
  await Promise.all([agent.start(), onStarted()]);
  await eventually(async () => (await agent.listSubscriptions()).filter(({ status }) => status === "active")[1]);
  let admitted = 0;
  for (const step of steps) {
    for (const json of eventsOf(step)) await publish(step.queryId, json);
    admitted += step.changes.length;
    await eventually(async () => calls.length === step.calls && (await agent.status()).admitted === admitted);
  }
  await eventually(() => agent.status().then(({ running, wakesLeft }) => running === 3 && wakesLeft === 0));
  return calls;
}

function save(kind, content) {
  const text = JSON.stringify({ savedAt: Date.now(), ...content }, null, 2);
  writeFileSync(join(folder, `wakes-${kind}.json`), `${text}\n`, { flag: "wx" });
}

async function playLocally(routerBackend, backend) {
  await createRouter({ routerId, backend: routerBackend, queries, log }).start();
  let count = 0;
  const publish = (queryId, json) =>
    backend.publisher.publish(resultsTopic(queryId), wrapPackedEvent({ id: `e${++count}`, queryId, json }), {
      timeoutMs: 1000,
    });
  return play({ backend, publish });
}

async function memory() {
  const world = memoryWorld();
  const calls = await playLocally(world.backend(), world.backend());
  const documents = {};
  for (const key of world.state.keys()) documents[key] = (await world.state.get(key)).value;
  save("memory", { calls, documents });
}

async function sqlite() {
  const path = join(scope.directory(), "live.sqlite");
  const backend = embedded({ path });
  const calls = await playLocally(backend, backend);
  new Database(path).prepare("VACUUM INTO ?").run(join(folder, "wakes.sqlite"));
  save("sqlite", { calls });
}

async function redis() {
  process.env.DRASI_TEST_COMMAND = await bundle(scope, "apps/cli/src/main.ts");
  const broker = await startRedis(scope);
  const [drasi, port] = await Promise.all([startDrasi(scope, broker), freePort(), startRouter(scope, { broker })]);
  const sidecar = await startSidecar(scope, { ...agentSidecarOptions({ broker, subscriber }), appPort: port });
  process.env.DAPR_HTTP_PORT = `${sidecar.httpPort}`;
  const backend = dapr({ pubsubName: "agent-pubsub", stateStoreName: "state", port, host: "127.0.0.1" });
  const calls = await play({ backend, publish: (_, json) => drasi.publish(json), onStarted: () => sidecar.ready() });
  // Dapr keeps each document in a hash. The other keys are topics, and all that they hold has been acknowledged.
  const hashes = {};
  for (const key of (await broker.command<string[]>("KEYS", "*")).sort())
    if ((await broker.command("TYPE", key)) === "hash") hashes[key] = await broker.command("HGETALL", key);
  save("redis", { calls, hashes });
}

try {
  for (const kind of kinds) await { memory, sqlite, redis }[kind]();
} finally {
  await scope.close();
}
process.exit();
