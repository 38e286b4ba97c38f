// Writes samples of today's formats into a new folder. No test runs this, and a release's samples are never remade:
//   node --conditions=drasi-source --import tsx tests/stored-formats/make-samples.ts tests/stored-formats/<version>
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createAgent, GiveUp, RetryAfter } from "@drasi-agent-router/consumer";
import { agentInboxTopic } from "@drasi-agent-router/contracts";
import { createMcpReaction } from "@drasi-agent-router/mcp-reaction";
import { wrapPackedEvent } from "@drasi-agent-router/reaction";
import { createRouter } from "@drasi-agent-router/router";
import { silentLogger as log } from "@drasi-agent-router/runtime";
import { manualClock, memoryWorld } from "@drasi-agent-router/runtime/testing";
import { createLiveClient } from "drasi-agent-router/mcp-client";
import { embedded } from "drasi-agent-router/runtime";
import Database from "libsql";
import { eventually } from "../support/eventually.ts";
import { absent, notes, packedEvent, queries, routerId, subscriber } from "./scene.ts";

const folder = process.argv[2];
mkdirSync(folder);
const publish = ({ publisher }, message) => publisher.publish("parcels-results", message, { timeoutMs: 1000 });

async function saveState(name, { state }, clock) {
  const documents = {};
  for (const key of state.keys()) documents[key] = (await state.get(key)).value;
  writeFileSync(join(folder, name), `${JSON.stringify({ savedAt: clock.now(), documents }, null, 2)}\n`);
}

async function routerAndAgent() {
  const clock = manualClock();
  const world = memoryWorld({ clock });
  const router = createRouter({
    routerId,
    backend: world.backend(),
    queries,
    replicas: true,
    outbox: { ageMsMax: 60_000 },
  });
  await clock.until(router.start());
  const backend = world.backend({ router: (call) => router.callTool(call.tool, call.arguments) });
  const onWake = ({ changes: [{ after }] }) => {
    if (after.id === 2) throw new GiveUp("No such depot.");
    if (after.id === 3) throw new RetryAfter(600_000);
  };
  const agent = createAgent({ routerId, subscriber, backend, log, onWake });
  await clock.until(agent.start());
  await clock.until(agent.subscribe("parcels", { operations: ["i"], instructions: "Tell the depot.", key: ["id"] }));
  const send = async (message, thenMs = 2000) => publish(world, message).then(() => clock.advance(thenMs));

  await send(packedEvent(1, [{ id: 1 }]));
  const rule = { query_id: "parcels", subscriber: absent, operations: ["i"], subscription_incarnation: "absent-1" };
  await clock.until(router.callTool("subscribe", rule));
  const refusing = agentInboxTopic(routerId, absent);
  world.intercept((call, proceed) => (call.key === refusing ? Promise.reject(new Error("down")) : proceed()));
  await send(packedEvent(2, [{ id: 2, note: notes.short }]), 120_000);
  await send(wrapPackedEvent({ id: "bad", queryId: "parcels", json: '"not a packed event"' }));
  await send(packedEvent(3, [`{"id":3,"weight":9007199254740993,"note":"${notes.short}"}`]));
  await clock.until(agent.pause());
  await send(packedEvent(4, [{ id: 4, note: notes.segment }]));
  await send(packedEvent(5, [{ id: 5, note: notes.parts }]));
  await clock.until(agent.stop());
  await clock.until(router.stop());
  await saveState("router-and-agent.json", world, clock);
}

async function reactionAndClient() {
  const clock = manualClock();
  const world = memoryWorld({ clock });
  const gateway = { host: "127.0.0.1", port: 0 };
  const reaction = createMcpReaction({ backend: world.backend(), queries: { parcels: {} }, gateway });
  await reaction.start();
  await publish(world, packedEvent(1, [{ id: 1, note: notes.page }]));
  await publish(world, packedEvent(2, [{ id: 2, note: notes.short }]));
  await clock.advance(1000);
  const client = createLiveClient({ url: reaction.url, store: join(folder, "mcp-client.json") });
  await client.start();
  await client.subscribe("parcels");
  await client.close();
  await reaction.stop();
  await saveState("mcp-reaction.json", world, clock);
}

async function embeddedFile() {
  const path = join(folder, "embedded.sqlite");
  const backend = embedded({ path });
  const router = createRouter({ routerId, backend, queries });
  await router.start();
  const agent = createAgent({ routerId, subscriber, backend, onWake() {} });
  await agent.start();
  await agent.subscribe("parcels", { instructions: "Tell the depot." });
  await agent.pause();
  await publish(backend, packedEvent(1, [{ id: 1, note: "in the journal" }]));
  await eventually(async () => (await agent.status()).waiting === 1);
  await agent.stop();
  await router.stop();
  await publish(backend, packedEvent(2, [{ id: 2, note: "in a topic" }]));
  await backend.close();
  const database = new Database(path);
  database.exec("PRAGMA wal_checkpoint(TRUNCATE); VACUUM; PRAGMA wal_checkpoint(TRUNCATE)");
  database.close();
}

await routerAndAgent();
await reactionAndClient();
await embeddedFile();
