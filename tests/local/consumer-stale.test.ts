import { RetryAfter } from "@drasi-agent-router/consumer";
import { sleep } from "@drasi-agent-router/runtime";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { gate, range, untilAborted } from "../support/rig.ts";
import { idsIn, minute, rows } from "../support/scheduling.ts";
import { brief, changesIn, tableRig, whyOf } from "../support/table-rig.ts";

const skipping = { key: ["id"], operations: ["i"], stale: "skip" };

async function started(parcels, options = {}) {
  const r = await tableRig({ hasRows: false });
  const settings = { subscriptions: { parcels: { ...skipping, ...parcels } }, ...options };
  return { r, settings, agent: await r.start(settings) };
}

/** Runs the steps while the agent is paused, and gives what the handler then gets. */
async function afterPause(parcels, steps) {
  const { r, agent } = await started(parcels);
  await agent.pause();
  for (const step of steps) await (typeof step === "number" ? r.remove(step) : r.put(step));
  await r.clock.advance(1_000);
  await agent.resume();
  await r.idle(agent);
  return brief(r.wakes);
}

test("of 1,000 queued tickets, 900 are answered before their turn, and the handler gets 100", async () => {
  const { r, agent } = await started({}, { onWake: () => sleep(r.clock, minute) });
  await r.put(rows(1_000));
  await r.clock.advance(1_000);
  // Four wakes of 20 are running.
  await r.remove(range(900, 100));
  const { counts } = await r.idle(agent);
  expect(idsIn(r.wakes)).toEqual(range(100));
  expect(counts).toMatchObject({ handled: 100, filtered: 1_800, dead: 0 });
  expect(await whyOf(agent, 500)).toEqual(["stale", "followed"]);
});

test("the rule asks for every operation, and without stale it asks for no more than before", async () => {
  const { r } = await started({}, { subscriptions: { parcels: skipping, vans: { key: ["id"], operations: ["i"] } } });
  expect((await r.rules()).map(({ operations }) => operations.join(""))).toEqual(["iud", "i"]);
});

describe("a waiting change", () => {
  const [one, two, three] = range(3, 1).map((n) => ({ id: 1, n }));
  const all = { operations: ["i", "u", "d"] };
  test.each([
    ["carries its row's latest state", {}, [one, two, three], ["i1=3"]],
    ["is not followed by the updates that it has taken in", all, [one, two, three], ["i1=3"]],
    ["ends when its row leaves, and the delete still comes", all, [one, two, 1], ["d1"]],
    ["ends when its row leaves, and the row's return wakes", {}, [one, 1, two], ["i1=2"]],
    ["ends when where fails on the latest row", { where: "after.n < 2" }, [one, two], []],
    ["is judged by its own operation", { where: "op == 'i' && after.n < 9" }, [one, two], ["i1=2"]],
    [
      "leaves a later update to be judged by itself",
      { ...all, where: "op == 'u' || after.n == 1" },
      [one, two],
      ["u1=2"],
    ],
    ["takes in an update that changed hides", { ...all, changed: ["other"] }, [one, two], ["i1=2"]],
    ["with coalesce, ends when its row leaves", { coalesce: true }, [one, two, 1], []],
    ["with coalesce, carries the latest state", { coalesce: true }, [one, two], ["i1=2"]],
    ["with coalesce, ends when where fails", { coalesce: true, where: "after.n < 2" }, [one, two], []],
    ["with coalesce and every operation, cancels with its delete", { ...all, coalesce: true }, [one, 1], []],
    [
      "with coalesce, ends though its row has been in another group",
      { ...all, coalesce: true, groupBy: ["n"] },
      [one, two, 1],
      ["d1"],
    ],
    ["that is a delete never goes stale", { operations: ["d"], coalesce: true }, [one, 1, two], ["d1"]],
    ["is not superseded by what wakes nobody", { catchUp: "latest" }, [one, two], ["i1=2"]],
    [
      "does not take in a row that fails the schema",
      { schema: z.object({ id: z.number(), n: z.number().max(1) }) },
      [one, two],
      ["i1=1"],
    ],
    ["runs as it is without stale", { stale: "run" }, [one, two, 1], ["i1=1"]],
  ])("%s", async (_, options, steps, expected) => {
    expect(await afterPause(options, steps)).toEqual(expected);
  });
});

test("a delete that overtakes its insert still ends it", async () => {
  const { r, agent } = await started({});
  await r.emit({ deleted: rows(1), sequence: 8 });
  await r.clock.advance(50);
  await r.emit({ added: rows(1), sequence: 7 });
  await r.idle(agent);
  expect(r.wakes).toEqual([]);
});

