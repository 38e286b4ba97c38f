import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { forecast } from "./forecast.ts";

const [start, minute, hour] = [Date.UTC(2026, 2, 1), 60_000, 3_600_000];
let sequence = 0;
const event = (afterMs, { added = [], updated = [], queryId = "q" }) => ({
  kind: "change",
  queryId,
  sequence: ++sequence,
  sourceTimeMs: start + afterMs,
  at: start + afterMs,
  addedResults: added,
  updatedResults: updated,
  deletedResults: [],
});
const inserts = (count, everyMs) => Array.from({ length: count }, (_, id) => event(id * everyMs, { added: [{ id }] }));
const linesOf = (events) => events.map((each) => JSON.stringify(each)).join("\n");
const codesOf = ({ notes }) => notes.map(({ code }) => code);

test("it sets proposed options beside the present ones, and calls no handler", async () => {
  const row = (version) => ({ id: 1, version });
  const history = Array.from({ length: 20 }, (_, at) =>
    event(at * 2_000, { updated: [{ before: row(at), after: row(at + 1) }] }),
  );
  const onWake = vi.fn();
  const result = await forecast({
    history,
    present: { subscription: { key: ["id"], onWake, instructions: "SECRET" } },
    proposed: { subscription: { coalesce: { quietMs: 5_000, waitMsMax: minute } } },
    perWake: { durationMs: 500, tokens: 1_000, cost: 0.1 },
  });
  expect(result).toMatchObject({
    queryId: "q",
    changes: 20,
    firstAt: start,
    lastAt: start + 38_000,
    present: { wakes: 20, handled: 20, merged: 0, longestWaitMs: 300, tokens: 20_000, cost: 2, handlerMs: 10_000 },
    proposed: { wakes: 1, handled: 1, merged: 19, longestWaitMs: 43_100, cost: 0.1, finishedAt: start + 43_600 },
    timeline: { startAt: start, bucketMs: 1_000 },
    notes: [],
  });
  expect(result.proposed.settings.subscription).toMatchObject({ key: ["id"], coalesce: { quietMs: 5_000 } });
  expect(result.proposed.wakesByBucket.indexOf(1)).toBe(43);
  expect(result.timeline.changes.slice(0, 4)).toEqual([1, 0, 1, 0]);
  expect(onWake).not.toHaveBeenCalled();
  expect(JSON.parse(JSON.stringify(result))).toEqual(result);
  expect(JSON.stringify(result)).not.toContain("SECRET");
});

test("at the default pacing, the budget runs out with the 300th wake, and the rest wait for it", async () => {
  const result = await forecast({ history: inserts(400, 2_000), proposed: { pacing: { overBudget: "drop" } } });
  const budgetRunsOut = { at: start + 299 * 2_000 + 100, limit: "wakes" };
  expect(result.present).toMatchObject({ wakes: 305, handled: 400, backlogMax: 100, budgetRunsOut, tokens: null });
  expect(result.present.longestWaitMs).toBe(hour + 58_101 - 600_000);
  expect(result.proposed).toMatchObject({ wakes: 300, skipped: 100, reasons: { over_budget: 100 }, budgetRunsOut });
  expect(codesOf(result)).toEqual(["duration_assumed", "usage_unknown"]);
});

test("a cap runs out by what wakes spend, not by reserves that are given back", async () => {
  const spend = { costMax: 1, reserve: { cost: 0.5 } };
  const run = (count) =>
    forecast({ history: inserts(count, 10), present: { spend, pacing: { batchSize: 1 } }, perWake: { cost: 0.1 } });
  expect((await run(5)).present.budgetRunsOut).toBeNull();
  const { present } = await run(7);
  expect(present.budgetRunsOut).toEqual({ at: start + 4_010, limit: "cost" });
  expect(present.longestWaitMs).toBeGreaterThan(23 * hour);
});

test("null removes a present option, and a schema is applied", async () => {
  const result = await forecast({
    history: inserts(10, minute),
    present: { subscription: { where: "after.id < 3", schema: z.object({ id: z.number().max(7) }) } },
    proposed: { subscription: { where: null } },
  });
  expect(result.present).toMatchObject({ wakes: 3, filtered: 7, reasons: { where: 7 } });
  expect(result.proposed).toMatchObject({ wakes: 8, skipped: 2, reasons: { invalid_row: 2 } });
  expect(result.notes.at(-1).message).toBe("With the proposed options: 2 changes would be dead letters.");
});

test("it names a column that the rows lack", async () => {
  const { notes } = await forecast({ history: inserts(2, 1), present: { subscription: { key: ["ID"] } } });
  expect(notes.at(-1)).toMatchObject({ code: "rows_differ", message: expect.stringContaining('Column "ID"') });
});

