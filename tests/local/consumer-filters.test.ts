import { describe, expect, test, vi } from "vitest";
import { rig, subscribed } from "../support/rig.ts";

/** Inserts the rows through the router, and gives what became of them. */
async function outcomeOf(where, rows) {
  const { r, agent, wakes, log } = await subscribed({}, { where });
  await r.emit({ added: rows });
  const { counts } = await r.drained(agent, rows.length);
  const letters = await r.deadLetters(agent);
  return {
    woken: wakes.flatMap(({ changes }) => changes.map(({ after }) => after)),
    filtered: counts.filtered,
    letters: letters.map(({ reason, detail }) => `${reason}: ${detail}`),
    warnings: log.lines.filter(({ fields }) => fields.column).map(({ fields }) => fields),
    logged: JSON.stringify(log.lines),
  };
}

describe("a filter that cannot judge a row never passes for false", () => {
  test("a misspelt column on an insert is a dead letter, though the filter also names before", async () => {
    const where = "op == 'i' ? after.rol == 'admin' : before.role != after.role";
    expect(await outcomeOf(where, [{ role: "admin" }])).toMatchObject({
      filtered: 0,
      letters: ["filter_failed: where read after.rol, which is missing."],
    });
  });

  test("reading the side that an insert lacks is false", async () => {
    expect(await outcomeOf("before.role != after.role", [{ role: "admin" }])).toMatchObject({
      filtered: 1,
      letters: [],
    });
  });

  test("text that is no number is a dead letter that names the column and its type, as is a null", async () => {
    const rows = [{ total: "1,500.00" }, { total: null }, { total: "1500.00" }, { total: "15.00" }];
    const outcome = await outcomeOf("double(after.total) > 100.0", rows);
    expect(outcome).toMatchObject({
      woken: [{ total: "1500.00" }],
      filtered: 1,
      letters: [
        "filter_failed: where could not apply double to after.total (string).",
        "filter_failed: where could not apply double to after.total (null).",
      ],
    });
    expect(outcome.logged).not.toContain("1,500");
  });

  test("a time in seconds wakes the agent, and so does one in milliseconds", async () => {
    const rows = [{ due: 1768473000 }, { due: 1768473000000 }, { due: 1760000000 }, { due: 253402300800 }];
    expect(await outcomeOf("timestamp(after.due) > timestamp('2026-01-01T00:00:00Z')", rows)).toMatchObject({
      woken: rows.slice(0, 2),
      filtered: 2,
    });
  });

  test("the first hour of a day in a named zone belongs to that day", async () => {
    const rows = [{ at: "2026-07-17T00:30:00Z" }, { at: "2026-07-16T00:30:00Z" }];
    expect(await outcomeOf("timestamp(after.at).getDayOfWeek('UTC') == 5", rows)).toMatchObject({
      woken: rows.slice(0, 1),
      filtered: 1,
    });
  });

  test("text compared with a number is false, with one warning for all such rows", async () => {
    const outcome = await outcomeOf("after.total == 150", [{ total: "150.00" }, { total: "7.00" }, { total: 150 }]);
    expect(outcome).toMatchObject({
      woken: [{ total: 150 }],
      filtered: 2,
      letters: [],
      warnings: [{ column: "after.total", type: "string", expected: "int" }],
    });
    expect(outcome.logged).not.toContain("150.00");
  });
});

describe("router.route", () => {
  const resultOf = (data) => ({
    query_id: "parcels",
    sequence: 1,
    timestamp: "2026-01-01T00:00:00Z",
    results: [{ type: "ADD", data }],
  });

  test("a Date reaches the filter and the handler as ISO 8601", async () => {
    const { r, agent, clock, wakes } = await subscribed({}, { where: "timestamp(after.due).getFullYear() == 2026" });
    await clock.until(r.router.route(resultOf({ due: new Date(1768473000000) })));
    await r.drained(agent, 1);
    expect(wakes[0].changes[0].after).toEqual({ due: "2026-01-15T10:30:00.000Z" });
  });

  test("what it refuses is named by its column", async () => {
    const { router } = await rig();
    await expect(router.route(resultOf({ id: 1, due: new Date("soon") }))).rejects.toMatchObject({
      code: "invalid_json",
      message: "/results/0/data/due holds an invalid Date, which is not JSON (rule: json).",
    });
  });
});

describe("from a second copy of the package", () => {
  function secondCopy() {
    vi.resetModules();
    return import("../../packages/consumer/src/run/verdicts.ts");
  }

  test("GiveUp makes a dead letter at once, with its reason", async () => {
    const { GiveUp } = await secondCopy();
    const { r, agent, wakes } = await subscribed({ onWake: () => Promise.reject(new GiveUp("No such depot.")) });
    await r.emit({ added: [{ id: 1 }] });
    await r.drained(agent, 1);
    expect(wakes).toHaveLength(1);
    expect(await r.deadLetters(agent)).toMatchObject([{ reason: "gave_up", detail: "No such depot." }]);
  });

  test("RetryAfter waits as long as it says, and uses no attempt", async () => {
    const { RetryAfter } = await secondCopy();
    const errors = [new RetryAfter(90_000)];
    const { r, agent, wakes } = await subscribed({ onWake: () => errors.length > 0 && Promise.reject(errors.pop()) });
    await r.emit({ added: [{ id: 1 }] });
    expect((await r.drained(agent, 1)).counts).toMatchObject({ handled: 1, dead: 0 });
    expect(wakes.map(({ attempt }) => attempt)).toEqual([1, 1]);
    expect(wakes[1].at - wakes[0].at).toBeGreaterThanOrEqual(90_000);
  });
});
