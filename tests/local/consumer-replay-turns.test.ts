import { describe, expect, test } from "vitest";
import { idRows, replayRig, unlimited } from "../support/replay-rig.ts";
import { gate, range } from "../support/rig.ts";

const past = [{ added: idRows(10) }];
const singly = { ...unlimited, batchSize: 1 };
const keyed = { key: ["id"] };
const isReplayed = ({ changes }) => changes[0].isReplay;

/** Each call runs until it is released, by its place in the order of calls. */
async function held(options) {
  const gates = [];
  const r = await replayRig({ past, ...options, onWake: () => gates[gates.push(gate()) - 1] });
  const release = async (call, afterMs = 1_000) => {
    gates[call].open();
    await r.clock.advance(afterMs);
  };
  const started = await r.replay();
  await r.clock.advance(1_000);
  return { ...r, started, release };
}

describe("a live change", () => {
  test("takes the next free place, in the same subscription or in one of lower priority", async () => {
    const subscriptions = { parcels: { priority: 9 }, vans: {} };
    const { emit, release, trace } = await held({ subscriptions, pacing: { ...singly, concurrency: 2 } });
    await emit({ added: [{ id: 100 }] }, { queryId: "vans", added: [{ id: 200 }] });
    for (const call of [0, 1, 2]) await release(call);
    expect(trace()).toEqual(["r0", "r1", "100", "200", "r2"]);
  });

  test("has a place kept for it while it waits for its batch", async () => {
    const pacing = { ...unlimited, batchSize: 2, concurrency: 1 };
    const { r, release, trace, clock } = await held({ subscription: keyed, pacing });
    await r.emit({ added: [{ id: 100 }] });
    await clock.advance(50);
    await release(0);
    expect(trace()).toEqual(["r0,r1", "100"]);
  });

  test("never runs beside a replayed change of its row, and goes before that row's others", async () => {
    const ofOneRow = range(3).map((v) => ({ updated: [{ before: { id: 1, v }, after: { id: 1, v: v + 1 } }] }));
    const { emit, release, trace } = await held({ past: ofOneRow, subscription: keyed, pacing: singly });
    await emit({ added: [{ id: 1 }, { id: 2 }] });
    expect(trace()).toEqual(["r1", "2"]);
    await release(0);
    expect(trace()).toEqual(["r1", "2", "1"]);
    await release(2);
    expect(trace()).toEqual(["r1", "2", "1", "r1"]);
  });

  test("is not held up by a replay that keeps failing, even on its own row", async () => {
    const onWake = (wake) => (isReplayed(wake) ? Promise.reject(new Error("an old row")) : undefined);
    const { agent, replay, emit, trace, clock } = await replayRig({
      past,
      subscription: keyed,
      pacing: singly,
      onWake,
    });
    await replay();
    await clock.advance(120_000);
    expect(await agent.replays()).toMatchObject([{ waitingFor: "outage", deadLetters: 0 }]);
    expect((await agent.status()).lanes).toMatchObject([{ state: "ready" }]);
    await emit({ added: [{ id: 0 }] });
    expect(trace()).toContain("0");
  });

  test.each([
    ["wakes", { pacing: { wakesMax: 8, batchSize: 1, overBudget: "drop" } }],
    ["the agent's spend", { spend: { tokensMax: 80, reserve: { tokens: 10 } } }],
    ["the subscription's spend", { subscription: { spend: { costMax: 8, reserve: { cost: 1 } } } }],
    ["a group's wakes", { subscription: { groupBy: ["g"], perGroup: { wakesMax: 8 } } }],
  ])("finds half of the budget left: %s", async (_, options) => {
    const inGroup = (count, from) => ({ added: idRows(count, from).map((row) => ({ ...row, g: 1 })) });
    const { agent, replay, emit, trace, clock } = await replayRig({ past: [inGroup(6)], pacing: singly, ...options });
    await replay();
    await clock.advance(5_000);
    await emit(inGroup(5, 100));
    expect(trace()).toEqual(["r0", "r1", "r2", "r3", "100", "101", "102", "103"]);
    expect(await agent.replays()).toMatchObject([{ state: "running", waiting: 2 }]);
  });

  test("is neither merged with a replayed one, nor ended or aborted by it", async () => {
    const gone = [{ added: idRows(2) }, { deleted: idRows(2) }];
    const running = gate();
    const { agent, replay, emit, trace, clock, wakes } = await replayRig({
      past: gone,
      subscription: { ...keyed, coalesce: true, stale: "abort" },
      pacing: { ...singly, concurrency: 1 },
      onWake: () => running,
    });
    const until = clock.now() - 1;
    await emit({ added: idRows(2) }, {});
    await replay({ until });
    await clock.advance(5_000);
    expect(wakes[0].signal.aborted).toBe(false);
    running.open();
    await clock.advance(5_000);
    expect(trace()).toEqual(["0", "1", "r0", "r1", "r0", "r1"]);
    expect((await agent.status()).counts).toMatchObject({ handled: 6, merged: 0, filtered: 0 });
  });
});

