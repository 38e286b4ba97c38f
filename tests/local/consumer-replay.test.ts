import { GiveUp } from "@drasi-agent-router/consumer";
import { sleep } from "@drasi-agent-router/runtime";
import { describe, expect, test } from "vitest";
import { adminOf } from "../support/agents/operator.ts";
import { idRows, replayRig, unlimited } from "../support/replay-rig.ts";
import { inbox, never, range } from "../support/rig.ts";

const story = [
  {
    added: [
      { id: 1, v: 1 },
      { id: 2, v: 1 },
    ],
  },
  { updated: [{ before: { id: 1, v: 1 }, after: { id: 1, v: 2n ** 63n + 1n } }] },
  { deleted: [{ id: 2, v: 1 }] },
  { added: [{ id: 3 }] },
];

describe("a replay", () => {
  test("gives each change as it was, with isReplay and a key that no other has", async () => {
    const { emit, replay, ended, changes } = await replayRig({ subscription: { key: ["id"] } });
    await emit(...story);
    const live = changes();
    expect(await ended(await replay())).toMatchObject({ state: "done", count: 5, handled: 5, warnings: [] });
    await ended(await replay());
    const again = live.map((change) => ({ ...change, isReplay: true, idempotencyKey: expect.any(String) }));
    expect(changes()).toEqual([...live, ...again, ...again]);
    expect(live[2].after.v).toBe(2n ** 63n + 1n);
    expect(new Set(changes().map(({ idempotencyKey }) => idempotencyKey)).size).toBe(15);
  });

  test.each([
    ["a span", {}, (t0) => ({ since: t0 + 1_000, until: new Date(t0 + 2_000) }), "u1 d2"],
    ["where", {}, () => ({ where: "after.id == 1" }), "i1 u1"],
    ["a key", {}, () => ({ key: { id: "2" } }), "i2 d2"],
    ["the subscription's operations", { operations: ["i"] }, () => ({}), "i1 i2 i3"],
    ["the subscription's where as well", { where: "after.id < 3" }, () => ({ where: "op == 'i'" }), "i1 i2"],
    ["the subscription's changed", { changed: ["id"] }, () => ({}), "i1 i2 d2 i3"],
    ["nothing that merges", { key: ["id"], coalesce: true, stale: "abort" }, () => ({}), "i1 i2 u1 d2 i3"],
    ["no age or cap", { key: ["id"], catchUp: { ageMsMax: 1 }, keyCap: { wakesMax: 1 } }, () => ({}), "i1 i2 u1 d2 i3"],
  ])("is narrowed by %s, and its dry run has the count", async (_, subscription, optionsAt, expected) => {
    const { t0, agent, replay, ended, changes, clock } = await replayRig({ past: story, subscription });
    const { count } = await replay({ ...optionsAt(t0), dryRun: true });
    await clock.advance(1_000);
    expect([changes(), await agent.replays()]).toEqual([[], []]);
    await ended(await replay(optionsAt(t0)));
    expect(
      changes()
        .map(({ op, before, after }) => op + (after ?? before).id)
        .join(" "),
    ).toBe(expected);
    expect(count).toBe(changes().length);
  });

  test("counts the rows that its where cannot judge", async () => {
    const { replay, ended, agent } = await replayRig({ past: story });
    const told = { count: 2, skipped: 1, warnings: [expect.stringContaining("could not judge")] };
    expect(await replay({ where: "after.v == 1", dryRun: true })).toMatchObject(told);
    expect(await ended(await replay({ where: "after.v == 1" }))).toMatchObject(told);
    expect((await agent.status()).deadLetters.count).toBe(0);
  });

  test("has a dry run that stops counting after 30 s, and says so", async () => {
    const past = range(3).map((event) => ({ added: idRows(1_000, event * 1_000) }));
    const { agent, clock } = await replayRig({ past });
    const post = agent.backend.postToRouter.bind(agent.backend);
    const countAt = (pageMs) => {
      agent.backend.postToRouter = (request) => clock.advance(pageMs).then(() => post(request));
      return agent.replay({ queryId: "parcels", dryRun: true });
    };
    expect(await countAt(14_999)).toMatchObject({ count: 3_000, isCountPartial: false, warnings: [] });
    const warnings = [expect.stringContaining("there may be more")];
    expect(await countAt(15_000)).toMatchObject({ count: 2_000, isCountPartial: true, warnings });
  });

  test("does not make the journal look stuck", async () => {
    const { agent, replay, emit, clock } = await replayRig({ past: story });
    const oldestAt = async () => (await (await adminOf(agent))("GET /admin/status")).body.oldest_at;
    await agent.pause();
    await replay();
    await clock.advance(1_000);
    expect(await oldestAt()).toBe(null);
    const liveAt = clock.now();
    await emit({ added: idRows(1) });
    expect(await oldestAt()).toBe(liveAt);
  });

  test.each([
    [{ queryId: "vans" }, "unavailable", 'The agent has: "parcels"'],
    [{ since: 5, until: 4 }, "invalid_arguments", "since must not be after until"],
    [{ since: new Date(Number.NaN) }, "invalid_arguments", "since"],
    [{ where: "after.id = 'SECRET'" }, "invalid_arguments", "where: is not valid CEL"],
    [{ where: `${" ".repeat(1_997)}true` }, "invalid_arguments", "where"],
    [{ key: {} }, "invalid_arguments", "must name a column"],
    [{ key: { id: 2 ** 60 } }, "invalid_arguments", "give it as text"],
    [{ key: { id: "SECRET".repeat(400) } }, "invalid_arguments", "over 2000 characters"],
    [{ gap: 1 }, "invalid_arguments", "no such gap"],
    [{ gap: 1, since: 0 }, "invalid_arguments", "cannot be given with"],
    [{ dryrun: true }, "invalid_arguments", "dryrun"],
  ])("refuses bad options, and stores nothing: %#", async (options, code, message) => {
    const { replay, agent } = await replayRig();
    const error = await replay(options).catch((thrown) => thrown);
    expect(error).toMatchObject({ code, message: expect.stringContaining(message) });
    expect(error.message).not.toContain("SECRET");
    expect(await agent.replays()).toEqual([]);
  });

  test("fails at once without a history, with a Python router, and for a subscription that wakes nobody", async () => {
    const off = await replayRig({ history: false });
    await expect(off.replay()).rejects.toMatchObject({
      code: "no_history",
      message: expect.stringContaining("history: 7d"),
    });
    const python = await replayRig();
    python.agent.backend.postToRouter = async () => ({ status: 404, body: '{"detail":"Not Found"}' });
    await expect(python.replay()).rejects.toThrow(/serves no history. It is Python's/);
    const silent = await replayRig({ subscription: { key: ["id"], wakes: false } });
    await expect(silent.replay()).rejects.toThrow("wakes: false");
  });

  test("ten run at once, by turns, and the latest ten that have ended stay listed for a day", async () => {
    const pacing = { ...unlimited, concurrency: 1, batchSize: 1 };
    const { agent, replay, ended, trace, clock, emit } = await replayRig({ past: [{ added: idRows(2) }], pacing });
    await agent.pause();
    for (const _ of range(10)) await replay();
    await expect(replay()).rejects.toMatchObject({
      code: "unavailable",
      message: expect.stringContaining("10 replays running"),
    });
    await clock.advance(1_000);
    expect((await agent.replays())[9]).toMatchObject({ state: "running", waitingFor: "paused", waiting: 2 });
    await agent.resume();
    await clock.advance(1_000);
    expect(trace()).toEqual([...Array(10).fill("r0"), ...Array(10).fill("r1")]);
    const last = await ended(await replay());
    expect((await agent.replays()).map(({ id }) => id === last.id)).toEqual([...Array(9).fill(false), true]);
    clock.stepTimeOfDay(86_400_000);
    await emit({ added: idRows(1) });
    expect(await agent.replays()).toEqual([]);
  });

  test.each([
    ["the default bounds", {}, 2_000],
    ["a small journal", { itemsMax: 300 }, 3],
    ["few bytes", { bytesMax: 100_000 }, 3],
  ])("has a hundredth of the journal, with %s", async (_, journal, most) => {
    const past = range(3).map((event) => ({ added: idRows(1_000, event * 1_000) }));
    const { agent, replay, clock } = await replayRig({ past, journal, onWake: never });
    await replay();
    await clock.advance(5_000);
    expect(await agent.replays()).toMatchObject([{ count: most, waiting: most }]);
    expect((await agent.status()).waiting).toBe(most);
  });

  test("adds nothing while live changes fill half of the journal", async () => {
    const { agent, replay, emit, ended, clock } = await replayRig({ journal: { itemsMax: 100 } });
    await agent.pause();
    await emit({ added: idRows(50) });
    const started = await replay({ key: { id: 7 } });
    await clock.advance(5_000);
    expect(await agent.replays()).toMatchObject([{ state: "running", count: 0 }]);
    await agent.resume();
    expect(await ended(started)).toMatchObject({ state: "done", handled: 1 });
  });

  test("gives each change one key through crashes, racing replicas, a lost answer and a router that is down", async () => {
    const onWake = () => sleep(clock, 100);
    const options = { past: [{ added: idRows(300) }], journal: { itemsMax: 2_000 }, pacing: unlimited, onWake };
    const { r, agent, replay, start, ended, changes, clock, world } = await replayRig(options);
    const [second, third] = [await start(), await start()];
    let puts = 0;
    world.intercept(async (call, go) => {
      const answer = await go();
      if (call.key?.endsWith(":journal") && call.value && ++puts % 7 === 0) throw new Error("lost");
      return answer;
    });
    const started = await replay();
    await clock.until(() => changes().length >= 60);
    agent.backend.crash();
    await clock.until(() => changes().length >= 140);
    r.routerBackend.crash();
    await clock.advance(20_000);
    expect(await third.replays()).toMatchObject([{ state: "running" }]);
    second.backend.crash();
    await r.startRouter({ queries: { parcels: { title: "T", description: "D", history: "7d" } } });
    expect(await ended(started, third)).toMatchObject({ state: "done", count: 300, handled: 300 });
    expect(new Set(changes().map(({ after }) => after.id)).size).toBe(300);
    expect(new Set(changes().map(({ idempotencyKey }) => idempotencyKey)).size).toBe(300);
  });

  test("that another process stored is taken up by an idle agent", async () => {
    const { agent, start, ended, clock } = await replayRig({ past: story });
    const other = await start();
    // It makes the one read that checks the request, and loads nothing.
    const post = other.backend.postToRouter.bind(other.backend);
    other.backend.postToRouter = (request) => (request.body.includes('"limit"') ? post(request) : never());
    const started = await clock.until(other.replay({ queryId: "parcels" }));
    other.backend.crash();
    expect(await ended(started, agent)).toMatchObject({ state: "done", handled: 5 });
  });

  test("tells of history that fell off the end, before it began or as it ran", async () => {
    const options = { history: "1h", past: [{ added: idRows(5) }], journal: { itemsMax: 100 } };
    const { t0, agent, replay, ended, clock, log } = await replayRig(options);
    const early = { isTruncated: true, warnings: [expect.stringContaining("History begins at 2026")] };
    expect(await replay({ since: t0 - 1, dryRun: true })).toMatchObject({ count: 5, ...early });
    expect(await replay({ since: t0 - 1, key: { id: -1 } })).toMatchObject(early);
    await agent.pause();
    const started = await replay();
    expect(started).toMatchObject({ isTruncated: false, warnings: [] });
    await clock.advance(2 * 3_600_000);
    await agent.resume();
    const late = { state: "done", count: 1, isTruncated: true, warnings: [expect.stringContaining("was trimmed")] };
    expect(await ended(started)).toMatchObject(late);
    expect(log.lines.filter(({ fields }) => fields.reason === "replay_truncated")).toHaveLength(2);
  });

  test("fails, and says why, when its subscription ends or the history is turned off", async () => {
    const options = { past: story, journal: { itemsMax: 100 } };
    const { r, agent, replay, ended, clock, trace } = await replayRig({ ...options, subscriptions: {} });
    await clock.until(agent.subscribe("parcels"));
    await agent.pause();
    const first = await replay();
    await clock.until(agent.unsubscribe("parcels"));
    expect(await ended(first)).toMatchObject({ state: "failed", warnings: ["Its subscription has ended."] });
    await clock.until(agent.subscribe("parcels"));
    const second = await replay();
    await clock.advance(1_000);
    await r.startRouter();
    await agent.resume();
    expect(await ended(second)).toMatchObject({ state: "failed", warnings: [expect.stringContaining("no history")] });
    expect(trace()).toEqual(["r1"]);
  });

  test("keeps isReplay and its key through a dead letter, and stops at 1,000 of them", async () => {
    let isBroken = true;
    const { agent, replay, ended, changes, clock } = await replayRig({
      past: [{ added: idRows(1) }, { added: idRows(1_500, 1) }],
      subscription: { where: "after.id == 0 || after.missing" },
      journal: { itemsMax: 10_000 },
      onWake: () => (isBroken ? Promise.reject(new GiveUp("no")) : undefined),
    });
    expect(await ended(await replay({ key: { id: 0 } }))).toMatchObject({ state: "done", deadLetters: 1 });
    isBroken = false;
    await clock.until(agent.redriveDeadLetters({}));
    await clock.advance(1_000);
    expect(changes()).toEqual([{ ...changes()[0], isReplay: true }, changes()[0]]);
    const failed = await ended(await replay());
    expect(failed).toMatchObject({ state: "failed", warnings: ["1000 of its changes became dead letters."] });
    expect(failed.deadLetters).toBeLessThanOrEqual(1_100);
  });
});

describe("the replay of a gap", () => {
  /** The broker confirms the deliveries of these rows, and loses them. */
  async function withGap(lostIds, events, options = {}) {
    const gaps = [];
    const r = await replayRig({ onGap: (gap) => void gaps.push(gap), pacing: unlimited, ...options });
    r.world.intercept(async (call, go) =>
      call.key === inbox && lostIds.includes(JSON.parse(call.value).data.event.payload.after.id) ? undefined : go(),
    );
    await r.emit(...events);
    await r.clock.until(() => gaps.length > 0, { withinMs: 600_000 });
    return {
      ...r,
      gap: gaps[0],
      replayed: () => r.changes().flatMap(({ isReplay, after }) => (isReplay ? after.id : [])),
    };
  }
  const events = range(6).map((event) => ({ added: idRows(10, event * 10) }));

  test("wakes only for what was missed, though other rows of the same events came", async () => {
    const lost = [...range(17, 8), 27, 33];
    const { agent, gap, replay, ended, replayed, log, clock } = await withGap(lost, events);
    expect(log.lines.find(({ fields }) => fields.reason === "gap").fields.replay).toBe(
      'agent.replay({"queryId":"parcels","gap":1})',
    );
    expect(await replay({ ...gap.replay, dryRun: true })).toMatchObject({ count: 19, warnings: [] });
    const started = await clock.until(agent.replay(gap.replay));
    expect(await ended(started)).toMatchObject({ state: "done", gap: gap.id, handled: 19, warnings: [] });
    // As when onGap is called twice.
    expect((await replay(gap.replay)).id).toBe(started.id);
    await clock.advance(1_000);
    expect(replayed()).toEqual(lost);
  });

  test("leaves out what still waits in the journal, what is filtered, and what came before the subscription", async () => {
    const options = { past: [{ added: idRows(3, 100) }], subscription: { where: "after.id != 1" } };
    const paused = { ...options, pacing: { batchSize: 100, batchWaitMs: 3_600_000 } };
    const { gap, replay } = await withGap([0, 1, 2, 15], events, paused);
    expect(gap.previous).toBe(null);
    expect(await replay({ ...gap.replay, dryRun: true })).toMatchObject({ count: 3, warnings: [] });
  });

  test("says so if the agent no longer remembers what came, or history lacks what did not", async () => {
    const forgetful = await withGap([12], events, { duplicates: { countMax: 0 } });
    expect((await forgetful.replay({ ...forgetful.gap.replay, dryRun: true })).warnings).toEqual([
      expect.stringContaining("Some may have come before"),
    ]);
    const { gap, replay, ended, clock } = await withGap([12], events, { history: "1h" });
    await clock.advance(2 * 3_600_000);
    const told = { count: 0, isTruncated: true, warnings: [expect.stringContaining("Found 0 of the 1 changes")] };
    expect(await ended(await replay(gap.replay))).toMatchObject(told);
  });
});
