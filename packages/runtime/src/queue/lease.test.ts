import { describe, expect, test } from "vitest";
import { queueRig, roomy, terms } from "../../../../tests/support/queue-rig.ts";
import { sleep } from "../ports/clock.ts";
import { Lease } from "./lease.ts";

const hourMs = 3_600_000;

describe("beside peers that are nearer the store and append without a pause", () => {
  function setUp() {
    const rig = queueRig();
    const latencies = new Map();
    rig.world.intercept(async (call, proceed) => {
      await sleep(rig.clock, latencies.get(call.backend) / 2);
      return proceed().finally(() => sleep(rig.clock, latencies.get(call.backend) / 2));
    });
    const openAt = (latencyMs) => {
      const backend = rig.world.backend();
      latencies.set(backend, latencyMs);
      return rig.open(backend);
    };
    const flood = (queue) => {
      const seen = { appends: 0, longestMs: 0 };
      void (async () => {
        for (; ; seen.appends++) {
          const startMs = rig.clock.monotonic();
          await queue.append(["x".repeat(1_000)], roomy).catch(() => {});
          seen.longestMs = Math.max(seen.longestMs, rig.clock.monotonic() - startMs);
        }
      })();
      return seen;
    };
    return { clock: rig.clock, openAt, flood };
  }

  test.each([
    { peers: 1, latencyMs: 20, durationMs: 10_000, commitsMin: 60 },
    { peers: 2, latencyMs: 20, durationMs: 10_000, commitsMin: 60 },
    { peers: 1, latencyMs: 20, durationMs: 1_000, commitsMin: 60 },
    { peers: 1, latencyMs: 80, durationMs: 5_000, commitsMin: 15 },
    { peers: 1, latencyMs: 300, durationMs: 10_000, commitsMin: 4 },
  ])("a holder keeps its lease, and commits (%o)", async ({ peers, latencyMs, durationMs, commitsMin }) => {
    const { clock, openAt, flood } = setUp();
    const lease = await clock.until(Lease.take(openAt(latencyMs), terms("far", durationMs)));
    const floods = Array.from({ length: peers }, () => flood(openAt(4)));
    let commits = 0;
    void (async () => {
      for (; ; commits++) await lease.commit({ change: (state) => (state.n = commits) });
    })();
    await clock.advance(20_000);
    const appends = floods.reduce((sum, each) => sum + each.appends, 0);
    expect(lease.ended.aborted).toBe(false);
    expect(commits).toBeGreaterThanOrEqual(commitsMin);
    expect(appends).toBeGreaterThan(600);
  });

  test("a holder that only renews keeps its lease", async () => {
    const { clock, openAt, flood } = setUp();
    const lease = await clock.until(Lease.take(openAt(20), terms("far")));
    flood(openAt(4));
    await clock.advance(30_000);
    expect(lease.ended.aborted).toBe(false);
  });

  test("a dead holder delays an append by at most 2.5 s, and not at all once its lease has run out", async () => {
    const { clock, openAt, flood } = setUp();
    const dead = openAt(4);
    await clock.until(Lease.take(dead, terms("dead")));
    dead.storage.crash();
    const seen = flood(openAt(4));
    await clock.advance(10_000);
    expect(seen.longestMs).toBeLessThan(2_520);
    seen.longestMs = 0;
    await clock.advance(2_000);
    expect(seen.longestMs).toBeLessThanOrEqual(12);
  });

  test.each(["holds", "does not hold"])("a lone process that %s the lease never pauses", async (how) => {
    const { clock, openAt, flood } = setUp();
    const queue = openAt(4);
    if (how === "holds") await clock.until(Lease.take(queue, terms("alone")));
    const seen = flood(queue);
    await clock.advance(6_000);
    expect(seen.longestMs).toBeLessThanOrEqual(24);
  });

  test("a peer that appends now and then never pauses", async () => {
    const { clock, openAt } = setUp();
    await clock.until(Lease.take(openAt(0), terms("holder")));
    const queue = openAt(4);
    for (let count = 0; count < 20; count++) {
      await clock.until(queue.append(["x"], roomy), { withinMs: 20 });
      await clock.advance(230);
    }
    expect(queue.totals.items).toBe(20);
  });
});

describe("when the clock steps back an hour", () => {
  test("a holder keeps its lease, even in the middle of a write", async () => {
    const { clock, world, open } = queueRig();
    const lease = await Lease.take(open(), terms("a"));
    const remove = world.intercept((call, proceed) => {
      if (call.kind !== "put") return proceed();
      remove();
      clock.stepTimeOfDay(-hourMs);
      return proceed();
    });
    const standby = open();
    for (let second = 0; second < 60; second++) {
      await clock.advance(1_000);
      expect(await Lease.take(standby, terms("b"))).toBeUndefined();
    }
    expect(lease.ended.aborted).toBe(false);
    expect(await lease.commit({ change: (state) => ++state.n })).toBe(1);
  });

  test("a holder that is cut off still stops in time", async () => {
    const { clock, world, open } = queueRig();
    const lease = await Lease.take(open(), terms("a"));
    await clock.advance(1_000);
    world.intercept(async (call, proceed) => {
      if (call.kind !== "put") return proceed();
      await proceed();
      clock.stepTimeOfDay(-hourMs);
      world.intercept(() => Promise.reject(new Error()));
    });
    await lease.commit({});
    await clock.advance(8_000);
    expect(lease.ended.aborted).toBe(true);
  });

  test.each([5_000, 60_000])("a dead holder's lease of %i ms is taken once seen unchanged that long", async (ms) => {
    const { clock, open } = queueRig();
    const dead = open();
    await Lease.take(dead, terms("a", ms));
    dead.storage.crash();
    clock.stepTimeOfDay(-hourMs);
    const standby = open();
    expect(await Lease.take(standby, terms("b", 5_000))).toBeUndefined();
    expect(standby.holder).toEqual({ name: "a", until: clock.now() + hourMs + ms });
    await clock.advance(ms - 1);
    expect(await Lease.take(standby, terms("b", 5_000))).toBeUndefined();
    await clock.advance(1);
    expect(await Lease.take(standby, terms("b", 5_000))).toBeDefined();
  });
});

test("a lease is kept while a slow store deletes what a large commit finished", async () => {
  const { clock, world, open, all, appendSegments } = queueRig();
  const queue = open();
  await appendSegments(queue, 200);
  const lease = await Lease.take(queue, terms("a", 1_000));
  world.intercept(async (call, proceed) => (call.kind === "delete" && (await sleep(clock, 100)), proceed()));
  await clock.until(lease.commit({ finish: await all(queue) }));
  expect([lease.ended.aborted, world.state.keys()]).toEqual([false, ["q"]]);
});
