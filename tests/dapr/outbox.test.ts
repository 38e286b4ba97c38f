import { setTimeout } from "node:timers/promises";
import { agentInboxTopic, routerDeadLetterTopic } from "@drasi-agent-router/contracts";
import { seededRandom } from "@drasi-agent-router/runtime/testing";
import { expect, test } from "vitest";
import { packedEvent, routerId, startDrasi, startRouter } from "../support/cluster.ts";
import { eventually, startRedis, testScope } from "../support/index.ts";
import { startSidecarProxy } from "../support/sidecar-proxy.ts";

const subscriber = (agent_name) => ({ namespace: "apps", app_id: "depot", agent_name });
const inbox = (name) => agentInboxTopic(routerId, subscriber(name));
const range = (count) => Array.from({ length: count }, (_, n) => n + 1);
const firstCopies = (sequences) => [...new Set(sequences)];

async function setUp({ persistent = false, ...options } = {}) {
  const scope = testScope();
  const broker = await startRedis(scope, { persistent });
  const sidecar = { maxBodySize: "32Mi" };
  const [drasi, router] = await Promise.all([
    startDrasi(scope, broker, sidecar),
    startRouter(scope, { broker, ...options }),
  ]);
  for (const name of "ABC") await router.subscribe(subscriber(name));
  const got = async (name) => (await broker.messages(inbox(name))).map((text) => JSON.parse(text).data.event.seq);
  const isAllAcknowledged = async (count) => {
    const [group] = await broker.command("XINFO", "GROUPS", "late-parcels-results");
    const field = (name) => group[group.indexOf(name) + 1];
    return field("entries-read") === count && field("pending") === 0;
  };
  return { scope, broker, drasi, router, got, isAllAcknowledged };
}

test.each(["refuses", "hangs"])(
  "with an inbox that %s, the others get 100 events once and in order, and it does after a kill",
  async (fault) => {
    const { scope, broker, drasi, router, got, isAllAcknowledged } = await setUp();
    const proxy = await startSidecarProxy(scope, router.sidecar.httpPort);
    const relaunch = () => router.process.kill().then(() => router.launch({ DAPR_HTTP_PORT: `${proxy.port}` }));
    await relaunch();
    if (fault === "refuses") await broker.command("SET", inbox("B"), "not a stream");
    else proxy.holds = (url) => url.includes("/publish/") && url.includes(inbox("B"));

    for (const sequence of range(100)) await drasi.publish(packedEvent(sequence, [{ sequence }]));
    await eventually(() => isAllAcknowledged(100));
    expect([await got("A"), await got("C")]).toEqual([range(100), range(100)]);
    expect(await broker.messages(routerDeadLetterTopic(routerId))).toEqual([]);

    await relaunch();
    await broker.command("DEL", inbox("B"));
    proxy.holds = () => false;
    await eventually(async () => (await got("B")).includes(100));
    expect([await got("A"), await got("B")]).toEqual([range(100), range(100)]);
  },
);

test("no accepted change is lost while Redis restarts and the router is killed at random", async () => {
  const { broker, drasi, router, got } = await setUp({ persistent: true });
  const random = seededRandom(4);
  const accepted = [];
  const faults = async () => {
    for (const round of range(6)) {
      await setTimeout(200 + random() * 800);
      if (round % 2 === 0) await broker.stop();
      if (round !== 2) await router.process.kill();
      await setTimeout(random() * 1_500);
      if (round % 2 === 0) await broker.restart();
      // A router that cannot read its rules exits, and is started again as Kubernetes would.
      if (round !== 2) await eventually(() => router.launch().then(() => true));
    }
  };
  let isOver = false;
  const load = async () => {
    for (let sequence = 1; !isOver && sequence < 20_000; sequence++) {
      await drasi.publish(packedEvent(sequence, [{ sequence }])).then(
        () => accepted.push(sequence),
        () => {},
      );
      await setTimeout(5);
    }
  };
  await Promise.all([load(), faults().finally(() => (isOver = true))]);

  const missing = async (name) => {
    const arrived = new Set(await got(name));
    return accepted.filter((sequence) => !arrived.has(sequence));
  };
  expect(accepted.length).toBeGreaterThan(200);
  // Redis hands a lost message out again after its default processingTimeout and redeliverInterval, 75 seconds in all.
  for (const name of "ABC") await expect.poll(() => missing(name), { timeout: 120_000, interval: 500 }).toEqual([]);
});

test("when the replica that is draining an outbox is killed, the other finishes it", async () => {
  const env = { REPLICAS: "true" };
  const { scope, broker, drasi, router, got, isAllAcknowledged } = await setUp({ env });
  await broker.command("SET", inbox("B"), "not a stream");
  for (const sequence of range(300)) await drasi.publish(packedEvent(sequence, [{ sequence }]));
  await eventually(() => isAllAcknowledged(300));

  const replicas = [router, await startRouter(scope, { broker, env })];
  let [published, drainer] = [0, undefined];
  for (const replica of replicas) {
    const proxy = await startSidecarProxy(scope, replica.sidecar.httpPort);
    await replica.process.kill("SIGTERM");
    await replica.launch({ DAPR_HTTP_PORT: `${proxy.port}` });
    proxy.holds = (url) => {
      if (url.includes("/publish/") && ++published === 280) drainer = replica;
      return drainer === replica;
    };
  }
  await broker.command("DEL", inbox("B"));
  await (await eventually(() => drainer)).process.kill();
  expect((await got("B")).length).toBeLessThan(300);
  await eventually(async () => (await got("B")).includes(300));
  expect(firstCopies(await got("B"))).toEqual(range(300));
});

test("a 16 MiB event of 150 KB rows goes through an outbox, and a row too large for the broker blocks nothing", async () => {
  const { broker, drasi, router, got, isAllAcknowledged } = await setUp();
  await broker.command("SET", inbox("B"), "not a stream");
  await drasi.publish(
    packedEvent(
      1,
      range(112).map((id) => ({ id, text: "é".repeat(75_000) })),
    ),
  );
  await drasi.publish(packedEvent(2, [{ text: "x".repeat(5_000_000) }, { id: 0 }]));
  await drasi.publish(packedEvent(3, [{ id: 0 }]));
  await eventually(() => isAllAcknowledged(3), { withinMs: 90_000 });
  await broker.command("DEL", inbox("B"));
  for (const name of "AB") {
    await eventually(async () => (await broker.command("XLEN", inbox(name))) >= 114, { withinMs: 90_000 });
    expect(await got(name)).toEqual([...Array(112).fill(1), 2, 3]);
    await router.process.waitForLine(new RegExp(`${inbox(name)}.*too_large.*Made dead letters`));
  }
});
