import { GiveUp, RetryAfter } from "@drasi-agent-router/consumer";
import { sleep } from "@drasi-agent-router/runtime";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { delivery, never, range, rig, subscribed, untilAborted } from "../support/rig.ts";

const hour = 3_600_000;
const rows = (count) => range(count).map((id) => ({ id }));
const mostInAny = (periodMs, wakes) =>
  Math.max(...wakes.map(({ at }) => wakes.filter((each) => each.at >= at && each.at <= at + periodMs).length));
const sum = (counts) => Object.values(counts).reduce((a, b) => a + b);

describe("the budget", () => {
  test("10,000 rows never pass 20 wakes an hour, across crashes too, and every change is accounted for", async () => {
    const options = { pacing: { batchSize: 100, wakesMax: 20, wakesPeriodMs: hour }, leaseMs: 600_000 };
    const schema = z.object({ id: z.number().refine((id) => id % 1_000 !== 1) });
    const subscriptions = { parcels: { key: ["id"], coalesce: true, where: "after.id % 10 != 0", schema } };
    const r = await rig();
    let agent;
    const onWake = () => r.wakes.length % 13 === 0 && (agent.backend.crash(), never());
    agent = await r.start({ ...options, subscriptions, onWake });
    await r.emit({ added: range(10_000).map((n) => ({ id: n % 100 === 99 ? n - 1 : n })) });
    for (let crashes = 1; crashes <= 3; crashes++) {
      await r.clock.until(() => r.wakes.length >= crashes * 13, { withinMs: 2 * hour });
      agent = await r.start({ ...options, subscriptions, onWake: crashes < 3 ? onWake : undefined });
    }
    const { counts, admitted } = await r.drained(agent, 10_000, 10 * hour);
    expect(mostInAny(hour, r.wakes)).toBe(20);
    expect(sum(counts)).toBe(admitted);
    expect(counts).toMatchObject({ filtered: 1_000, dead: 10, dropped: 0, discarded: 0 });
    expect(counts.handled + counts.merged).toBe(8_990);
    expect(counts.merged).toBeGreaterThan(80);
    const seen = r.wakes.flatMap(({ changes }) =>
      changes.flatMap((each) => [each.eventId, ...(each.mergedEventIds ?? [])]),
    );
    expect(new Set(seen).size).toBe(8_990);
  }, 120_000);

  test("retries count, and replicas share it", async () => {
    const options = {
      pacing: { wakesMax: 3, wakesPeriodMs: 60_000 },
      retry: { attemptsMax: 8 },
      onWake: () => Promise.reject(new Error()),
    };
    const { r, agent, clock, wakes } = await subscribed(options);
    const other = await r.start(options);
    await r.emit({ added: rows(1) });
    await clock.until(() => wakes.length === 3);
    await clock.until(agent.stop());
    expect((await other.status()).wakesLeft).toBe(0);
    await r.drained(other, 1);
    expect([wakes.length, mostInAny(60_000, wakes)]).toEqual([8, 3]);
  });

  test("what is over it is dropped and counted only if the user says so", async () => {
    const { r, agent } = await subscribed({ pacing: { batchSize: 2, wakesMax: 2, overBudget: "drop" } });
    await r.emit({ added: rows(10) });
    expect((await r.drained(agent, 10, 5_000)).counts).toMatchObject({ handled: 4, dropped: 6 });
  });

  test("a provider that fails for an hour costs no attempts and no changes", async () => {
    let downUntil;
    const onWake = () => {
      if (clock.now() < downUntil) throw new RetryAfter(30_000);
    };
    const { r, agent, clock, wakes } = await subscribed({ onWake, retry: { attemptsMax: 1 } });
    downUntil = clock.now() + hour;
    await r.emit({ added: rows(50) });
    expect((await r.drained(agent, 50, 3 * hour)).counts).toMatchObject({ handled: 50, dead: 0 });
    expect(wakes.length).toBeGreaterThan(100);
    expect(wakes.filter(({ attempt }) => attempt !== 1)).toEqual([]);
  });
});