test("a replay goes on as the budget grows again", async () => {
  const pacing = { wakesMax: 10, wakesPeriodMs: 60_000, batchSize: 1 };
  const { agent, replay, ended, wakes, clock } = await replayRig({ past, pacing, subscription: keyed });
  const started = await replay();
  await clock.advance(5_000);
  expect(await agent.replays()).toMatchObject([{ waitingFor: "budget", handled: 5 }]);
  expect(await agent.explain({ queryId: "parcels", key: { id: 9 } })).toMatchObject({
    reason: "waiting_for_budget",
    detail: expect.stringContaining("A replay leaves half"),
  });
  await ended(started);
  expect(wakes[5].at - wakes[0].at).toBeGreaterThan(60_000);
});

test("a replay ends no wait and no approval", async () => {
  const resumes = [];
  const { agent, replay, emit, ended } = await replayRig({
    past: [{ added: [{ id: 1, v: "old" }, { id: 2 }] }],
    subscription: keyed,
    async onWake({ changes: [change], wait, askApproval }) {
      if (change.isReplay) return;
      await wait({ queryId: "parcels", key: { id: 2 }, timeoutMs: 3_600_000 });
      await askApproval({ change, action: "refund", timeoutMs: 3_600_000 });
    },
    onResume: (resume) => resumes.push(resume),
  });
  await emit({ added: [{ id: 1, v: "new" }] });
  expect(await ended(await replay())).toMatchObject({ handled: 3 });
  expect([resumes, await agent.status()]).toMatchObject([[], { waits: 1, approvals: 1 }]);
});

describe("cancelling", () => {
  test("lets a running wake finish, and drops the rest, from any replica", async () => {
    const options = { subscription: keyed, pacing: { ...singly, concurrency: 1 }, journal: { itemsMax: 500 } };
    const { agent, started, start, release, ended, trace, wakes, clock } = await held(options);
    expect(await (await start()).cancelReplay(started.id)).toMatchObject({ state: "cancelled" });
    await clock.advance(1_000);
    expect([wakes[0].signal.aborted, (await agent.status()).waiting]).toEqual([false, 1]);
    await release(0);
    expect(await ended(started)).toMatchObject({ state: "cancelled", count: 5, handled: 1 });
    expect([trace(), (await agent.status()).counts.discarded]).toEqual([["r0"], 4]);
    const explained = await Promise.all([0, 1].map((id) => agent.explain({ queryId: "parcels", key: { id } })));
    expect(explained.map(({ changes }) => changes)).toMatchObject([
      [{ reason: "done", isReplay: true }],
      [{ reason: "replay_cancelled", isReplay: true }],
    ]);
    await expect(agent.cancelReplay("replay-0")).rejects.toMatchObject({ code: "not_found" });
  });

  test("drops a wake that waits for a retry, and leaves another replay alone", async () => {
    let isDown = true;
    const onWake = () => (isDown ? Promise.reject(new Error("down")) : undefined);
    const { agent, replay, ended, clock } = await replayRig({ past, subscription: keyed, onWake });
    const [first, second] = [await replay(), await replay()];
    await clock.advance(500);
    await agent.cancelReplay(first.id);
    isDown = false;
    expect([await ended(first), await ended(second)]).toMatchObject([{ handled: 0 }, { state: "done", handled: 10 }]);
    expect(await agent.cancelReplay(second.id)).toMatchObject({ state: "done" });
  });

  test("empties the journal of an agent that is paused, or that lacks the subscription's code", async () => {
    const { r, agent, replay, ended, clock } = await replayRig({ past, subscriptions: {} });
    await clock.until(agent.subscribe("parcels", { onWake() {} }));
    await agent.pause();
    const [first, second] = [await replay(), await replay()];
    await clock.advance(1_000);
    await agent.cancelReplay(first.id);
    expect(await ended(first)).toMatchObject({ count: 10, handled: 0 });
    await clock.until(agent.stop());
    const restarted = await r.start();
    await restarted.resume();
    await clock.advance(1_000);
    expect((await restarted.replays())[1]).toMatchObject({ waitingFor: "suspended", waiting: 10 });
    await restarted.cancelReplay(second.id);
    expect(await ended(second, restarted)).toMatchObject({ count: 10, handled: 0 });
  });
});
