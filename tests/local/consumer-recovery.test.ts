import { createAgent, RetryAfter } from "@drasi-agent-router/consumer";
import { sleep } from "@drasi-agent-router/runtime";
import { describe, expect, test } from "vitest";
import { gate, never, range, rig, routerId, subscribed, subscriber, untilAborted } from "../support/rig.ts";
import { emptyStore, rollbacksIn, snapshot } from "../support/rollback.ts";
import { hour, idsIn, logged, minute, rows } from "../support/scheduling.ts";

describe("a row that kills the process", () => {
  /** Starts the agents on one backend, again after each crash, until every journal is empty. */
  async function crashLoop({ names, count, pacing }) {
    const r = await rig();
    let crashes = 0;
    for (let isFirst = true; ; isFirst = false) {
      const backend = r.world.backend({ router: (call) => r.router.callTool(call.tool, call.arguments) });
      let hasCrashed = false;
      const agents = names.map((agent_name) => {
        async function onWake({ changes }) {
          const isKiller = agent_name === names[0] && changes.some(({ after }) => after.id === 1);
          await sleep(backend.clock, isKiller ? 100 : 1_000);
          if (isKiller) [hasCrashed] = [true, crashes++, backend.crash()];
        }
        const options = { routerId, backend, log: r.log, pacing, onWake, subscriptions: { parcels: {} } };
        return createAgent({ ...options, subscriber: { ...subscriber, agent_name } });
      });
      await r.clock.until(Promise.all(agents.map((agent) => agent.start())));
      if (isFirst) await r.emit({ added: rows(count) });
      let statuses;
      await r.clock.until(async () => {
        if (hasCrashed) return true;
        statuses = await Promise.all(agents.map((agent) => agent.status()));
        return statuses.every(({ admitted, waiting }) => admitted === count && waiting === 0);
      });
      if (!hasCrashed) return { crashes, ends: statuses.map(({ counts }) => [counts.handled, counts.dead]) };
    }
  }

  test("dies alone, beside three harmless wakes", async () => {
    expect(await crashLoop({ names: ["A"], count: 4, pacing: { batchSize: 1 } })).toEqual({
      crashes: 10,
      ends: [[3, 1]],
    });
  });

  test("is found in its batch, and costs another agent of the process nothing", async () => {
    const { crashes, ends } = await crashLoop({ names: ["A", "B"], count: 20, pacing: {} });
    expect(ends).toEqual([
      [19, 1],
      [20, 0],
    ]);
    expect(crashes).toBeLessThanOrEqual(20);
  });
});

describe("when the store", () => {
  test("goes back 500 ms, the agent says so, and later changes wake it", async () => {
    const { r, agent, world, wakes, clock, log } = await subscribed({}, { key: ["id"] });
    await r.emit({ added: rows(100) });
    await r.drained(agent, 100);
    const goBack = await snapshot(world);
    await r.emit({ added: rows(1_000, 100) });
    await clock.advance(500);
    await goBack();
    wakes.length = 0;
    await r.emit({ added: rows(100, 2_000) });
    await r.drained(agent, 200);
    expect(idsIn(wakes).toSorted((a, b) => a - b)).toEqual(range(100, 2_000));
    expect(rollbacksIn(log)).toContain("agent's journal");
  });

  test("is emptied, a wake that was running finishes nothing else, and health fails until the reload", async () => {
    const slow = gate();
    const { r, agent, world, wakes, clock } = await subscribed({ onWake: () => slow });
    const health = async () => (await agent.backend.request({ method: "GET", url: "/healthz" })).status;
    await r.emit({ added: rows(5) });
    await clock.advance(1_000);
    await emptyStore(world);
    await clock.advance(1_000);
    expect([wakes[0].signal.aborted, await health()]).toEqual([true, 503]);
    await r.emit({ added: rows(5, 5) });
    await clock.advance(1_000);
    slow.open();
    expect((await r.drained(agent, 5)).counts.handled).toBe(5);
    expect([idsIn(wakes), await health()]).toEqual([range(10), 200]);
  });
});

