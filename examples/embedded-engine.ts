// Drasi's engine, the router and an agent in one process. On x64 Linux, first: npm install @drasi/lib-linux-x64-gnu@0.2.2
import { createRequire } from "node:module";
import { createAgent } from "drasi-agent-router/consumer";
import { createRouter, type QueryResult } from "drasi-agent-router/router";
import { memory } from "drasi-agent-router/runtime";

// A native module with no types of its own, found from the folder in which this is run.
const { Drasi } = createRequire(`${process.cwd()}/`)("@drasi/lib-linux-x64-gnu");

const [routerId, backend] = ["local/router", memory()];
const queries = { "late-parcels": { title: "Late parcels", description: "Parcels over 30 minutes late." } };
const router = createRouter({ routerId, backend, queries });
const agent = createAgent({
  routerId,
  backend,
  subscriber: { namespace: "local", app_id: "depot", agent_name: "Dispatcher" },
  subscriptions: { "late-parcels": { operations: ["i", "u", "d"] } },
  onWake({ changes }) {
    for (const { before, after } of changes) console.log("Woken:", before, "->", after);
  },
});
await router.start();
await agent.start();

const engine = await Drasi.create("depot");
await engine.start();
await engine.addJsSource("parcels");
await engine.addQuery(
  "late-parcels",
  "MATCH (p:Parcel) WHERE p.minutesLate > 30 RETURN p.parcelId AS parcelId, p.minutesLate AS minutesLate",
  ["parcels"],
);
await engine.addJsReaction("router", ["late-parcels"], (result: QueryResult) => {
  router.route(result).catch(console.error);
});

async function stop(): Promise<void> {
  await engine.close();
  await agent.stop();
  await router.stop();
}
process.once("SIGINT", () => void stop());

function push(op: "insert" | "update", parcelId: bigint, minutesLate: number): Promise<void> {
  const properties = { parcelId, minutesLate };
  return engine.pushChange("parcels", { op, id: `${parcelId}`, labels: ["Parcel"], properties });
}
await push("insert", 104n, 5); // Never late, so it wakes nobody.
await push("insert", 9007199254740993n, 10);
await push("update", 9007199254740993n, 45); // It enters the query's result,
await push("update", 9007199254740993n, 60); // changes there,
await push("update", 9007199254740993n, 0); // and leaves it.
