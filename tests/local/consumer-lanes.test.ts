import { RetryAfter } from "@drasi-agent-router/consumer";
import { sleep } from "@drasi-agent-router/runtime";
import { describe, expect, test } from "vitest";
import { gate, queries, range, rig, subscribed } from "../support/rig.ts";
import { admitted, emitUpdates, hour, laneOf, logged, minute, rows } from "../support/scheduling.ts";

const both = { parcels: {}, vans: {} };

describe("another query's change takes the next free place", () => {
  test.each([
    ["floods with 20,000 rows", 20_000, ({ clock }) => sleep(clock, 1_000)],
    ["always throws", 3_000, () => Promise.reject(new Error("no"))],
    ["has 100 postponed wakes", 3_000, () => Promise.reject(new RetryAfter(4 * hour))],
  ])(
    "while one %s",
    async (_, count, handle) => {
      const r = await rig();
      const agent = await r.start({ subscriptions: both, onWake: ({ queryId }) => queryId === "parcels" && handle(r) });
      await r.emit({ added: rows(count) });
      await admitted(r, agent, count);
      // The first finds every place taken, and the second comes when the flood has had all the budget that it may.
      for (const [index, afterMs] of [10_500, 5 * minute].entries()) {
        await r.clock.advance(afterMs);
        await r.emit({ queryId: "vans", added: rows(1) });
        await r.clock.advance(1_100);
        expect(r.wakes.filter(({ queryId }) => queryId === "vans")).toHaveLength(index + 1);
      }
    },
    120_000,
  );

  test("and so does another key's, while one key is stuck with 1,100 changes", async () => {
    const onWake = ({ changes }) => changes[0].after.id === 0 && Promise.reject(new RetryAfter(hour));
    const { r, agent, wakes, clock } = await subscribed({ onWake }, { key: ["id"] });
    await emitUpdates(r, { keys: 1, rounds: 1_100 });
    await admitted(r, agent, 1_100);
    await clock.advance(1_000);
    await r.emit({ added: [{ id: 1 }] });
    await clock.advance(300);
    expect(wakes.map(({ changes }) => changes[0].after.id)).toEqual([0, 1]);
  });
});

test.each([
  [{}, "pvpvpv"],
  [{ priority: 1 }, "vvvppp"],
  [{ priority: -1 }, "pppvvv"],
])("with %o on the second query, lanes go in the order %s", async (vans, order) => {
  const r = await rig();
  const agent = await r.start({ subscriptions: { parcels: {}, vans }, pacing: { concurrency: 1, batchSize: 1 } });
  await agent.pause();
  for (const queryId of ["parcels", "vans"]) await r.emit({ queryId, added: rows(3) }).then(() => r.clock.settle());
  await agent.resume();
  await r.drained(agent, 6);
  expect(r.wakes.map(({ queryId }) => queryId[0]).join("")).toBe(order);
});

test.each([
  [both, "wait", 270],
  [both, "drop", 300],
  [{ parcels: {} }, "wait", 300],
])("with subscriptions %o and overBudget %s, a flood gets %i wakes", async (subscriptions, overBudget, count) => {
  const r = await rig();
  const agent = await r.start({ subscriptions, pacing: { batchSize: 1, overBudget } });
  await r.emit({ added: rows(400) });
  await r.clock.advance(minute);
  expect(r.wakes).toHaveLength(count);
  expect(await laneOf(agent)).toMatchObject({ state: "over_budget", until: r.wakes[0].at + hour + 1 });
});

describe("a suspended lane keeps its changes", () => {
  test.each([
    ["a fixed", { subscriptions: { parcels: {} } }],
    ["another", {}],
  ])("while the query of %s subscription is missing, and runs them when it is back", async (_, options) => {
    const r = await rig();
    const first = await r.start({ ...options, onWake: () => Promise.reject(new RetryAfter(minute)) });
    if (!options.subscriptions) await first.subscribe("parcels");
    await r.emit({ added: rows(1) });
    await r.clock.advance(1_000);
    await first.pause();
    await r.emit({ added: rows(1_500, 1) });
    await admitted(r, first, 1_501);
    await r.clock.until(first.stop());
    await r.startRouter({ queries: { vans: queries.vans } });
    const agent = await r.start(options);
    await agent.resume();
    await r.clock.advance(5 * minute);
    expect(await agent.status()).toMatchObject({
      waiting: 1_501,
      lanes: [{ state: "suspended", cause: "query_missing" }],
    });
    expect((await agent.explain({ queryId: "parcels", key: { id: 7 } })).reason).toBe("suspended");
    expect(logged(r.log, "query_missing")).toHaveLength(1);
    await r.startRouter();
    expect((await r.drained(agent, 1_501)).counts).toMatchObject({ handled: 1_501, discarded: 0 });
  });

  test("while the holder's code does not declare a fixed subscription that a rollout has added", async () => {
    const r = await rig();
    const [busy, handledBy] = [gate(), []];
    const onWake = (version) => (wake) => (wake.queryId === "vans" ? handledBy.push(version) : busy);
    const old = await r.start({ subscriptions: { parcels: {} }, onWake: onWake("old") });
    await r.emit({ added: rows(1) });
    await r.clock.advance(1_000);
    const next = await r.start({ subscriptions: both, onWake: onWake("new") });
    await r.emit({ queryId: "vans", added: rows(1) });
    await r.clock.advance(minute);
    expect(handledBy).toEqual([]);
    expect(await laneOf(old, "vans")).toMatchObject({ state: "suspended", cause: "code_missing" });
    busy.open();
    await r.clock.until(old.stop());
    await r.drained(next, 2);
    expect(handledBy).toEqual(["new"]);
  });
});

test("a stuck lane among a flowing one adds little to the document that every admission rewrites", async () => {
  const r = await rig();
  const onWake = ({ queryId }) => queryId === "vans" && isStuck && Promise.reject(new RetryAfter(hour));
  let isStuck = true;
  const subscriptions = { parcels: {}, vans: { key: ["id"] } };
  const agent = await r.start({ subscriptions, onWake, pacing: { wakesMax: 100_000 }, leaseMs: hour });
  const pad = "x".repeat(17_000);
  for (const n of range(2_000)) {
    await r.emit({ queryId: "vans", added: [{ id: 1, n }] });
    await r.emit({ added: [{ n, pad }] });
    await r.clock.advance(10);
  }
  await r.clock.advance(5_000);
  const { value } = await r.world.state.get(`drasi-agent:${agent.inbox}:journal`);
  expect(value.length).toBeLessThan(16_000);
  expect((await agent.status()).waiting).toBe(2_000);
  isStuck = false;
  const before = r.wakes.length;
  await r.drained(agent, 4_000, 2 * hour);
  expect(r.wakes.slice(before).flatMap(({ changes }) => changes.map(({ after }) => after.n))).toEqual(range(2_000));
}, 180_000);
