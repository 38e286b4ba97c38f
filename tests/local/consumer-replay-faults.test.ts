import { sleep } from "@drasi-agent-router/runtime";
import { seededRandom } from "@drasi-agent-router/runtime/testing";
import fc from "fast-check";
import { expect, test } from "vitest";
import { fuzzing } from "../support/fuzz.ts";
import { replayRig, unlimited } from "../support/replay-rig.ts";
import { range } from "../support/rig.ts";

const subscriptions = [
  {},
  { key: ["id"] },
  { key: ["id"], groupBy: ["depot"], perGroup: { concurrency: 1 } },
  { key: ["id"], stale: "abort", coalesce: { quietMs: 300 } },
];

/** Live changes, replays, cancels and crashes, with a handler and a store that sometimes fail. */
async function play(seed, subscription) {
  const random = seededRandom(seed);
  const below = (count) => Math.floor(random() * count);
  let [version, isTroubled] = [0, true];
  const event = () => ({
    updated: range(1 + below(3), below(3)).map((id) => ({
      before: { id },
      after: { id, depot: id % 2, version: ++version },
    })),
  });
  const [running, overlaps, handled] = [new Set(), [], []];
  async function onWake(wake) {
    const call = wake.changes.map(({ after }) => after.id);
    if ([...running].flat().some((id) => call.includes(id))) overlaps.push(call);
    running.add(call);
    await sleep(r.clock, below(400));
    // A crash has taken it out.
    if (!running.delete(call)) return;
    if (isTroubled && random() < 0.15) throw new Error("down");
    handled.push(...wake.changes);
  }
  const r = await replayRig({
    past: range(8).map(event),
    subscription: { ...subscription, ...(subscription.key && { keyCap: unlimited }) },
    pacing: { ...unlimited, batchSize: 1 + below(3), concurrency: 1 + below(4) },
    retry: { attemptsMax: 50, maxMs: 1_000, outageMsMax: 600_000 },
    journal: { itemsMax: 600 },
    leaseMs: 2_000,
    onWake,
  });
  const pastCount = version;
  const until = r.clock.now() - 1;
  let { agent } = r;
  const heal = r.world.intercept(async (call, go) => {
    const fate = call.kind === "put" && call.key.endsWith(":journal") ? random() : 1;
    if (fate < 0.02) throw new Error("refused");
    const answer = await go();
    if (fate < 0.04) throw new Error("lost");
    return answer;
  });
  const tried = (work) => r.clock.until(work).catch((error) => expect(error.code).toBe("unavailable"));
  for (const _ of range(25)) {
    const choice = random();
    if (choice < 0.55) await r.r.emit(event());
    else if (choice < 0.8) await tried(agent.replay({ queryId: "parcels", until }));
    else if (choice < 0.9) {
      const { id } = (await agent.replays()).at(-1) ?? {};
      if (id) await tried(agent.cancelReplay(id));
    } else {
      agent.backend.crash();
      running.clear();
      agent = await r.start();
    }
    await r.clock.advance(below(600));
  }
  heal();
  isTroubled = false;
  await r.clock.until(async () => (await agent.replays()).every(({ state }) => state !== "running"));
  const status = await r.drained(agent, 0);
  return { overlaps, handled, status, replays: await agent.replays(), pastCount, liveCount: version - pastCount };
}

test("among crashes and failures, replays finish, lose no live change, and never share a row with another call", async () => {
  const property = fc.asyncProperty(fc.nat(), fc.constantFrom(...subscriptions), async (seed, subscription) => {
    const { overlaps, handled, status, replays, pastCount, liveCount } = await play(seed, subscription);
    if (subscription.key) expect(overlaps).toEqual([]);
    const versionsOf = (changes) => [...new Set(changes.map(({ after }) => after.version))];
    const live = handled.filter(({ isReplay }) => !isReplay);
    if (subscription.coalesce) expect(versionsOf(live)).toContain(pastCount + liveCount);
    else expect(versionsOf(live)).toHaveLength(liveCount);
    for (const replay of replays) {
      const whole = { state: "done", count: pastCount, handled: pastCount };
      expect(replay).toMatchObject({ waiting: 0, isTruncated: false, ...(replay.state !== "cancelled" && whole) });
    }
    // Each replay that is done has given each change a key of its own.
    const doneCount = replays.filter(({ state }) => state === "done").length;
    for (const version of range(pastCount, 1)) {
      const keys = new Set(handled.filter(({ after }) => after.version === version).map((each) => each.idempotencyKey));
      expect(keys.size).toBeGreaterThanOrEqual(doneCount);
      if (replays.length < 10) expect(keys.size).toBeLessThanOrEqual(replays.length);
    }
    expect(status.deadLetters.count).toBe(0);
  });
  await fc.assert(property, { ...fuzzing(8), endOnFailure: true });
});
