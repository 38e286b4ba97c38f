// An agent on a SQLite file. It notes each call in a file that outlives it, and prints its admin URL. A replayed wake
// does not end while its first row's ID is the number in the file `hold`, or higher.
import { once } from "node:events";
import { appendFileSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { setTimeout } from "node:timers/promises";
import { createAgent } from "@drasi-agent-router/consumer";
import { embedded } from "@drasi-agent-router/runtime/backends";

const { path, routerUrl, trace, hold } = JSON.parse(process.argv[2]);

const agent = createAgent({
  routerId: "local/router",
  subscriber: { namespace: "local", app_id: "shop", agent_name: "Support" },
  backend: embedded({ path, routerUrl }),
  // The default budget would spread 50,000 changes over 17 hours.
  pacing: { wakesMax: 10_000 },
  subscriptions: { tickets: { key: ["id"] } },
  async onWake({ changes }) {
    const [{ isReplay = false }] = changes;
    const keys = changes.map(({ after, idempotencyKey }) => [after.id, idempotencyKey]);
    appendFileSync(trace, `${JSON.stringify({ pid: process.pid, isReplay, keys })}\n`);
    while (isReplay && keys[0][0] >= Number(readFileSync(hold, "utf8"))) await setTimeout(20);
  },
});
await agent.start();
const server = createServer(agent.adminHandler({ token: "secret" })).listen(0, "127.0.0.1");
await once(server, "listening");
console.log(`http://127.0.0.1:${server.address().port}`);
