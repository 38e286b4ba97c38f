// A sidecar's health check is one for the app, and its Redis workers are shared by a component's topics.
import { setTimeout } from "node:timers/promises";
import { dapr } from "drasi-agent-router/runtime";
import { expect, test } from "vitest";
import { deployed } from "../support/deployed.ts";
import { freePort, startRedis, startSidecar, testScope } from "../support/index.ts";
import { pausedInbox, soon, startNeighbours } from "../support/neighbours.ts";

/** Fills the paused agent's journal, with 200 more changes behind it. */
async function withFullJournal({ appHealthChecks, pubsubNameByTopic = {} }) {
  const scope = testScope();
  const [redis, port] = [await startRedis(scope), await freePort()];
  const { policies } = deployed("dapr/agent-resiliency.yaml").spec;
  const untilTaken = { inbound: { retry: "untilTaken" } };
  const resiliency = { policies, targets: { components: { shared: untilTaken, own: untilTaken } } };
  // What a sidecar had read when its health check failed is offered again only after `processingTimeout`.
  const timing = { processingTimeout: "5s", redeliverInterval: "1s" };
  const components = [redis.pubsub("shared", timing), redis.pubsub("own", timing), redis.stateStore("store")];
  const sidecar = await startSidecar(scope, { appId: "app", appPort: port, components, resiliency, appHealthChecks });
  const names = { pubsubName: "shared", stateStoreName: "store", pubsubNameByTopic };
  const backend = dapr({ ...names, port, daprPort: sidecar.httpPort, env: {} });
  const { paused, neighbour, fill } = await startNeighbours(scope, backend);
  await sidecar.ready();
  await fill(300);
  async function expectAllHandledOnResume() {
    await paused.agent.resume();
    await expect.poll(() => [paused.handled.size, neighbour.handled.size], soon).toEqual([300, 20]);
    expect((await paused.agent.status()).deadLetters.count).toBe(0);
  }
  const health = async () => (await fetch(`${backend.url}/healthz`)).status;
  return { neighbour, health, expectAllHandledOnResume };
}

test.for([
  { appHealthChecks: true, by: "the health check" },
  { appHealthChecks: false, by: "the workers that it occupies" },
])("on a shared component, a full journal holds back its neighbour by $by, and nothing is lost", async (setting) => {
  const { neighbour, health, expectAllHandledOnResume } = await withFullJournal(setting);
  expect(await health()).toBe(503);
  await neighbour.send(20);
  await setTimeout(3_000);
  expect(neighbour.handled.size).toBe(0);
  await expectAllHandledOnResume();
});

test("with a component of its own, a full journal holds back only its own inbox", async () => {
  const setting = { appHealthChecks: true, pubsubNameByTopic: { [pausedInbox]: "own" } };
  const { neighbour, health, expectAllHandledOnResume } = await withFullJournal(setting);
  // Past several probes, and past the time at which the sidecar takes the held messages for lost.
  await setTimeout(7_000);
  expect(await health()).toBe(200);
  await neighbour.send(20);
  await expect.poll(() => neighbour.handled.size, soon).toBe(20);
  await expectAllHandledOnResume();
});
