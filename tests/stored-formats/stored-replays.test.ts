import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { queries, rig } from "../support/rig.ts";

test("a stored replay opens and goes on, under the same keys", async () => {
  const sample = JSON.parse(readFileSync(join(import.meta.dirname, "replays/memory.json"), "utf8"));
  const r = await rig();
  r.routerBackend.crash();
  for (const [key, text] of Object.entries(sample.documents))
    await r.world.state.put(key, text, (await r.world.state.get(key))?.version);
  await r.clock.advance(sample.savedAt - r.clock.now());
  await r.startRouter({ queries: { ...queries, parcels: { ...queries.parcels, history: "7d" } } });
  const agent = await r.start({ subscriptions: { parcels: { key: ["id"] } } });
  await r.drained(agent, 5);
  const changes = r.wakes.flatMap((wake) => wake.changes);
  expect(changes.map(({ after }) => after.id).sort((a, b) => a - b)).toEqual([0, 1, 2, 3, 5]);
  expect(changes[0]).toMatchObject({ isReplay: true, idempotencyKey: sample.runningKey });
  expect(await agent.replays()).toMatchObject([{ state: "done", handled: 5 }]);
});
