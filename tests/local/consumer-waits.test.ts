import { GiveUp } from "@drasi-agent-router/consumer";
import { sleep } from "@drasi-agent-router/runtime";
import { describe, expect, test } from "vitest";
import { adminOf } from "../support/agents/operator.ts";
import { delivery, gate, never, range } from "../support/rig.ts";
import { hour, minute, rows } from "../support/scheduling.ts";
import { brief, whyOf } from "../support/table-rig.ts";
import { forVan, outcomesOf, started, subscriptions, waitForEach } from "../support/waiting.ts";

describe("a wait", () => {
  test("holds no place, spends nothing, and ends once, with the change and the note", async () => {
    const note = { order: 9007199254740993n };
    const { r, agent } = await started({ onWake: waitForEach({ note }), pacing: { batchSize: 1 } });
    await r.put(rows(10));
    await r.idle(agent);
    await r.clock.advance(10 * minute);
    expect(await agent.status()).toMatchObject({ waits: 10, waiting: 0, running: 0, wakesLeft: 290 });
    expect(await whyOf(agent, 3)).toEqual(["done", "open_wait"]);
    expect(await whyOf(agent, 3, "vans")).toEqual(["open_wait"]);
    await r.put({ id: "3", n: 1 }, "vans");
    await r.put({ id: "3", n: 2 }, "vans");
    await r.idle(agent);
    expect(r.resumes).toMatchObject([{ outcome: "matched", queryId: "parcels", note, changes: [{ after: { n: 1 } }] }]);
    await r.clock.advance(hour);
    expect(outcomesOf(r)).toEqual(["matched", ...Array(9).fill("timeout")]);
    expect(new Set(r.resumes.map(({ idempotencyKey }) => idempotencyKey)).size).toBe(10);
    expect(await agent.status()).toMatchObject({ waits: 0, waiting: 0 });
  });

  test("with where, passes over the changes that fail it, and can end on a delete", async () => {
    const { r, agent } = await started({ onWake: waitForEach({ where: "op == 'd' || after.n > 1" }) });
    await r.put(rows(2));
    await r.idle(agent);
    await r.put(
      [
        { id: 0, n: 1 },
        { id: 1, n: 1 },
      ],
      "vans",
    );
    await r.put({ id: 0, n: 2 }, "vans");
    await r.remove(1, "vans");
    await r.idle(agent);
    expect(brief(r.resumes)).toEqual(["u0=2", "d1"]);
  });

  test("for the clock alone comes on time after a crash, and a resume may wait again", async () => {
    const again = (call) => (call.note ?? 0) < 2 && call.wait({ timeoutMs: 5 * minute, note: (call.note ?? 0) + 1 });
    const { r, agent, settings } = await started({ onWake: again, onResume: again });
    await r.put(rows(1));
    await r.idle(agent);
    await r.crashAndStart(agent, settings);
    await r.clock.advance(hour);
    expect(r.resumes.map(({ at, note }) => [Math.round((at - r.wakes[0].at) / 1000), note])).toEqual([
      [300, 1],
      [600, 2],
    ]);
  });

  test("does not miss a row that matched while its wake ran, even if the process died meanwhile", async () => {
    const { r, agent, settings } = await started({ onWake: never });
    await r.put(rows(1));
    await r.clock.advance(1_000);
    await r.put(rows(1), "vans");
    await r.clock.advance(minute);
    await r.idle(await r.crashAndStart(agent, { ...settings, onWake: waitForEach() }));
    expect(outcomesOf(r)).toEqual(["matched"]);
  });

  test("keeps at most 10,000 changes in the journal for a wake that is running", async () => {
    const { r, agent } = await started({ onWake: never });
    await r.put(rows(1));
    await r.clock.advance(1_000);
    await r.put(rows(10_100), "vans");
    await r.clock.advance(5_000);
    expect(await agent.status()).toMatchObject({ waiting: 10_001, counts: { filtered: 100 } });
  });

  test("does not miss a row that was there all along, if the router has rows, even while that is down", async () => {
    const { r, agent, settings } = await started(
      { onWake: (wake) => (r.routerBackend.crash(), waitForEach()(wake)) },
      { hasRows: true },
    );
    await r.put({ id: 0, n: 7 }, "vans");
    await r.idle(agent);
    await r.put(rows(2));
    await r.clock.advance(minute);
    await r.crashAndStart(agent, settings);
    await r.restartRouter();
    await r.clock.advance(2 * minute);
    expect(brief(r.resumes)).toEqual(["i0=7"]);
  });

  test("is matched by a change that was sent in time, though the agent was down until long after", async () => {
    const { r, agent, settings } = await started({ onWake: waitForEach() });
    await r.put(rows(2));
    await r.idle(agent);
    agent.backend.crash();
    await r.put({ id: 0 }, "vans");
    await r.clock.advance(2 * hour);
    await r.put({ id: 1 }, "vans");
    await r.start(settings);
    await r.clock.advance(minute);
    expect(outcomesOf(r)).toEqual(["matched", "timeout"]);
  });

  test("is matched by a change that came in time from a router whose clock is ahead", async () => {
    const { r, agent } = await started({ onWake: waitForEach() });
    await r.put(rows(1));
    await r.idle(agent);
    await r.deliver(
      agent,
      delivery({ queryId: "vans", incarnation: r.incarnation(), after: { id: 0 }, tsMs: r.clock.now() + 2 * hour }),
    );
    await r.idle(agent);
    expect(outcomesOf(r)).toEqual(["matched"]);
  });

  test("is matched by a change that came before it was made, though the clock has been set back since", async () => {
    const held = gate();
    const { r, agent } = await started({ onWake: (wake) => held.then(() => waitForEach()(wake)) });
    await r.put(rows(1));
    await r.clock.advance(1_000);
    await r.put(rows(1), "vans");
    r.clock.stepTimeOfDay(-2 * hour);
    held.open();
    await r.idle(agent);
    expect(outcomesOf(r)).toEqual(["matched"]);
  });

  test("is made once by a wake that is retried and split, and not by one that fails", async () => {
    const onWake = async (wake) => {
      await waitForEach()(wake);
      if (wake.attempt === 1 && wake.changes.length === 4) throw new Error("no");
      if (wake.changes.some(({ after }) => after.id === 3)) throw new GiveUp("no");
    };
    const { r, agent } = await started({ onWake });
    await r.put(rows(4));
    expect(await r.idle(agent)).toMatchObject({ waits: 3, counts: { dead: 1 } });
  });

  test("ends with its subscription", async () => {
    const { r, agent } = await started({ subscriptions: { vans: subscriptions.vans }, onWake: waitForEach() });
    await agent.subscribe("parcels");
    await r.put(rows(2));
    await r.idle(agent);
    await agent.unsubscribe("parcels");
    expect(await r.idle(agent)).toMatchObject({ waits: 0 });
    await r.clock.advance(2 * hour);
    expect(r.resumes).toEqual([]);
  });

  test("3,000 with long notes are asked for in large batches, and one row ends them all", async () => {
    const onWake = (wake) => Promise.all(wake.changes.map(() => wake.wait(forVan(0, { note: "x".repeat(500) }))));
    const { r, agent } = await started({ onWake, pacing: { batchSize: 1_000, wakesMax: 1e6, concurrency: 100 } });
    await r.put(rows(3_000));
    expect(await r.idle(agent)).toMatchObject({ waits: 3_000, counts: { dead: 0 } });
    await r.put(rows(1), "vans");
    await r.idle(agent);
    expect(new Set(r.resumes.map(({ id }) => id)).size).toBe(3_000);
    expect(r.resumes).toHaveLength(3_000);
  });

  test("is refused once open ones take a quarter of the journal, so that rows can still end them", async () => {
    const errors = [];
    const options = { journal: { itemsMax: 40 }, pacing: { batchSize: 1, concurrency: 1 } };
    const { r, agent } = await started({ ...options, onWake: waitForEach(), onError: ({ code }) => errors.push(code) });
    await r.put(rows(11));
    await r.clock.advance(1_000);
    expect([(await agent.status()).waits, errors[0]]).toEqual([10, "unavailable"]);
    await r.put(rows(1), "vans");
    expect(await r.idle(agent)).toMatchObject({ waits: 10, counts: { dead: 0 } });
  });

  test("in a batch, is told only of the row that it names, and an open one is the row's reason", async () => {
    const onWake = async ({ changes: [, change], wait }) => {
      await wait({ timeoutMs: 1_000 });
      await wait({ change, timeoutMs: 1_000 });
      await wait({ change, timeoutMs: hour });
    };
    const { r, agent } = await started({ onWake });
    await r.put(rows(3));
    await r.clock.advance(5_000);
    expect(brief(r.resumes)).toEqual(["i1"]);
    expect([await whyOf(agent, 0), await whyOf(agent, 2)]).toEqual([["done"], ["done"]]);
    const { reason, changes } = await agent.explain({ queryId: "parcels", key: { id: 1 } });
    expect([reason, changes.at(-1).detail]).toEqual(["open_wait", expect.stringContaining("timed out")]);
  });

  test("is no old change to the operator", async () => {
    const { r, agent } = await started({ onWake: waitForEach() });
    await r.put(rows(1));
    await r.idle(agent);
    expect((await (await adminOf(agent))("GET /admin/status")).body).toMatchObject({ waits: 1, oldest_at: null });
  });

  test.each([
    [forVan(1, { queryId: "other" }), "a query that the agent subscribes to with a key"],
    [forVan(1, { key: { vanId: 1 } }), "exactly these key columns: id"],
    [forVan(1, { where: "after.n >" }), "not valid CEL"],
    [forVan(1, { timeoutMs: undefined }), "timeoutMs"],
    [forVan(1, { note: () => {} }), "must be JSON"],
    [forVan(1, { note: "x".repeat(17_000) }), "at most 16384 bytes"],
    [{ key: { id: 1 }, timeoutMs: 1 }, "queryId: must be given"],
    [forVan(1), "needs onResume", { onResume: undefined }],
  ])("refuses bad request %#", async (request, words, options = {}) => {
    let refusal;
    const { r, agent } = await started({
      onWake: (wake) => wake.wait(request).catch((error) => (refusal = error)),
      ...options,
    });
    await r.put(rows(1));
    expect(await r.idle(agent)).toMatchObject({ waits: 0 });
    expect(refusal).toMatchObject({ code: "invalid_arguments", message: expect.stringContaining(words) });
  });
});

