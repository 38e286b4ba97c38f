// Writes a sample of what the SQL source stores. No test runs this, and a released sample is never remade:
//   node --conditions=drasi-source --import tsx tests/stored-formats/make-sql-sample.ts FILE
import { writeFileSync } from "node:fs";
import { createRouter } from "@drasi-agent-router/router";
import { memoryWorld } from "@drasi-agent-router/runtime/testing";
import { Scope } from "../support/scope.ts";
import { sqliteFile } from "../support/sqlite-source.ts";
import { routerId, sqlScene, subscriber } from "./scene.ts";

const [scope, world] = [new Scope(), memoryWorld()];
const { path, exec } = sqliteFile(scope, sqlScene.setUp);
const router = createRouter({ routerId, backend: world.backend(), queries: sqlScene.queries, database: path });
await router.start();
await router.callTool("subscribe", {
  query_id: "parcels",
  subscriber,
  operations: ["u"],
  subscription_incarnation: "1",
});

// The sample is the store at the moment when an event has been committed and not yet routed.
await new Promise((resolve) => {
  world.intercept((call, proceed) => (call.kind === "publish" ? new Promise(resolve) : proceed()));
  exec(sqlScene.update);
});
const documents = {};
for (const key of world.state.keys()) documents[key] = (await world.state.get(key)).value;
// A lease names the machine and the process that hold it.
const text = JSON.stringify({ savedAt: Date.now(), documents }, null, 2).replace(/(holder\\":\\")\S+ \d+/, "$1host 1");
writeFileSync(process.argv[2], `${text}\n`);
await scope.close();
process.exit();