test("text, lines, objects and a stream of lines give the same forecast, with every digit", async () => {
  const ids = [9007199254740992n, 9007199254740993n];
  const objects = ids.map((id, at) => event(at, { added: [{ id }] }));
  const lines = objects.map((each, at) =>
    JSON.stringify({ ...each, addedResults: "rows" }).replace('"rows"', `[{"id":${ids[at]}}]`),
  );
  const text = `\ufeff${lines.join("\r\n\r\n")}\n`;
  for (const history of [() => objects, () => lines, () => text, () => createInterface(Readable.from([text]))]) {
    const present = { subscription: { where: "after.id == 9007199254740993" } };
    expect((await forecast({ history: history(), present })).present).toMatchObject({ handled: 1, filtered: 1 });
  }
});

test("a query and a span choose the changes; a repeated event is skipped, and an early time is taken as now", async () => {
  const [first, second, third] = inserts(3, hour);
  const history = [
    first,
    event(hour, { added: [{}], queryId: "other" }),
    second,
    second,
    third,
    event(5, { added: [{}] }),
  ];
  expect((await forecast({ history, queryId: "q" })).present).toMatchObject({
    changes: 5,
    wakes: 3,
    reasons: { duplicate: 1 },
  });
  expect(await forecast({ history, queryId: "q", since: third.at, until: third.at })).toMatchObject({ changes: 1 });
  await expect(forecast({ history })).rejects.toThrow("several queries");
});

test("an empty history has no wakes", async () => {
  expect(await forecast({ history: "", proposed: {} })).toMatchObject({
    queryId: null,
    firstAt: null,
    timeline: { changes: [] },
    proposed: { changes: 0, wakes: 0, finishedAt: null, wakesByBucket: [] },
  });
});

test("years between changes cost nothing, and a backlog is followed for a year", async () => {
  const year = 8_760 * hour;
  const sparse = await forecast({ history: inserts(5, 10 * year) });
  expect(sparse.present.wakes).toBe(5);
  expect(sparse.timeline.changes.length).toBeLessThanOrEqual(120);
  const pacing = { batchSize: 1, wakesMax: 1, wakesPeriodMs: year / 2 };
  const { present } = await forecast({ history: inserts(200, 1), present: { pacing } });
  expect(present).toMatchObject({ wakes: 3, handled: 3, waiting: 197, finishedAt: null });
});

test("one event may have more changes than a page, a write or a merged change can hold", async () => {
  const updated = Array.from({ length: 6_000 }, (_, at) => ({
    before: { id: at % 2, at },
    after: { id: at % 2, at: at + 2 },
  }));
  const { present, proposed } = await forecast({
    history: [event(0, { updated })],
    proposed: { subscription: { key: ["id"], coalesce: true } },
  });
  expect(present).toMatchObject({ wakes: 300, handled: 6_000, backlogMax: 6_000 });
  expect(proposed).toMatchObject({ wakes: 1, handled: 2, merged: 5_998 });
});

const good = inserts(1, 1);
test.each([
  [{ history: "yesterday.jsonl" }, "at line 1: it is not a packed event"],
  [{ history: `${linesOf(good)}\n{"SECRET":` }, "at line 2: it is not a packed event"],
  [{ history: [{ ...good[0], at: "SECRET" }] }, 'it needs "at"'],
  [{ history: [{ ...good[0], addedResults: ["SECRET"] }] }, "addedResults[0]"],
  [{ history: Readable.from([Buffer.from("SECRET")]) }, "it is bytes"],
  [{ history: [null] }, "it is not a packed event"],
  [{}, "history: must be"],
  [{ history: "", pacing: {} }, 'Unrecognized key: "pacing"'],
  [{ history: "", since: 2, until: 1 }, "since: is after until"],
  [{ history: "", perWake: { cost: -1 } }, "perWake.cost"],
  [{ history: "", proposed: { pacing: { batchSize: 1_001 } } }, "proposed.pacing.batchSize"],
  [{ history: "", proposed: { subscription: { coalesce: true } } }, "proposed.subscription: coalesce"],
  [{ history: "", present: { subscription: { where: "after.id >" } } }, "present.subscription: where"],
  [{ history: "", present: { spend: { costMax: 1 } } }, "needs spend.reserve.cost"],
])("bad input is refused, and no row is quoted (%#)", async (options, message) => {
  const error = await forecast(options).catch((thrown) => thrown);
  expect(error).toMatchObject({ code: "invalid_arguments", message: expect.stringContaining(message) });
  expect(error.message).not.toContain("SECRET");
});
