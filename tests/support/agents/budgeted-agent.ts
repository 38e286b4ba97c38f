// An agent with 20 wakes an hour. It prints each wake, never finishes the `hangsAt`th, and prints its status once it is at rest.
import { createAgent } from "@drasi-agent-router/consumer";
import { embedded } from "@drasi-agent-router/runtime/backends";
import { eventually } from "../eventually.ts";

const [path, routerUrl, hangsAt] = process.argv.slice(2);
let wakes = 0;
const agent = createAgent({
  routerId: "local/router",
  subscriber: { namespace: "local", app_id: "depot", agent_name: "Dispatcher" },
  backend: embedded({ path, routerUrl }),
  pacing: { concurrency: 1, batchSize: 100, wakesMax: 20 },
  leaseMs: 2_000,
  subscriptions: { parcels: {} },
  async onWake() {
    console.log("wake");
    if (++wakes === Number(hangsAt)) await new Promise(() => {});
  },
});
await agent.start();
console.log("ready");
async function statusAtRest() {
  const status = await agent.status();
  return status.admitted >= 10_000 && status.wakesLeft === 0 && status.running === 0 && status;
}
console.log(JSON.stringify(await eventually(statusAtRest, { withinMs: 150_000 })));