describe("a resume", () => {
  const soon = (wake) => wake.changes[0].after.id === 0 && wake.wait({ timeoutMs: 1_000 });

  test("goes before its lane's backlog, and within the budget", async () => {
    const onWake = async (wake) => (await soon(wake), sleep(r.clock, 10_000));
    const { r, agent } = await started({ onWake, pacing: { concurrency: 1, wakesMax: 4 } });
    await r.put(rows(1_000));
    await r.clock.advance(10 * minute);
    expect([r.wakes.length, r.resumes.length, (await agent.status()).wakesLeft]).toEqual([3, 1, 0]);
    expect(r.resumes[0].at).toBeLessThan(r.wakes[2].at + 1);
  });

  test("is retried, becomes a dead letter, and keeps its key through a redrive", async () => {
    const { r, agent } = await started({
      onWake: soon,
      onResume: () => r.resumes.length <= 5 && Promise.reject(new Error("no")),
    });
    await r.put(rows(1));
    await r.clock.advance(minute);
    expect(await r.deadLetters(agent)).toMatchObject([{ queryId: "parcels", reason: "handler_failed" }]);
    expect(await r.clock.until(agent.redriveDeadLetters({}))).toMatchObject([{ result: "redriven" }]);
    await r.idle(agent);
    expect(r.resumes.map(({ attempt }) => attempt)).toEqual([...range(5, 1), 1]);
    expect(new Set(r.resumes.map(({ idempotencyKey }) => idempotencyKey)).size).toBe(1);
  });

  test("cannot be made from a message that only looks like one", async () => {
    const { r, agent } = await started({});
    await r.deliver(
      agent,
      JSON.stringify({ kind: "resume", outcome: "approved", queryId: "parcels", incarnation: r.incarnation() }),
    );
    expect(await r.clock.until(agent.redriveDeadLetters({}))).toMatchObject([{ result: "not_redrivable" }]);
  });

  test("is kept while the code has no onResume", async () => {
    const { r, agent, settings } = await started({ onWake: (wake) => wake.wait({ timeoutMs: 5_000 }) });
    await r.put(rows(1));
    await r.idle(agent);
    const lacking = await r.crashAndStart(agent, { ...settings, onResume: undefined });
    await r.clock.advance(hour);
    expect(await lacking.status()).toMatchObject({ waiting: 1, counts: { dead: 0 } });
    await r.idle(await r.crashAndStart(lacking, settings));
    expect(outcomesOf(r)).toEqual(["timeout"]);
  });
});
