import { createAgent } from "drasi-agent-router/consumer";
import { embedded } from "drasi-agent-router/runtime";

const agent = createAgent({
  routerId: "local/router",
  subscriber: { namespace: "local", app_id: "helpdesk", agent_name: "Triage" },
  backend: embedded({ path: "drasi.db", routerUrl: process.env.ROUTER_URL ?? "http://127.0.0.1:8000" }),
  subscriptions: {
    "open-tickets": { key: ["id"], where: "after.priority != 'low'", instructions: "Decide who should answer." },
  },
  async onWake({ instructions, changes }) {
    console.log(instructions, changes); // Call your model here. Return to finish; throw to be retried.
  },
  onError: (error) => console.error("A wake failed:", error),
});
await agent.start();
process.once("SIGINT", () => void agent.stop());
console.log("Waiting for tickets.");
