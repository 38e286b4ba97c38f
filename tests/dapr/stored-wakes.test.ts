import { createAgent } from "@drasi-agent-router/consumer";
import { dapr } from "@drasi-agent-router/runtime/backends";
import { expect, onTestFinished, test, vi } from "vitest";
import { expectFinished, optionsWithBudget, readSample } from "../stored-formats/wake-checks.ts";
import { callOf, parcels, routerId, subscriber } from "../stored-formats/wake-scene.ts";
import { agentSidecarOptions, packedEvent, startDrasi, startRouter } from "../support/cluster.ts";
import { eventually, freePort, startRedis, startSidecar, testScope } from "../support/index.ts";

test("what 0.1.0 left in Redis, with wakes running, waiting and halved, opens and finishes", async () => {
  const scope = testScope();
  const sample = readSample("0.1.0/wakes-redis.json");
  const broker = await startRedis(scope);
  for (const [key, fields] of Object.entries(sample.hashes)) await broker.command("HSET", key, ...fields);
  const [drasi, router] = await Promise.all([startDrasi(scope, broker), startRouter(scope, { broker })]);
  expect(await router.rules()).toHaveLength(2);

  const port = await freePort();
  const sidecar = await startSidecar(scope, { ...agentSidecarOptions({ broker, subscriber }), appPort: port });
  vi.stubEnv("DAPR_HTTP_PORT", `${sidecar.httpPort}`);
  onTestFinished(() => void vi.unstubAllEnvs());
  const backend = dapr({ pubsubName: "agent-pubsub", stateStoreName: "state", port, host: "127.0.0.1" });
  scope.defer(() => backend.close());
  const calls = [];
  const onWake = (wake) => void calls.push(callOf(wake));
  const agent = createAgent({ routerId, subscriber, backend, onWake, ...optionsWithBudget });
  await Promise.all([agent.start(), sidecar.ready()]);
  await eventually(async () => (await agent.status()).waiting === 0);
  expectFinished({ sample, calls, status: await agent.status() });

  await drasi.publish(packedEvent(100, [{ id: "new", name: "new" }], parcels));
  await eventually(() => calls.at(-1).changes[0].name === "new");
});
