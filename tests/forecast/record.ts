// Records the two files beside it, in about a minute and a half: a router and five agents on one SQLite file and the
// real clock, with handlers that take a second. Run it with `node --conditions=drasi-source --import tsx`.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { createAgent } from "@drasi-agent-router/consumer";
import { createRouter } from "@drasi-agent-router/router";
import { embedded } from "@drasi-agent-router/runtime/backends";
import { diceOf } from "../simulation/dice.ts";
import { spawnSource } from "../support/child.ts";
import { freePort, Scope } from "../support/scope.ts";

const key = ["id"];
const agents = {
  Defaults: {},
  Keyed: { subscription: { key }, pacing: { concurrency: 2, batchSize: 5 } },
  Merging: { subscription: { key, coalesce: { quietMs: 1_500 }, where: "after.level > 0" } },
  Grouped: { subscription: { key, stale: "skip", groupBy: ["customer"], perGroup: { concurrency: 1 } } },
  Budgeted: { subscription: { key, coalesce: true }, pacing: { wakesMax: 10, wakesPeriodMs: 15_000 } },
};
const durationMs = 1_000;

const scope = new Scope();
const [path, port, routerId] = [join(scope.directory(), "drasi.db"), await freePort(), "local/router"];
const url = `http://127.0.0.1:${port}`;
const queries = { q: { title: "Q", description: "Q.", key, history: "1d" } };
const router = createRouter({ routerId, queries, backend: embedded({ path, port }) });
await router.start();
scope.defer(() => router.stop());

const running = await Promise.all(
  Object.entries(agents).map(async ([agent_name, settings]) => {
    const recorded = { settings, durationMs, wakes: 0 };
    const agent = createAgent({
      routerId,
      subscriber: { namespace: "local", app_id: "recording", agent_name },
      backend: embedded({ path, routerUrl: url }),
      subscriptions: { q: settings.subscription ?? {} },
      pacing: settings.pacing,
      onWake: () => (recorded.wakes++, setTimeout(durationMs)),
    });
    await agent.start();
    scope.defer(() => agent.stop());
    return { agent_name, agent, recorded };
  }),
);

const [{ below, chance, pick }, rows] = [diceOf("recording"), new Map()];
for (let [sequence, endAt] = [1, Date.now() + 75_000]; Date.now() < endAt; sequence++) {
  const ids = new Set(Array.from({ length: chance(0.1) ? 12 : 1 }, () => below(40)));
  const results = Array.from(ids, (id) => {
    const [before, after] = [rows.get(id), { id, customer: id % 4, level: below(4) }];
    rows.set(id, after);
    return before ? { type: "UPDATE", before, after, data: after } : { type: "ADD", data: after };
  });
  await router.route({ query_id: "q", sequence, timestamp: new Date().toISOString(), results });
  await setTimeout(below(pick([50, 50, 300, 300, 1_000, 2_500])));
}
do await setTimeout(2_000);
while ((await Promise.all(running.map(({ agent }) => agent.status()))).some(({ waiting }) => waiting > 0));

const exporting = spawnSource(scope, "apps/cli/src/main.ts", {
  args: ["history", "export", "--query", "q", "--url", url],
});
if ((await exporting.exited).code !== 0) throw new Error(exporting.output);
const wakes = Object.fromEntries(running.map(({ agent_name, recorded }) => [agent_name, recorded]));
writeFileSync(new URL("recorded-history.jsonl", import.meta.url), exporting.stdout);
writeFileSync(new URL("recorded-wakes.json", import.meta.url), `${JSON.stringify(wakes, null, 2)}\n`);
await scope.close();
