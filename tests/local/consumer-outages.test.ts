import { GiveUp, RetryAfter } from "@drasi-agent-router/consumer";
import { startTestRouter } from "@drasi-agent-router/testing";
import { describe, expect, onTestFinished, test } from "vitest";
import { gate, range, subscribed } from "../support/rig.ts";
import { hour, idsIn, laneOf, logged, minute, rows } from "../support/scheduling.ts";

const withFields = (fields) => Object.assign(new Error("private"), fields);
const failsFor =
  (isBad, error = new Error("no")) =>
  ({ changes }) => {
    if (changes.some(({ after }) => isBad(after.id))) throw error;
  };

/** An agent whose handler throws for the next `downMs`. */
async function down(downMs, error = new Error("down"), options = {}) {
  const onWake = () => rig.clock.now() < upAt && Promise.reject(error);
  const rig = await subscribed({ onWake, ...options });
  const upAt = rig.clock.now() + downMs;
  return { ...rig, upAt };
}

describe("an outage", () => {
  test("of 30 seconds costs 40 good rows under 30 calls, and none dies", async () => {
    const { r, agent, wakes, clock, log } = await down(30_000);
    await r.emit({ added: rows(40) });
    await clock.advance(10_000);
    expect(await laneOf(agent)).toMatchObject({ state: "outage", since: wakes[0].at });
    expect(await agent.explain({ queryId: "parcels", key: { id: 3 } })).toMatchObject({ reason: "outage" });
    expect((await r.drained(agent, 40)).counts).toMatchObject({ handled: 40, dead: 0 });
    expect(wakes.length).toBeLessThan(30);
    expect(logged(log, "outage")).toHaveLength(1);
    expect(await laneOf(agent)).toEqual({ queryId: "parcels", state: "ready", cappedKeys: 0 });
  });

  test.each([{ status: 429 }, { statusCode: 429 }, { status: 500 }, { statusCode: 503 }, { code: "ECONNREFUSED" }])(
    "begins at once with %o, and one row outlives five minutes of it",
    async (fields) => {
      const { r, agent, wakes, clock } = await down(5 * minute, withFields(fields));
      await r.emit({ added: rows(1) });
      await clock.until(() => wakes.length === 1);
      expect((await laneOf(agent)).state).toBe("outage");
      expect((await r.drained(agent, 1)).counts).toMatchObject({ handled: 1, dead: 0 });
      expect(wakes.map(({ attempt }) => attempt)).toEqual(range(wakes.length, 1));
      expect(wakes.length).toBeLessThan(20);
    },
  );

  test("waits for the provider's Retry-After", async () => {
    const { r, agent, wakes } = await down(1_000, withFields({ status: 429, headers: { "retry-after": "90" } }));
    await r.emit({ added: rows(1) });
    await r.drained(agent, 1);
    expect(wakes.map(({ at }) => at - wakes[0].at)).toEqual([0, 90_000]);
  });

  test("sends one probe at a time, new changes first, and survives a restart", async () => {
    const { r, agent, wakes, clock } = await down(hour);
    await r.emit({ added: rows(40) });
    await clock.advance(minute);
    agent.backend.crash();
    const slow = gate();
    await r.start({ onWake: () => slow });
    await r.emit({ added: rows(100, 40) });
    const before = wakes.length;
    await clock.advance(3 * minute);
    expect(idsIn(wakes.slice(before))).toEqual(range(20, 40));
    slow.open();
    await clock.advance(1_000);
    expect(new Set(idsIn(wakes.slice(before))).size).toBe(140);
  });

  test("of five hours loses none of 2,500 rows, and leaves most of the budget", async () => {
    const { r, agent, clock } = await down(5 * hour, undefined, { leaseMs: hour });
    await r.emit({ added: rows(2_500) });
    await clock.advance(5 * hour - minute);
    expect((await agent.status()).wakesLeft).toBeGreaterThan(200);
    expect((await r.drained(agent, 2_500, 5 * hour)).counts).toMatchObject({ handled: 2_500, dead: 0 });
  }, 120_000);

  test("that comes back after one success kills nothing", async () => {
    let successes = 0;
    const onWake = () => successes-- <= 0 && Promise.reject(withFields({ status: 503 }));
    const { r, agent, clock } = await subscribed({ onWake, pacing: { batchSize: 1 } });
    await r.emit({ added: rows(30) });
    await clock.advance(30 * minute);
    successes = 1;
    await clock.advance(10 * minute);
    expect(await agent.status()).toMatchObject({ counts: { handled: 1, dead: 0 }, lanes: [{ state: "outage" }] });
  });

  test("is not ended by a slow success from before it", async () => {
    const slow = gate();
    const onWake = ({ changes }) => (changes[0].after.id === 0 ? slow : Promise.reject(withFields({ status: 503 })));
    const { r, agent, clock } = await subscribed({ onWake, pacing: { batchSize: 1 } });
    await r.emit({ added: rows(2) });
    await clock.advance(500);
    slow.open();
    await clock.advance(5 * minute);
    expect((await agent.status()).counts).toMatchObject({ handled: 1, dead: 0 });
  });

  test("ends after outageMsMax, and failing changes then die", async () => {
    const { r, agent, clock, log } = await down(hour, undefined, {
      retry: { attemptsMax: 2, outageMsMax: 2 * minute },
    });
    await r.emit({ added: rows(40) });
    await clock.advance(2 * minute - 1_000);
    expect((await agent.status()).counts.dead).toBe(0);
    expect((await r.drained(agent, 40)).counts.dead).toBe(40);
    expect(logged(log, "outage_ran_out")).toHaveLength(1);
  });

  test.each([{ attemptsMax: 5 }, { outageMsMax: 0 }])("never begins with retry: %o", async (retry) => {
    const { r, agent, log } = await down(hour, withFields({ status: 503 }), { retry });
    await r.emit({ added: rows(40) });
    expect((await r.drained(agent, 40)).counts.dead).toBe(40);
    expect(logged(log, "outage")).toEqual([]);
  });

  test("is stepped through by the test router", async () => {
    const router = await startTestRouter({ queries: ["q"] });
    onTestFinished(() => router.stop());
    const onWake = () => Promise.reject(new Error("always"));
    const agent = await router.startAgent({ subscriptions: { q: {} }, pacing: { batchSize: 1 }, onWake });
    const began = router.clock.now();
    await router.emit("q", [{ after: { id: 1 } }, { after: { id: 2 } }]);
    expect(router.clock.now() - began).toBeGreaterThan(6 * hour);
    expect((await agent.status()).counts.dead).toBe(2);
  });
});

