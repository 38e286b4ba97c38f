// A sidecar can give one call's error to another call, which is left with an empty 200. That acknowledges a single
// delivery, but not a bulk one. Retries of 10 ms make it common. KILL_ROUNDS=10 repeats the kills.
import { setTimeout } from "node:timers/promises";
import { agentInboxTopic, routerDeadLetterTopic } from "@drasi-agent-router/contracts";
import { describe, expect, test } from "vitest";
import { packedEvent, routerId, startAgent, startDrasi, startRouter } from "../support/cluster.ts";
import { deployed } from "../support/deployed.ts";
import { startRedis, testScope } from "../support/index.ts";
import { queryFolder } from "../support/mcp-reaction.ts";

const rounds = Number(process.env.KILL_ROUNDS ?? 1);
const downMs = rounds > 1 ? 20_000 : 6_000;
const limit = { timeout: 120_000 + rounds * 60_000 };
const soon = { timeout: 90_000, interval: 100 };

const hasty = (side) => ({
  resiliencyResource: deployed(`dapr/${side}-resiliency.yaml`, {
    "duration: 1s": "duration: 10ms",
    "drasi-pubsub-sre-router": "inbound",
  }),
});
/** Health checks that never fail: the app takes single deliveries, and nothing holds them back. */
const singleDeliveries = { appHealthChecks: true, appHealthThreshold: 1_000_000 };

async function agentStage({ pubsub, sidecar } = {}) {
  const scope = testScope();
  const broker = await startRedis(scope, { persistent: true });
  const [drasi] = await Promise.all([startDrasi(scope, broker), startRouter(scope, { broker })]);
  const agent = await startAgent(scope, {
    broker,
    pubsub,
    sidecar: { ...hasty("agent"), ...sidecar },
    subscribe: ["late-parcels"],
    pacing: { batchWaitMs: 0, wakesMax: 1_000_000 },
    leaseMs: 3_000,
  });
  const [handled, counts] = [new Set(), { sent: 0 }];
  return {
    broker,
    agent,
    send: async (count) => {
      const rows = Array.from({ length: count }, () => ({ parcelId: ++counts.sent }));
      await drasi.publish(packedEvent(counts.sent, rows));
    },
    /** How many of the rows that were sent have reached no handler. Call it before each relaunch too. */
    missing: () => {
      for (const { changes } of agent.wakes()) for (const { after } of changes) handled.add(after.parcelId);
      return counts.sent - handled.size;
    },
  };
}

describe("an agent that is killed under load", () => {
  test.for([
    ["the shipped workers", {}],
    ["ten workers", { concurrency: "10" }],
  ])("loses nothing with %s", limit, async ([, pubsub]) => {
    const { broker, agent, send, missing } = await agentStage({ pubsub });
    for (let round = 0; round < rounds; round++) {
      const before = await broker.acknowledged(agent.inbox);
      await send(1_000);
      await expect.poll(() => broker.acknowledged(agent.inbox), { ...soon, interval: 5 }).toBeGreaterThan(before);
      await agent.process.kill();
      await send(200);
      await setTimeout(downMs);
      expect(missing()).toBeGreaterThanOrEqual(200);
      await agent.launch();
      await expect.poll(missing, soon).toBe(0);
    }
    expect((await agent.status()).deadLetters.count).toBe(0);
  });

  test("would lose single deliveries, and says so at its start", async () => {
    const { broker, agent, send } = await agentStage({ pubsub: { concurrency: "10" }, sidecar: singleDeliveries });
    expect(agent.process.output).toContain("Deliveries can be lost. The sidecar has app health checks");
    await agent.process.kill();
    await send(200);
    await expect.poll(() => broker.acknowledged(agent.inbox), soon).toBeGreaterThan(0);
  });

  test("loses nothing when its sidecar is then stopped in mid-retry", async () => {
    const { agent, send, missing } = await agentStage({ pubsub: { processingTimeout: "3s", redeliverInterval: "1s" } });
    expect(agent.process.output).not.toContain("Deliveries can be lost");
    await agent.process.kill();
    await send(500);
    await agent.sidecar.process.waitForLine("input. Retrying");
    await agent.sidecar.process.kill("SIGTERM");
    await agent.sidecar.restart();
    await agent.launch();
    await expect.poll(missing, soon).toBe(0);
  });
});

/** Ten queries on Drasi's one worker. While the router is down, agents keep invoking `/mcp`. */
async function routerStage(sidecar = {}) {
  const scope = testScope();
  const broker = await startRedis(scope, { persistent: true });
  const queryIds = Array.from({ length: 10 }, (_, index) => `query-${index}`);
  const files = Object.fromEntries(queryIds.map((id) => [id, "title: T\ndescription: D\n"]));
  const [drasi, router] = await Promise.all([
    startDrasi(scope, broker),
    startRouter(scope, {
      broker,
      env: { QueryConfigPath: queryFolder(scope, files) },
      sidecar: { ...hasty("router"), ...sidecar },
    }),
  ]);
  const subscriber = { namespace: "applications", app_id: "checkout-sre", agent_name: "CheckoutSRE" };
  for (const queryId of queryIds) await router.subscribe(subscriber, queryId);
  let sequence = 0;
  async function invoke(signal) {
    const url = `${router.sidecar.url}/v1.0/invoke/sre-router-reaction/method/mcp`;
    while (!signal.aborted) await (await fetch(url, { method: "POST", body: "{}" })).text();
  }
  return {
    broker,
    router,
    inbox: agentInboxTopic(routerId, subscriber),
    killAndSend: async () => {
      await router.process.kill();
      for (const queryId of [...queryIds, ...queryIds])
        await drasi.publish(packedEvent(++sequence, [{ sequence }], queryId));
    },
    invokeFor: (ms) => Promise.all(Array(16).fill(AbortSignal.timeout(ms)).map(invoke)),
    acknowledged: async () => {
      const counts = await Promise.all(queryIds.map((id) => broker.acknowledged(`${id}-results`)));
      return counts.reduce((sum, count) => sum + count);
    },
  };
}

describe("a router that is killed while agents invoke it", () => {
  test("loses nothing", limit, async () => {
    const { broker, router, inbox, killAndSend, invokeFor, acknowledged } = await routerStage();
    for (let round = 0; round < rounds; round++) {
      await killAndSend();
      await invokeFor(downMs);
      expect(await acknowledged()).toBe(round * 20);
      await router.launch();
      await expect.poll(acknowledged, soon).toBe((round + 1) * 20);
    }
    const sequences = (await broker.messages(inbox)).map((text) => JSON.parse(text).data.event.seq);
    expect(new Set(sequences).size).toBe(rounds * 20);
    expect(await broker.messages(routerDeadLetterTopic(routerId))).toEqual([]);
  });

  // It can take minutes to meet the race, so only the long run has this test.
  if (rounds === 1) return;
  test("would lose single deliveries, even with one worker", limit, async () => {
    const { killAndSend, invokeFor, acknowledged } = await routerStage(singleDeliveries);
    await killAndSend();
    await expect.poll(() => invokeFor(1_000).then(acknowledged), { timeout: 300_000 }).toBeGreaterThan(0);
  });
});
