// Writes a sample of a router's history. No test runs this, and a released sample is never remade:
//   node --conditions=drasi-source --import tsx tests/stored-formats/make-history-sample.ts FILE
import { writeFileSync } from "node:fs";
import { eventRoute } from "@drasi-agent-router/reaction";
import { createRouter } from "@drasi-agent-router/router";
import { memoryWorld } from "@drasi-agent-router/runtime/testing";
import { historyScene, packedEvent, routerId, subscriber } from "./scene.ts";

const world = memoryWorld();
const backend = world.backend();
const router = createRouter({ routerId, backend, queries: historyScene.queries });
await router.start();
const rule = { query_id: "parcels", subscriber, subscription_incarnation: "1" };
await router.callTool("subscribe", { ...rule, operations: ["i"] });
for (const row of historyScene.rows) {
  await backend.request({ method: "POST", url: eventRoute("parcels"), body: packedEvent(row.id, [row]) });
  await router.callTool("unsubscribe", rule);
}
await router.stop();

const documents = {};
for (const key of world.state.keys()) documents[key] = (await world.state.get(key)).value;
writeFileSync(process.argv[2], `${JSON.stringify({ savedAt: Date.now(), documents }, null, 2)}\n`);
