// An agent that tests run as a process. It prints a line of JSON for each wake, and never finishes a row with `hang`.
import { createAgent } from "@drasi-agent-router/consumer";
import { encodeJson } from "@drasi-agent-router/contracts";
import { dapr } from "@drasi-agent-router/runtime/backends";

const { port, subscribe = [], hangs = false, ...options } = JSON.parse(process.argv[2]);
const agent = createAgent({
  ...options,
  backend: dapr({ pubsubName: "agent-pubsub", stateStoreName: "state", port, host: "127.0.0.1" }),
  async onWake({ queryId, changes, idempotencyKey }) {
    console.log(`wake ${encodeJson({ queryId, changes, idempotencyKey })}`);
    if (hangs && changes.some(({ after }) => after?.hang)) await new Promise(() => {});
  },
});
await agent.start();
for (const queryId of subscribe) await agent.subscribe(queryId);
console.log("ready");
process.on("SIGUSR2", () => void agent.status().then((status) => console.log(`status ${JSON.stringify(status)}`)));
process.on("SIGTERM", () => void agent.stop());
