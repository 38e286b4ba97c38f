// One replica of an agent on a SQLite file. It notes each call in a file that the replicas share, and prints its admin URL.
// A ticket's wake reports the row's `usage`, and ends once the number in the file `hold` is past the row's ID.
// An order's wake waits for its shipment, or asks to refund it.
import { once } from "node:events";
import { appendFileSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { setTimeout } from "node:timers/promises";
import { createAgent } from "@drasi-agent-router/consumer";
import { embedded } from "@drasi-agent-router/runtime/backends";

const { path, routerUrl, trace, hold, spend } = JSON.parse(process.argv[2]);
const note = (step, fields) => appendFileSync(trace, `${JSON.stringify({ step, pid: process.pid, ...fields })}\n`);
const hourMs = 3_600_000;

async function onTicket({ changes: [{ after }], report }) {
  note("began", after);
  report(after.usage);
  do await setTimeout(20);
  while (Number(readFileSync(hold, "utf8")) <= after.id);
  note("ended", after);
}

async function onOrder({ changes: [change], wait, askApproval }) {
  const { id: orderId, refund } = change.after;
  const asked = refund
    ? await askApproval({ change, action: { refund, orderId }, timeoutMs: hourMs })
    : await wait({ queryId: "shipped", key: { id: orderId }, note: { orderId }, timeoutMs: hourMs });
  note("asked", { orderId, id: asked.id });
}

const agent = createAgent({
  routerId: "local/router",
  subscriber: { namespace: "local", app_id: "shop", agent_name: "Support" },
  backend: embedded({ path, routerUrl }),
  pacing: { concurrency: 8, batchSize: 1 },
  leaseMs: 4_000,
  spend,
  subscriptions: spend
    ? { tickets: { onWake: onTicket } }
    : { orders: { key: ["id"], onWake: onOrder }, shipped: { key: ["id"], wakes: false } },
  onResume: ({ id, outcome, note: given, action, by }) => note("resumed", { id, outcome, note: given, action, by }),
});
await agent.start();
const server = createServer(agent.adminHandler({ token: "secret" })).listen(0, "127.0.0.1");
await once(server, "listening");
console.log(`http://127.0.0.1:${server.address().port}`);