describe("a bad change", () => {
  test.each([[[0]], [[39]], [[3, 25]], [[0, 1, 10, 19, 20, 38]]])("at %j of 40 dies alone", async (bad) => {
    const { r, agent } = await subscribed({ onWake: failsFor((id) => bad.includes(id)) });
    await r.emit({ added: rows(40) });
    expect((await r.drained(agent, 40, 30 * minute)).counts).toMatchObject({
      handled: 40 - bad.length,
      dead: bad.length,
    });
  });

  test("that makes a provider answer 500 dies once another has succeeded, and is then no sign of an outage", async () => {
    const { r, agent, clock, log } = await subscribed({
      onWake: failsFor((id) => id === 0, withFields({ status: 500 })),
    });
    await r.emit({ added: rows(1) });
    await clock.advance(minute);
    await r.emit({ added: rows(1, 1) });
    expect((await r.drained(agent, 2)).counts).toMatchObject({ handled: 1, dead: 1 });
    expect(logged(log, "outage")).toHaveLength(1);
  });

  test("that gives up dies even in an outage", async () => {
    const onWake = ({ changes }) =>
      Promise.reject(changes[0].after.id ? new GiveUp("no") : withFields({ status: 503 }));
    const { r, agent, clock } = await subscribed({ onWake });
    for (const id of [0, 1]) await r.emit({ added: [{ id }] }).then(() => clock.advance(minute));
    expect(await agent.status()).toMatchObject({ waiting: 1, counts: { dead: 1 } });
  });
});

test("a 429 uses no attempt, even with outages off", async () => {
  const { r, agent } = await down(5 * minute, withFields({ status: 429 }), {
    retry: { attemptsMax: 1, maxMs: 30_000 },
  });
  await r.emit({ added: rows(20) });
  expect((await r.drained(agent, 20)).counts).toMatchObject({ handled: 20, dead: 0 });
  expect(new Set(r.wakes.map(({ idempotencyKey }) => idempotencyKey)).size).toBe(1);
});

test("RetryAfter(0) waits a little, and longer each time", async () => {
  const { r, wakes, clock } = await down(hour, new RetryAfter(0));
  await r.emit({ added: rows(1) });
  await clock.advance(2_000);
  expect(wakes.length).toBeLessThanOrEqual(5);
  await clock.advance(10 * minute);
  expect(wakes.at(-1).at - wakes.at(-2).at).toBeGreaterThanOrEqual(30_000);
});

test("onError gets the handler's own error and its wake, and may itself throw", async () => {
  const heard = [];
  const onError = (error, wake) => Promise.reject(heard.push([error, wake.attempt, wake.changes[0].after]));
  const onWake = ({ changes, attempt }) => (attempt < 2 ? changes[0].aftr.id : Promise.reject(new GiveUp("no")));
  const { r, agent, log } = await subscribed({ onWake, onError });
  await r.emit({ added: rows(1) });
  await r.drained(agent, 1);
  expect(heard).toEqual([[expect.any(TypeError), 1, { id: 0 }]]);
  expect(log.lines.filter(({ message }) => message === "onError threw.")).toHaveLength(1);
  expect(JSON.stringify(log.lines)).not.toContain(heard[0][0].message);
});
