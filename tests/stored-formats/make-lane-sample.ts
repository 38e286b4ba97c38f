// Writes a sample of what version 2 of the journal and the intents added: a lane in an outage, whose changes the queue
// has packed, and a priority. No test runs this, and a released sample is never remade:
//   node --conditions=drasi-source --import tsx tests/stored-formats/make-lane-sample.ts FILE.json.gz
import { writeFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { createAgent } from "@drasi-agent-router/consumer";
import { createRouter } from "@drasi-agent-router/router";
import { silentLogger as log } from "@drasi-agent-router/runtime";
import { manualClock, memoryWorld } from "@drasi-agent-router/runtime/testing";
import { notes } from "./scene.ts";
import { laneScene, parcels, queries, routerId, subscriber, vans } from "./wake-scene.ts";

const clock = manualClock();
const world = memoryWorld({ clock });
const router = createRouter({ routerId, backend: world.backend(), queries, log });
await clock.until(router.start());

function onWake({ queryId }) {
  if (queryId === vans) throw Object.assign(new Error("unavailable"), { status: 503 });
}

const backend = world.backend({ router: (call) => router.callTool(call.tool, call.arguments) });
const agent = createAgent({ routerId, subscriber, backend, log, onWake, decisions: false });
await clock.until(agent.start());
await clock.until(agent.subscribe(parcels));
await clock.until(agent.subscribe(vans, laneScene.vanOptions));

// Each parcel fills a segment, which the van before it then keeps from being deleted.
await clock.until(agent.pause());
for (let id = 1; id <= laneScene.vanCount; id++) {
  const route = (query_id, data) =>
    clock.until(
      router.route({
        query_id,
        sequence: id,
        timestamp: new Date(clock.now()).toISOString(),
        results: [{ type: "ADD", data }],
      }),
    );
  await route(vans, { id, name: `van ${id}` });
  await route(parcels, { id, note: notes.segment });
}
await clock.until(agent.resume());
await clock.advance(10_000);

const documents = {};
for (const key of world.state.keys()) documents[key] = (await world.state.get(key)).value;
writeFileSync(process.argv[2], gzipSync(JSON.stringify({ savedAt: clock.now(), documents }, null, 2)), { flag: "wx" });
