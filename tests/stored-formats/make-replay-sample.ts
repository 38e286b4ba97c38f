// Writes a sample of a journal with a replay that is half read, and one of its wakes running. No test runs this, and a
// released sample is never remade:
//   node --conditions=drasi-source --import tsx tests/stored-formats/make-replay-sample.ts FILE.json
import { writeFileSync } from "node:fs";
import { idRows, replayRig } from "../support/replay-rig.ts";
import { never } from "../support/rig.ts";

const r = await replayRig({
  past: [{ added: idRows(6) }],
  subscription: { key: ["id"] },
  journal: { itemsMax: 300 },
  pacing: { batchSize: 1, concurrency: 1 },
  decisions: false,
  onWake: never,
});
await r.replay({ where: "after.id != 4" });
await r.clock.advance(1_000);

const documents = {};
for (const key of r.world.state.keys()) documents[key] = (await r.world.state.get(key)).value;
const sample = { savedAt: r.clock.now(), runningKey: r.changes()[0].idempotencyKey, documents };
writeFileSync(process.argv[2], JSON.stringify(sample, null, 2), { flag: "wx" });