test("when the clock steps back an hour, admitted changes, retries and the budget go on", async () => {
  const onWake = () => wakes.length === 1 && Promise.reject(new RetryAfter(5_000));
  const pacing = { wakesMax: 2, wakesPeriodMs: 20_000 };
  const { r, agent, wakes, clock } = await subscribed({ onWake, pacing }, { key: ["id"], coalesce: true });
  await r.emit({ added: rows(1) });
  await clock.advance(2_000);
  await r.emit({ added: rows(1, 1) });
  await clock.advance(100);
  clock.stepTimeOfDay(-hour);
  await clock.advance(15_000);
  expect(idsIn(wakes)).toEqual([0, 1]);
  await clock.advance(10_000);
  expect((await agent.status()).counts.handled).toBe(2);
});

test("when the clock steps back an hour, a long quiet time still ends", async () => {
  const { r, wakes, clock } = await subscribed({}, { key: ["id"], coalesce: { quietMs: 2 * minute } });
  await r.emit({ added: rows(1) });
  await clock.advance(1_000);
  clock.stepTimeOfDay(-hour);
  await clock.advance(3 * minute + 1_000);
  expect(wakes).toHaveLength(1);
});

test("when the clock steps back between a crash and a restart, the wake runs again", async () => {
  const { r, agent, wakes, clock } = await subscribed({ onWake: never });
  await r.emit({ added: rows(1) });
  await clock.advance(1_000);
  agent.backend.crash();
  clock.stepTimeOfDay(-hour);
  await r.start();
  await clock.advance(12_000);
  expect(wakes).toHaveLength(2);
});

test("a wake that loses its lease to a store that is down uses no attempt", async () => {
  const { r, agent, world, wakes, clock, log } = await subscribed({
    onWake: (wake) => wakes.length < 15 && untilAborted(wake),
  });
  await r.emit({ added: rows(1) });
  for (const count of range(14, 1)) {
    await clock.until(() => wakes.length === count);
    const heal = world.intercept(() => Promise.reject(new Error("down")));
    await clock.advance(12_000);
    heal();
  }
  expect((await r.drained(agent, 1)).counts.handled).toBe(1);
  expect([wakes.at(-1).attempt, logged(log, "blocked")]).toEqual([1, []]);
});

test("an idle agent holds no lease, and makes under 0.2 store calls a second", async () => {
  const { r, agent, world, clock } = await subscribed();
  await r.emit({ added: rows(1) });
  await clock.advance(2 * minute);
  const kinds = [];
  world.intercept((call, proceed) => (call.backend === agent.backend && kinds.push(call.kind), proceed()));
  await clock.advance(10 * minute);
  expect(kinds.length / 600).toBeLessThan(0.2);
  expect(new Set(kinds)).toEqual(new Set(["get"]));
  expect(
    JSON.parse((await world.state.get(`drasi-agent:${agent.inbox}:journal`)).value).content.lease.holder,
  ).toBeNull();
});

test("an idle replica finds the work of one that died", async () => {
  const { r, agent, wakes, clock } = await subscribed({ onWake: never });
  await r.emit({ added: rows(1) });
  await clock.advance(1_000);
  const idle = await r.start();
  await clock.advance(minute);
  agent.backend.crash();
  await r.drained(idle, 1, 11_000);
  expect(wakes).toHaveLength(2);
});

test("an agent that is started twice in one process is warned of, and one that was stopped first is not", async () => {
  const { r, agent, clock, log } = await subscribed();
  const warnings = () => log.lines.filter(({ message }) => message.includes("already running in this process"));
  await clock.until(agent.stop());
  await r.start();
  await (await rig()).start({ log });
  expect(warnings()).toEqual([]);
  await r.start();
  expect(warnings()).toMatchObject([{ level: "warn", fields: { agent: "apps/depot/Dispatcher" } }]);
});