describe("a handler that changes its own row for ever", () => {
  async function loop(subscribeOptions) {
    const touch = (n) => r.emit({ updated: [{ before: { id: 1, n }, after: { id: 1, n: n + 1 } }] });
    const { r, ...rest } = await subscribed({ onWake: ({ changes }) => touch(changes[0].after.n) }, subscribeOptions);
    await touch(0);
    await r.clock.advance(2.5 * hour);
    return { r, ...rest };
  }

  test("is stopped and reported with only key set", async () => {
    const { r, agent, wakes, log } = await loop({ key: ["id"] });
    expect(wakes).toHaveLength(30);
    expect(await r.deadLetters(agent)).toMatchObject([{ reason: "key_cap" }]);
    expect(log.lines).toContainEqual(
      expect.objectContaining({ level: "error", fields: expect.objectContaining({ reason: "key_cap" }) }),
    );
  });

  test("never passes the default budget without a key", async () => {
    const { wakes } = await loop({});
    expect([wakes.length, mostInAny(hour, wakes)]).toEqual([900, 300]);
  });

  test("is not what a backlog of one key is taken for", async () => {
    const { r, agent } = await subscribed({ pacing: { batchSize: 1 } }, { key: ["id"], keyCap: { wakesMax: 2 } });
    for (const n of range(10)) await r.emit({ added: [{ id: 1, n }] });
    expect((await r.drained(agent, 10)).counts).toMatchObject({ handled: 10, dead: 0 });
  });
});

describe("batches", () => {
  test("fill up to their size, and the rest waits batchWaitMs", async () => {
    const { r, agent, clock, wakes } = await subscribed({ pacing: { batchSize: 4, batchWaitMs: 5_000 } });
    const startedAt = clock.now();
    await r.emit({ added: rows(9) });
    await r.drained(agent, 9);
    expect(wakes.map(({ changes, at }) => [changes.length, at - startedAt])).toEqual([
      [4, 0],
      [4, 0],
      [1, 5_000],
    ]);
  });

  test("stay under their byte cap, and hold one query each", async () => {
    const { r, agent, wakes } = await subscribed({ pacing: { batchBytesMax: 25_000 } });
    await agent.subscribe("vans");
    await agent.pause();
    for (const length of [10_000, 10_000, 10_000, 90_000]) await r.emit({ added: [{ pad: "x".repeat(length) }] });
    await r.clock.settle();
    await r.emit({ queryId: "vans", added: rows(1) });
    await r.clock.settle();
    await agent.resume();
    await r.drained(agent, 5);
    expect(wakes.map(({ queryId, changes }) => `${queryId}:${changes.length}`)).toEqual([
      "parcels:2",
      "parcels:1",
      "vans:1",
      "parcels:1",
    ]);
  });

  test("run no more than concurrency at once", async () => {
    const { r, clock, wakes } = await subscribed({ pacing: { batchSize: 1, concurrency: 3 }, onWake: never });
    await r.emit({ added: rows(9) });
    await clock.advance(60_000);
    expect(wakes).toHaveLength(3);
  });

  test.each([
    [() => new Error(), { reason: "handler_failed" }],
    [() => new GiveUp("No such depot."), { reason: "gave_up", detail: "No such depot." }],
  ])("lose only their bad change to the dead letters (%#)", async (fault, letter) => {
    const onWake = ({ changes }) => changes.some(({ after }) => after.id === 13) && Promise.reject(fault());
    const { r, agent, wakes, log } = await subscribed({ onWake });
    await r.emit({ added: rows(20) });
    expect((await r.drained(agent, 20)).counts).toMatchObject({ handled: 19, dead: 1 });
    expect(await r.deadLetters(agent)).toMatchObject([{ ...letter, eventId: "drasi:v1:parcels:1:i:13" }]);
    const members = new Map(wakes.map(({ idempotencyKey, changes }) => [idempotencyKey, changes]));
    for (const { idempotencyKey, changes } of wakes) expect(changes).toEqual(members.get(idempotencyKey));
    expect(wakes.length).toBeLessThan(20);
    expect(JSON.stringify(log.lines)).not.toContain("No such depot");
  });
});

test("a timeout aborts the signal and uses an attempt", async () => {
  const { r, agent, wakes } = await subscribed({ onWake: untilAborted, timeoutMs: 5_000, retry: { attemptsMax: 2 } });
  await r.emit({ added: rows(1) });
  await r.drained(agent, 1);
  expect(wakes.map(({ signal }) => signal.reason.name)).toEqual(["TimeoutError", "TimeoutError"]);
  expect(await r.deadLetters(agent)).toMatchObject([{ reason: "timeout" }]);
});

