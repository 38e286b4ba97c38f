import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { brief, tableRig } from "../support/table-rig.ts";
import { waitScene } from "./wait-scene.ts";

test("stored waits, approvals, reservations and current rows open and finish", async () => {
  const { savedAt, documents } = JSON.parse(readFileSync(join(import.meta.dirname, "waits/memory.json"), "utf8"));
  const r = await tableRig();
  r.routerBackend.crash();
  for (const [key, text] of Object.entries(documents))
    await r.world.state.put(key, text, (await r.world.state.get(key))?.version);
  await r.clock.advance(savedAt - r.clock.now());
  await r.restartRouter();
  const agent = await r.start({
    ...waitScene,
    onWake: ({ report }) => report({ cost: 0 }),
    onResume: ({ report }) => report({ cost: 0 }),
  });
  expect(await agent.status()).toMatchObject({ waits: 1, approvals: 1, spend: { used: { cost: 1.25 } } });

  await agent.decide((await agent.approvals())[0].id, { approved: false });
  await r.emit({ queryId: "vans", added: [{ id: 1, n: 1 }], sequence: 9 });
  await agent.resume();
  await r.clock.advance(15_000);
  expect(await r.idle(agent)).toMatchObject({ waits: 0, approvals: 0, spend: { used: { cost: 1.25 } } });
  expect(brief(r.wakes).sort()).toEqual(["i4", "i5=2"]);
  expect(r.resumes.toSorted((a, b) => a.outcome.localeCompare(b.outcome))).toMatchObject([
    { outcome: "approved", action: { id: 2 }, by: "on-call" },
    { outcome: "matched", note: 9007199254740993n },
    { outcome: "rejected", action: { id: 3 } },
  ]);
});
