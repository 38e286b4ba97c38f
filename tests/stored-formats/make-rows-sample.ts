// Writes a sample of what a router stores for current rows. No test runs this, and a released sample is never remade:
//   node --conditions=drasi-source --import tsx tests/stored-formats/make-rows-sample.ts FILE
import { writeFileSync } from "node:fs";
import { eventRoute } from "@drasi-agent-router/reaction";
import { createRouter } from "@drasi-agent-router/router";
import { memoryWorld } from "@drasi-agent-router/runtime/testing";
import { mockViewService } from "../support/current-rows.ts";
import { Scope } from "../support/scope.ts";
import { notes, packedEvent, queries, routerId } from "./scene.ts";

const [scope, world] = [new Scope(), memoryWorld()];
for (const source of [{ keepRows: true }, { viewService: (await mockViewService(scope)).address }]) {
  const backend = world.backend();
  const router = createRouter({ routerId, backend, queries, ...source });
  await router.start();
  const body = packedEvent(7, [{ id: 7, note: notes.short }]);
  await backend.request({ method: "POST", url: eventRoute("parcels"), body });
  await router.stop();
}

const documents = {};
for (const key of world.state.keys()) documents[key] = (await world.state.get(key)).value;
writeFileSync(process.argv[2], `${JSON.stringify({ savedAt: Date.now(), documents }, null, 2)}\n`);
await scope.close();