test("a pause lasts across a restart, and binds another replica", async () => {
  const { r, agent, clock, wakes } = await subscribed();
  const other = await r.start();
  await other.pause();
  await r.emit({ added: rows(1) });
  await clock.advance(5_000);
  for (const each of [agent, other]) each.backend.crash();
  const restarted = await r.start();
  await clock.advance(60_000);
  expect([wakes, await restarted.status()]).toMatchObject([[], { paused: true, waiting: 1 }]);
  await restarted.resume();
  expect((await r.drained(restarted, 1)).counts.handled).toBe(1);
});

test("a nearly full journal fails the health check until it drains", async () => {
  const { r, agent, incarnation } = await subscribed({ journal: { itemsMax: 10 } });
  const health = async () => (await agent.backend.request({ method: "GET", url: "/healthz" })).status;
  await agent.pause();
  for (const seq of range(8)) await r.deliver(agent, delivery({ incarnation, seq }));
  expect(await health()).toBe(200);
  await r.deliver(agent, delivery({ incarnation, seq: 8 }));
  expect(await health()).toBe(503);
  await agent.resume();
  await r.drained(agent, 9);
  expect(await health()).toBe(200);
});

test("each attempt leaves an audit record of event IDs and column names, with no values", async () => {
  const { r, agent } = await subscribed({ onWake: ({ attempt }) => attempt === 1 && Promise.reject(new Error()) });
  await r.emit({ added: [{ id: "SECRET", depot: "SECRET" }] });
  await r.drained(agent, 1);
  const records = [];
  for await (const record of agent.audit()) records.push(record);
  const record = { queryId: "parcels", eventIds: ["drasi:v1:parcels:1:i:0"], columns: ["depot", "id"] };
  expect(records).toMatchObject([
    { ...record, result: "failed" },
    { ...record, result: "finished" },
  ]);
  expect(JSON.stringify(records)).not.toContain("SECRET");
});

test.each(["before", "after"])("a crash %s any store write loses nothing and reruns no finished wake", async (when) => {
  for (let crashAt = 0, crashed = true; crashed; crashAt++) {
    const r = await rig();
    const finished = new Set();
    const onWake = async ({ changes, idempotencyKey }) => {
      if (finished.has(idempotencyKey)) reruns.push(idempotencyKey);
      await sleep(r.clock, 10);
      if (changes.some(({ after }) => after.id === 5)) throw new GiveUp("bad");
    };
    const reruns = [];
    const options = {
      onWake,
      pacing: { batchSize: 3 },
      subscriptions: { parcels: { key: ["id"], where: "after.id != 2" } },
    };
    const agent = await r.start(options);
    let [writes, stored] = [0, []];
    crashed = false;
    r.world.intercept(async (call, proceed) => {
      if (call.kind === "get" || call.kind === "publish") return proceed();
      const isHit = call.backend === agent.backend && writes++ === crashAt;
      if (!isHit || when === "after") {
        await proceed();
        // A wake is recorded as finished when the journal's stored list loses it.
        const now = call.key.endsWith(":journal")
          ? JSON.parse(call.value).content.state.wakes.map(({ key }) => key)
          : stored;
        for (const key of stored) if (!now.includes(key)) finished.add(key);
        stored = now;
      }
      if (isHit) crashed = (agent.backend.crash(), true);
    });
    await r.emit({ added: range(9).map((id) => ({ id, pad: "x".repeat(id === 7 ? 300_000 : 3_000) })) });
    await r.clock.advance(1_500);
    const survivor = crashed ? await r.start(options) : agent;
    await r.clock.advance(1);
    const isOver = async () => (await survivor.status()).counts.handled === 7;
    if (!crashed) writes = Number.NEGATIVE_INFINITY;
    await r.clock.until(isOver);
    expect((await r.drained(survivor, 9)).counts).toMatchObject({ handled: 7, filtered: 1, dead: 1 });
    expect(new Set(r.wakes.flatMap(({ changes }) => changes.map(({ after }) => after.id)))).toEqual(
      new Set([0, 1, 3, 4, 5, 6, 7, 8]),
    );
    expect((await r.deadLetters(survivor)).at(-1)).toMatchObject({ eventId: "drasi:v1:parcels:1:i:5" });
    expect(reruns).toEqual([]);
    if (!crashed) expect([crashAt > 20, finished.size > 3]).toEqual([true, true]);
  }
});
