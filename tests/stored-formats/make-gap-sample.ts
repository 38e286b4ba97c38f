// Writes a sample of version 2 of the fingerprints and of the outbox: a ledger with a gap and an open hole, and held
// deliveries with their headings. No test runs this, and a released sample is never remade:
//   node --conditions=drasi-source --import tsx tests/stored-formats/make-gap-sample.ts FILE.json
import { writeFileSync } from "node:fs";
import { createAgent } from "@drasi-agent-router/consumer";
import { createRouter } from "@drasi-agent-router/router";
import { silentLogger as log } from "@drasi-agent-router/runtime";
import { manualClock, memoryWorld } from "@drasi-agent-router/runtime/testing";
import { notes, packedEvent, queries, routerId, subscriber } from "./scene.ts";

const clock = manualClock();
const world = memoryWorld({ clock });
const router = createRouter({ routerId, backend: world.backend(), queries, log });
await clock.until(router.start());
const backend = world.backend({ router: (call) => router.callTool(call.tool, call.arguments) });
const agent = createAgent({ routerId, subscriber, backend, log, onWake() {}, decisions: false });
await clock.until(agent.start());
await clock.until(agent.subscribe("parcels"));

// The broker loses the second and the fourth, and refuses the sixth.
world.intercept(async (call, proceed) => {
  const sequence = call.kind === "publish" ? JSON.parse(call.value).data.event.seq : 0;
  if (sequence === 6) throw new Error("refused");
  return sequence === 2 || sequence === 4 ? undefined : proceed();
});
for (let id = 1; id <= 6; id++) {
  await world.publisher.publish("parcels-results", packedEvent(id, [{ id, note: notes.short }]), { timeoutMs: 1_000 });
  await clock.advance(id === 3 ? 180_000 : 1_000);
}

const documents = {};
for (const key of world.state.keys()) documents[key] = (await world.state.get(key)).value;
writeFileSync(process.argv[2], JSON.stringify({ savedAt: clock.now(), documents }, null, 2), { flag: "wx" });
