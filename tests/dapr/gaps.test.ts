import { setTimeout } from "node:timers/promises";
import { agentDeadLetterTopic, agentInboxTopic, routerDeadLetterTopic } from "@drasi-agent-router/contracts";
import { expect, test } from "vitest";
import { packedEvent, routerId, startAgent, startDrasi, startRouter } from "../support/cluster.ts";
import { eventually, startRedis, testScope } from "../support/index.ts";
import { startNats } from "../support/nats.ts";

const subscriber = { namespace: "applications", app_id: "checkout-sre", agent_name: "CheckoutSRE" };
const inbox = agentInboxTopic(routerId, subscriber);
const delayMs = 3_000;
const rows = (count) => Array.from({ length: count }, (_, parcelId) => ({ parcelId }));

async function setUp(scope, broker, store, { args = [], ...more } = {}) {
  const [drasi, router] = await Promise.all([startDrasi(scope, broker), startRouter(scope, { broker, store, args })]);
  const options = { subscriptions: { "late-parcels": {} }, gaps: { delayMs }, pacing: { batchSize: 200 } };
  const agent = await startAgent(scope, { broker, store, ...options, ...more });
  await eventually(async () => (await router.rules()).length === 1);
  const finished = (count) =>
    eventually(() => agent.status().then(({ admitted, waiting }) => admitted >= count && waiting === 0), {
      withinMs: 90_000,
    });
  return { drasi, router, agent, finished };
}

test("when Redis trims what an agent has not read, the agent reports a gap of exactly that size", async () => {
  const scope = testScope();
  const redis = await startRedis(scope);
  const { drasi, agent, finished } = await setUp(scope, redis, redis);
  await drasi.publish(packedEvent(1, rows(10)));
  await finished(10);
  await agent.sidecar.process.kill("SIGKILL");
  await agent.process.kill();

  for (const [index, count] of [1_000, 1_000, 1_000, 200].entries())
    await drasi.publish(packedEvent(index + 2, rows(count)));
  await eventually(async () => (await redis.command("XLEN", inbox)) === 3_210);
  // This cuts through one bulk call, whose messages Redis has in any order.
  await redis.command("XTRIM", inbox, "MAXLEN", "500");
  await Promise.all([agent.sidecar.restart(), agent.launch()]);

  await finished(510);
  await expect.poll(async () => (await agent.status()).gaps.missed, { timeout: 60_000 }).toBe(2_700);
  const { counts, gaps } = await agent.status();
  expect(counts.handled).toBe(510);
  expect(gaps.latest[0]).toMatchObject({ previous: { sequence: 1, sourceTimeMs: 1790000000001 } });
  expect(gaps.latest.at(-1).next.sequence).toBeOneOf([4, 5]);
});

test("the replay of what Redis trimmed wakes the agent for exactly those changes", async () => {
  const scope = testScope();
  const redis = await startRedis(scope);
  const { drasi, agent, finished } = await setUp(scope, redis, redis, { args: ["--history", "1d"], replaysGaps: true });
  await drasi.publish(packedEvent(1, rows(10)));
  await finished(10);
  await agent.sidecar.process.kill("SIGKILL");
  await agent.process.kill();
  for (const sequence of [2, 3, 4]) await drasi.publish(packedEvent(sequence, rows(200)));
  await eventually(async () => (await redis.command("XLEN", inbox)) === 610);
  await redis.command("XTRIM", inbox, "MAXLEN", "300");
  await Promise.all([agent.sidecar.restart(), agent.launch()]);

  await finished(610);
  const changes = agent.wakes().flatMap((wake) => wake.changes);
  expect([changes.length, new Set(changes.map(({ eventId }) => eventId)).size]).toEqual([600, 600]);
  expect(changes.filter(({ isReplay }) => isReplay)).toHaveLength(300);
});

test("on JetStream, which drops a repeated ID, an event that is routed twice and a restart raise no gap", async () => {
  const scope = testScope();
  const [nats, redis] = await Promise.all([startNats(scope), startRedis(scope)]);
  const deadLetterTopics = [routerDeadLetterTopic(routerId), agentDeadLetterTopic(routerId, subscriber)];
  for (const topic of ["late-parcels-results", inbox, ...deadLetterTopics]) await nats.addStream(topic);
  const { drasi, router, agent, finished } = await setUp(scope, nats, redis);
  for (const sequence of [1, 1, 2]) await drasi.publish(packedEvent(sequence, rows(3)));
  await finished(9);
  await router.process.kill();
  await router.launch();
  for (const sequence of [2, 3]) await drasi.publish(packedEvent(sequence, rows(3)));
  await finished(15);

  await setTimeout(2 * delayMs);
  const { counts, gaps } = await agent.status();
  expect([counts.handled, gaps.count]).toEqual([9, 0]);
  expect(counts.duplicate).toBeGreaterThanOrEqual(6);
});
