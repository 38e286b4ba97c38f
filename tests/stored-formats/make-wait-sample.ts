// Writes a sample of a journal with current rows, a marker, a wait, an approval, a resume, a reservation and spend
// records. No test runs this, and a released sample is never remade:
//   node --conditions=drasi-source --import tsx tests/stored-formats/make-wait-sample.ts FILE.json
import { writeFileSync } from "node:fs";
import { never } from "../support/rig.ts";
import { tableRig } from "../support/table-rig.ts";
import { waitScene } from "./wait-scene.ts";

const timeoutMs = 86_400_000;

function onWake(wake) {
  const [change] = wake.changes;
  const { id } = change.after;
  if (id === 4) return never();
  wake.report({ cost: 0.25 });
  if (id === 1)
    return wake.wait({ queryId: "vans", key: { id }, where: "after.n > 0", timeoutMs, note: 9007199254740993n });
  return wake.askApproval({ change, action: { id }, timeoutMs });
}

const r = await tableRig();
await r.put([1, 2, 3, 4].map((id) => ({ id, depot: `depot ${id}` })));
const agent = await r.start({ ...waitScene, onWake, onResume() {} });
await r.clock.advance(1_000);
await agent.pause();
await agent.decide((await agent.approvals()).find(({ action }) => action.id === 2).id, {
  approved: true,
  by: "on-call",
});
await r.put({ id: 5, depot: "depot 1" });
await r.put({ id: 5, depot: "depot 1", n: 2 });
await r.clock.advance(1_000);

const documents = {};
for (const key of r.world.state.keys()) documents[key] = (await r.world.state.get(key)).value;
writeFileSync(process.argv[2], JSON.stringify({ savedAt: r.clock.now(), documents }, null, 2), { flag: "wx" });
