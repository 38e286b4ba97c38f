import { readFileSync } from "node:fs";
import {
  agentDeadLetterTopic,
  agentInboxTopic,
  decodeJson,
  encodeJson,
  routerDeadLetterTopic,
} from "@drasi-agent-router/contracts";
import { CloudEvent } from "cloudevents";
import { expect, test } from "vitest";
import { packedEvent, routerId, startAgent, startDrasi, startRouter } from "../support/cluster.ts";
import { eventually, testScope } from "../support/index.ts";
import { platforms } from "../support/platforms.ts";
import { pythonParse } from "../support/python.ts";

const samples = readFileSync(new URL("../../samples/drasi-events.jsonl", import.meta.url), "utf8")
  .trim()
  .split("\n");

const subscriber = { namespace: "applications", app_id: "checkout-sre", agent_name: "CheckoutSRE" };
const topics = [
  ...["late-parcels", "late-by-depot", "idle-vans"].map((queryId) => `${queryId}-results`),
  routerDeadLetterTopic(routerId),
  agentInboxTopic(routerId, subscriber),
  agentDeadLetterTopic(routerId, subscriber),
];

async function startCluster(platform, agentOptions) {
  const scope = testScope();
  const { broker, store } = await platform.start(scope, topics);
  const [drasi, router] = await Promise.all([startDrasi(scope, broker), startRouter(scope, { broker, store })]);
  return { broker, drasi, router, agent: await startAgent(scope, { broker, store, ...agentOptions }) };
}

test.for(platforms)(
  "$name: the sample events wake an agent that subscribed by service invocation, with every digit",
  async (platform) => {
    const { broker, drasi, agent } = await startCluster(platform, {
      subscribe: ["late-parcels", "late-by-depot", "idle-vans"],
    });
    for (const sample of samples) await drasi.publish(sample);
    await eventually(async () => (await agent.status()).counts.handled === 9);

    const changes = new Map(agent.wakes().flatMap((wake) => wake.changes.map((each) => [each.eventId.slice(9), each])));
    expect(Array.from(changes.keys(), String).sort()).toEqual([
      "idle-vans:44:i:0",
      "late-by-depot:11:u:0",
      "late-by-depot:13:u:0",
      "late-by-depot:13:u:1",
      "late-parcels:2:i:0",
      "late-parcels:6:i:0",
      "late-parcels:7:d:0",
      "late-parcels:7:i:0",
      "late-parcels:7:u:0",
    ]);
    const heavy = {
      depot: "King's Lynn",
      note: 'side door\n"fragile" & <heavy>',
      parcelId: 9007199254740993n,
      weightKg: 25,
    };
    expect(changes.get("late-parcels:6:i:0").after).toEqual(heavy);
    expect(changes.get("late-parcels:7:d:0").before).toEqual(heavy);
    expect(changes.get("late-parcels:7:u:0")).toMatchObject({ before: { depot: "Leeds" }, after: { depot: "York" } });

    const messages = await broker.messages(agent.inbox);
    const deliveries = messages.map((message) => encodeJson(decodeJson(message).data));
    expect(await pythonParse("AgentDelivery", deliveries)).toEqual(Array(9).fill(true));
    expect(messages.filter((message) => message.includes('"parcelId":9007199254740993,"weightKg":25.0}'))).toHaveLength(
      2,
    );
    for (const message of messages) expect(new CloudEvent(JSON.parse(message)).validate()).toBe(true);
    const dropped = await broker.messages(routerDeadLetterTopic(routerId));
    expect(dropped.map((message) => JSON.parse(message).data.sequence)).toEqual([12]);
  },
);

test.for(platforms)(
  "$name: kill -9 loses no rule, and reruns only the unfinished wake, with its key",
  async (platform) => {
    const { drasi, router, agent } = await startCluster(platform, {
      subscribe: ["late-parcels", "idle-vans"],
      hangs: true,
      pacing: { batchSize: 1 },
      leaseMs: 3_000,
    });
    const rules = await router.rules();
    expect(rules).toHaveLength(2);
    await router.process.kill();
    await router.launch();
    expect(await router.rules()).toEqual(rules);

    await drasi.publish(packedEvent(1, [{ hang: false }, { hang: true }]));
    await eventually(async () => agent.wakes().length === 2 && (await agent.status()).counts.handled === 1);
    const unfinished = agent.wakes().find(({ changes }) => changes[0].after.hang);
    await agent.process.kill();
    await agent.launch({ hangs: false, subscribe: [] });
    await eventually(async () => (await agent.status()).waiting === 0);
    expect(agent.wakes()).toEqual([unfinished]);
    expect(await agent.process.kill("SIGTERM")).toEqual({ code: 0, signal: null });
  },
);
