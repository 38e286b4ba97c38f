// An agent that tests run as a process. It prints a line of JSON for each wake, and never finishes a row with `hang`.
// A row with `blockMs` blocks the event loop for that long.
// With `trace`, it works for each row's `workMs`, and notes the start and end in a file that replicas share.
import { appendFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { createAgent } from "@drasi-agent-router/consumer";
import { encodeJson } from "@drasi-agent-router/contracts";
import { dapr } from "@drasi-agent-router/runtime/backends";

const { port, subscribe = [], hangs = false, replaysGaps = false, trace, ...options } = JSON.parse(process.argv[2]);
const agent = createAgent({
  ...options,
  backend: dapr({ pubsubName: "agent-pubsub", stateStoreName: "state", port, host: "127.0.0.1" }),
  onGap: (gap) => replaysGaps && agent.replay(gap.replay),
  async onWake({ queryId, changes, idempotencyKey, attempt, traceparent, signal }) {
    if (traceparent) console.log(`traceparent ${traceparent}`);
    console.log(`wake ${encodeJson({ queryId, changes, idempotencyKey })}`);
    for (const { after } of changes.filter((change) => change.after?.blockMs)) {
      console.log(`attempt ${attempt}`);
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, after.blockMs);
      await setTimeout(500, undefined, { signal });
    }
    if (hangs && changes.some(({ after }) => after?.hang)) await new Promise(() => {});
    for (const { after } of trace ? changes : []) {
      const note = (step) => appendFileSync(trace, `${JSON.stringify({ ...after, step, pid: process.pid })}\n`);
      note("began");
      await setTimeout(after.workMs ?? 0, undefined, { signal });
      note("ended");
    }
  },
});
await agent.start();
for (const queryId of subscribe) await agent.subscribe(queryId);
process.on("SIGUSR2", () => void agent.status().then((status) => console.log(`status ${JSON.stringify(status)}`)));
process.on("SIGTERM", () => void agent.stop());
// Last, since a signal that comes before its listener ends the process.
console.log("ready");