test("a retry keeps its key and its rows, and loses those that have gone, even across a crash", async () => {
  const onWake = () => r.wakes.length === 1 && Promise.reject(new RetryAfter(minute));
  const { r, agent, settings } = await started({ where: "after.n < 5" }, { onWake });
  await r.put(range(3).map((id) => ({ id, n: 1 })));
  await r.clock.advance(1_000);
  await r.put([
    { id: 0, n: 2 },
    { id: 1, n: 9 },
  ]);
  const next = await r.crashAndStart(agent, settings);
  await r.remove(2);
  await r.idle(next);
  expect(r.wakes.map((wake) => brief([wake]))).toEqual([["i0=1", "i1=1", "i2=1"], ["i0=1"]]);
  expect(r.wakes[1].idempotencyKey).toBe(r.wakes[0].idempotencyKey);
});

test("a wake that is stored just as the agent is paused still carries the latest state", async () => {
  const { r, agent, settings } = await started({});
  const other = r.create(settings);
  const stop = r.world.intercept(async (call, proceed) => {
    if (call.value?.includes('"is":"running"')) await (stop(), other.pause());
    return proceed();
  });
  await r.put({ id: 1, n: 1 });
  await r.clock.advance(1_000);
  await r.put({ id: 1, n: 2 });
  await agent.resume();
  await r.idle(agent);
  expect(brief(r.wakes)).toEqual(["i1=2"]);
});

test("a row that leaves while its wake runs is not retried when that fails, and skip lets the wake run on", async () => {
  const held = gate();
  const { r, agent } = await started({}, { onWake: () => held.then(() => Promise.reject(new Error("no"))) });
  await r.put(rows(1));
  await r.clock.advance(1_000);
  await r.remove(0);
  await r.clock.advance(5_000);
  expect(r.wakes[0].signal.aborted).toBe(false);
  held.open();
  expect((await r.idle(agent)).counts).toMatchObject({ filtered: 2, dead: 0 });
  expect(r.wakes).toHaveLength(1);
});

test("abort ends a running wake once all its rows have gone, with no retry, error or dead letter", async () => {
  const errors = [];
  const options = { onWake: untilAborted, onError: (error) => errors.push(error) };
  const { r, agent } = await started({ stale: "abort", where: "after.id >= 0 && !has(after.done)" }, options);
  await r.put(rows(2));
  await r.clock.advance(1_000);
  await r.remove(0);
  await r.clock.advance(1_000);
  expect(r.wakes[0].signal.aborted).toBe(false);
  await r.put({ id: 1, done: true });
  expect(r.wakes[0].signal.aborted).toBe(true);
  expect(await r.idle(agent)).toMatchObject({ counts: { handled: 0, dead: 0 }, lanes: [{ state: "ready" }] });
  expect([r.wakes.length, errors]).toEqual([1, []]);
  for await (const { result } of agent.audit()) expect(result).toBe("aborted");
});

test("while the agent is paused, 24,000 rows that come and go leave the journal empty", async () => {
  const { r, agent } = await started({});
  await agent.pause();
  await r.put({ id: -1 });
  for (const from of [0, 12_000]) {
    await r.put(rows(12_000, from));
    await r.remove(range(12_000, from));
  }
  await r.clock.until(async () => (await agent.status()).counts.filtered === 48_000);
  await agent.resume();
  await r.idle(agent);
  expect(idsIn(r.wakes)).toEqual([-1]);
});

test("whatever the changes and the pace, the handler's copy ends equal to the table", async () => {
  const step = fc.record({
    id: fc.nat(3),
    n: fc.option(fc.nat(9), { freq: 3 }),
    waitMs: fc.constantFrom(0, 0, 150, 900),
  });
  const options = fc.record({ coalesce: fc.boolean(), groupBy: fc.constantFrom(undefined, ["n"]) });
  const property = fc.asyncProperty(fc.array(step, { maxLength: 30, size: "max" }), options, async (steps, parcels) => {
    const { r, agent } = await started(
      { ...parcels, operations: ["i", "u", "d"] },
      { onWake: () => sleep(r.clock, 700) },
    );
    for (const { id, n, waitMs } of steps) {
      if (n !== null) await r.put({ id, n });
      else if (r.tables.parcels.has(id)) await r.remove(id);
      await r.clock.advance(waitMs);
    }
    await r.idle(agent);
    const copy = new Map();
    for (const { before, after } of changesIn(r.wakes)) {
      if (after) copy.set(after.id, after);
      else copy.delete(before.id);
    }
    expect(copy).toEqual(r.tables.parcels);
  });
  await fc.assert(property, { seed: 1, numRuns: 25 });
});
