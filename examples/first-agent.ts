import { createAgent } from "drasi-agent-router/consumer";
import { embedded } from "drasi-agent-router/runtime";

const agent = createAgent({
  routerId: "local/router",
  subscriber: { namespace: "local", app_id: "depot", agent_name: "Dispatcher" },
  backend: embedded({ path: "drasi.db", routerUrl: process.env.ROUTER_URL ?? "http://127.0.0.1:8000" }),
  async onWake({ instructions, changes }) {
    console.log(instructions, changes); // Call your model here. Return to finish; throw to be retried.
  },
});
await agent.start();
await agent.subscribe("late-parcels", { operations: ["i", "u"], instructions: "Tell the depot." });
process.once("SIGINT", () => void agent.stop());
console.log("Waiting for late parcels.");
