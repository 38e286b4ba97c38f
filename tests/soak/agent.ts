// The soak's agent. It notes each finished wake in a file that its replicas share, and reports on SIGUSR2.
import { appendFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { createAgent } from "@drasi-agent-router/consumer";
import { dapr } from "@drasi-agent-router/runtime/backends";

/** Long enough that a kill often finds a wake running. */
const workMs = 50;

const { port, ledger, ...options } = JSON.parse(process.argv[2]);
const agent = createAgent({
  ...options,
  pacing: { wakesMax: 1_000, wakesPeriodMs: 1_000 },
  backend: dapr({ pubsubName: "agent-pubsub", stateStoreName: "state", port }),
  async onWake({ changes, idempotencyKey, signal }) {
    await setTimeout(workMs, undefined, { signal });
    const marks = changes.map(({ after }) => after?.mark);
    appendFileSync(ledger, `${JSON.stringify({ idempotencyKey, marks })}\n`);
  },
});

async function report() {
  const letters: string[] = [];
  for await (const { original } of agent.deadLetters()) letters.push(original);
  console.log(`report ${JSON.stringify({ ...(await agent.status()), letters })}`);
}

await agent.start();
process.on("SIGUSR2", () => void report().catch(() => console.log("report null")));
console.log("The agent is ready.");
