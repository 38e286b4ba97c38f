import { sleep } from "@drasi-agent-router/runtime";
import { describe, expect, test } from "vitest";
import { range, subscribed } from "../support/rig.ts";
import { admitted, emitUpdates, hour, laneOf, logged, minute, rows } from "../support/scheduling.ts";

const key = ["id"];
/** Hours pass in these tests, and a long lease spares the clock most of its steps. */
const leaseMs = hour;
const touch = (r, n, id = 1) => r.emit({ updated: [{ before: { id, n }, after: { id, n: n + 1 } }] });

async function waitingUpdates(shape, options, agentOptions = {}) {
  const rig = await subscribed({ leaseMs, ...agentOptions }, { key, ...options });
  await rig.agent.pause();
  await emitUpdates(rig.r, shape);
  await admitted(rig.r, rig.agent, shape.keys * shape.rounds);
  await rig.agent.resume();
  return rig;
}

describe("keyCap", () => {
  test("lets 20,000 waiting changes of 20 keys through, in order", async () => {
    const { agent, wakes, clock } = await waitingUpdates({ keys: 20, rounds: 1_000 }, {});
    await clock.advance(3.1 * hour);
    expect((await agent.status()).counts).toMatchObject({ handled: 20_000, dead: 0 });
    const ofOneKey = wakes.flatMap(({ changes }) => changes.filter(({ after }) => after.id === 7));
    expect(ofOneKey.map(({ before }) => before.n)).toEqual(range(1_000));
  }, 180_000);

  test("lets through a burst that is still arriving, and what the broker held while the agent was down", async () => {
    const { r, agent, clock } = await subscribed({ leaseMs, pacing: { wakesMax: 10_000 } }, { key });
    for (const n of range(1_000)) await touch(r, n).then(() => clock.advance(2));
    await r.drained(agent, 1_000);
    await clock.until(agent.stop());
    for (const n of range(200)) await touch(r, n, 2).then(() => clock.advance(10));
    const next = await r.start({ leaseMs, journal: { itemsMax: 2 }, pacing: { wakesMax: 10_000 } });
    expect((await r.drained(next, 1_200, hour)).counts).toMatchObject({ handled: 1_200, dead: 0 });
  });

  test("stops a loop that writes twice for each change", async () => {
    const onWake = async ({ changes }) => {
      await sleep(rig.clock, 2_000);
      for (const { after } of [...changes, ...changes]) await touch(rig.r, after.n);
    };
    const rig = await subscribed({ leaseMs, onWake, pacing: { batchSize: 1 } }, { key });
    await touch(rig.r, 0);
    await rig.clock.advance(10 * minute);
    expect(await rig.agent.status()).toMatchObject({ waiting: 0, running: 0 });
    expect(rig.wakes.length).toBeLessThanOrEqual(60);
  });

  async function hotRow(options) {
    const rig = await subscribed({ leaseMs }, { key, ...options });
    for (const n of range(60)) await touch(rig.r, n).then(() => rig.clock.advance(2_000));
    return rig;
  }

  test("with coalesce makes a hot row wait, reports it, and gives its last state", async () => {
    const { r, agent, wakes, log } = await hotRow({ coalesce: true });
    expect(wakes).toHaveLength(30);
    expect(await laneOf(agent)).toMatchObject({ state: "ready", cappedKeys: 1 });
    expect(logged(log, "key_cap")).toMatchObject([{ level: "warn" }]);
    expect((await agent.explain({ queryId: "parcels", key: { id: 1 } })).detail).toContain("keyCap");
    await r.emit({ added: [{ id: 2 }] });
    await r.clock.advance(2_000);
    expect(wakes).toHaveLength(31);
    expect((await r.drained(agent, 61, hour)).counts.dead).toBe(0);
    expect(wakes.at(-1).changes).toMatchObject([{ before: { n: 30 }, after: { n: 60 } }]);
  });

  test.each([
    [{ coalesce: true, keyCap: { overCap: "dead-letter" } }, 30],
    [{ keyCap: { overCap: "wait" } }, 0],
    [{}, 30],
  ])("with %j makes %i dead letters of a hot row", async (options, dead) => {
    const { r, agent } = await hotRow(options);
    expect((await r.drained(agent, 60, hour)).counts).toMatchObject({ handled: 60 - dead, dead });
  });
});

describe("coalesce", () => {
  test("keeps a quiet time of five minutes behind 1,100 other rows", async () => {
    const { r, wakes, clock } = await subscribed({ leaseMs }, { key, coalesce: { quietMs: 300_000 } });
    await r.emit({ added: rows(1_101) });
    await clock.advance(299_999);
    expect(wakes).toEqual([]);
    await clock.advance(200);
    expect(wakes.flatMap(({ changes }) => changes)).toHaveLength(1_101);
  });

  test("makes 100 changes in 5 wakes of 10,000 waiting updates of 100 rows", async () => {
    const { r, agent, wakes } = await waitingUpdates({ keys: 100, rounds: 100 }, { coalesce: true });
    expect((await r.drained(agent, 10_000)).counts).toMatchObject({ handled: 100, merged: 9_900 });
    expect(wakes).toHaveLength(5);
    const gist = ({ before, after, mergedEventIds }) => [before.n, after.n, mergedEventIds.length];
    expect(wakes.flatMap(({ changes }) => changes.map(gist))).toEqual(Array(100).fill([0, 100, 99]));
  }, 120_000);

  test.each([
    [1, 1_001, 1_000],
    [1, 1_002, 1_000],
    [20, 200, 199],
    [20, 201, 199],
  ])("with %i rows of %i updates, a change names %i earlier ones", async (keys, rounds, named) => {
    const { r, agent, wakes } = await waitingUpdates({ keys, rounds }, { coalesce: true });
    expect((await r.drained(agent, keys * rounds)).counts).toMatchObject({
      handled: keys,
      merged: keys * (rounds - 1),
    });
    const [{ before, after, mergedEventIds }] = wakes[0].changes;
    expect([wakes.length, before.n, after.n, mergedEventIds.length]).toEqual([1, 0, rounds, named]);
    expect([mergedEventIds[0], mergedEventIds.at(-1)]).toEqual([1, rounds - 1].map((n) => `drasi:v1:parcels:${n}:u:0`));
  });
});

test("new options apply to all of a long backlog", async () => {
  const { r, agent } = await subscribed({ leaseMs, pacing: { wakesMax: 1 } });
  await r.emit({ added: rows(1_520) });
  await r.clock.advance(1_000);
  await agent.subscribe("parcels", { where: "after.id == 1519" });
  await r.clock.advance(1_000);
  expect(await agent.status()).toMatchObject({ waiting: 1, counts: { handled: 20, filtered: 1_499 } });
});

test("a change has one idempotencyKey through retries, splits and restarts, and a reused event ID has another", async () => {
  const effects = new Set();
  const onWake = ({ changes }) => {
    for (const { idempotencyKey, after } of changes) {
      if (after.id === 19) throw new Error("the last");
      effects.add(`${idempotencyKey} ${after.id}`);
    }
  };
  const { r, agent, clock } = await subscribed({ onWake });
  await r.emit({ added: rows(20), sequence: 1 });
  await clock.advance(3_000);
  agent.backend.crash();
  const next = await r.start({ onWake });
  await r.drained(next, 20);
  expect(effects.size).toBe(19);
  await r.emit({ added: rows(1), sequence: 1 });
  await r.drained(next, 21);
  expect(effects.size).toBe(20);
});
