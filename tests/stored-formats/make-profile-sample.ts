// Writes a sample of the profile that an agent stores on embedded. No test runs this, and a released sample is never remade:
//   node --conditions=drasi-source --import tsx tests/stored-formats/make-profile-sample.ts FILE
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createAgent } from "@drasi-agent-router/consumer";
import { createRouter } from "@drasi-agent-router/router";
import { embedded } from "@drasi-agent-router/runtime/backends";
import { Scope } from "../support/scope.ts";
import { queries, routerId, subscriber } from "./scene.ts";

const scope = new Scope();
const backend = embedded({ path: join(scope.directory(), "drasi.db") });
const router = createRouter({ routerId, backend, queries });
const options = { pacing: { wakesMax: 7 }, queries: { parcels: { key: ["id"] } }, onWake() {} };
const agent = createAgent({ routerId, subscriber, backend, ...options });
await router.start();
await agent.start();
await agent.stop();

const documents = {};
for (const [key] of await backend.stateIndex.list("drasi-agent-profile:")) {
  documents[key] = (await backend.state.get(key)).value;
}
writeFileSync(process.argv[2], `${JSON.stringify({ savedAt: Date.now(), documents }, null, 2)}\n`);
await router.stop();
await scope.close();
