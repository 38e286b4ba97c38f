import { JsonNumber } from "@drasi-agent-router/contracts";
import { sleep } from "@drasi-agent-router/runtime";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { delivery, range, rig, subscribed } from "../support/rig.ts";

const key = ["id"];
const row = (v, id = 1) => ({ id, v });
const [insert, update, remove] = [
  (seq, after) => ({ seq, after }),
  (seq, before, after) => ({ seq, before, after }),
  (seq, before) => ({ seq, before, after: null }),
];

/** Delivers the changes, waiting where there is a number, and gives what the handler saw. */
async function outcomeOf(options, steps, agentOptions = {}) {
  const { r, agent, incarnation, clock, wakes } = await subscribed(agentOptions, options);
  for (const step of steps) {
    await (typeof step === "number" ? clock.advance(step) : r.deliver(agent, delivery({ incarnation, ...step })));
  }
  const { counts } = await r.drained(agent, steps.filter((step) => typeof step !== "number").length);
  const seen = wakes.flatMap(({ changes }) =>
    changes.map(({ op, before, after }) => `${op}${before?.v ?? ""}>${after?.v ?? ""}`),
  );
  return { seen, counts, wakes, letters: await r.deadLetters(agent) };
}

describe("key", () => {
  test("one key never runs twice at once, even through retries and a change of key, while others go on", async () => {
    const [running, order] = [new Set(), []];
    let [overlaps, awake, mostAwake] = [0, 0, 0];
    const onWake = async ({ changes: [{ before, after }], attempt }) => {
      const ids = [...new Set([before?.id ?? after.id, after.id])];
      overlaps += ids.filter((id) => running.has(id)).length;
      for (const id of ids) running.add(id);
      mostAwake = Math.max(mostAwake, ++awake);
      await sleep(clock, 1_000);
      awake--;
      for (const id of ids) running.delete(id);
      if (after.v === 0 && attempt === 1) throw new Error();
      if (ids.includes(1)) order.push(after.v);
    };
    const { r, agent, clock } = await subscribed({ onWake, pacing: { batchSize: 1 } }, { key });
    for (const v of range(3)) await r.emit({ added: [row(v, 1), row(v, 2)] });
    await clock.settle();
    await r.emit({ updated: [{ before: row(2, 1), after: row(3, 9) }] });
    await clock.settle();
    await r.emit({ added: [row(4, 1)] });
    await r.drained(agent, 8);
    expect([overlaps, mostAwake, order]).toEqual([0, 2, [0, 1, 2, 3, 4]]);
  });

  test("a late arrival goes first within 200 ms, and a restarted sequence does not", async () => {
    expect((await outcomeOf({ key }, [insert(2, row("b")), 150, insert(1, row("a"))])).seen).toEqual(["i>a", "i>b"]);
    const waits = { pacing: { batchWaitMs: 10_000 } };
    expect((await outcomeOf({ key }, [insert(9, row("a")), 250, insert(1, row("b"))], waits)).seen).toEqual([
      "i>a",
      "i>b",
    ]);
  });
});

describe("coalesce", () => {
  const [a, b, c] = [row("a"), row("b"), row("c")];
  test.each([
    ["updates keep the first before and the last after", [update(1, a, b), update(2, b, c)], ["ua>c"]],
    ["an insert takes its updates", [insert(1, a), update(2, a, b)], ["i>b"]],
    ["a delete takes the updates before it", [update(1, a, b), remove(2, b)], ["da>"]],
    ["an insert and its later delete cancel", [insert(1, a), update(2, a, b), remove(3, b)], []],
    ["a delete and an insert in one sequence are a replacement", [insert(1, b), 500, remove(1, a)], ["ua>b"]],
    ["in one sequence, an update follows an insert", [update(1, a, b), insert(1, a)], ["i>b"]],
    ["in one sequence, a delete follows an update", [remove(1, b), update(1, a, b)], ["da>"]],
    ["in one sequence, an update follows a replacement", [insert(1, b), update(1, b, c), remove(1, a)], ["ua>c"]],
    ["other keys stay apart", [insert(1, a), insert(2, row("b", 2))], ["i>a", "i>b"]],
    ["keys are compared by type", [insert(1, a), insert(2, row("b", "1"))], ["i>a", "i>b"]],
    [
      "changes that lack the key are never merged",
      [insert(1, { v: "a" }), insert(2, { v: "b" }), insert(3, row("c", null)), remove(4, row("c", null))],
      ["i>a", "i>b", "i>c", "dc>"],
    ],
    [
      "nothing merges across a change of key",
      [insert(1, a), update(2, a, row("b", 2)), insert(3, c)],
      ["i>a", "ua>b", "i>c"],
    ],
  ])("%s", async (_, steps, expected) => {
    const { seen, counts } = await outcomeOf({ key, coalesce: true }, steps);
    expect(seen).toEqual(expected);
    expect(counts.merged).toBe(steps.filter((step) => step.seq).length - expected.length);
  });

  test("waits for quiet, but no longer than its longest wait", async () => {
    const steps = range(8).flatMap((n) => [update(n + 1, row(n), row(n + 1)), 900]);
    const { seen } = await outcomeOf({ key, coalesce: { quietMs: 1_000, waitMsMax: 4_000 } }, steps);
    expect(seen).toEqual(["u0>5", "u5>8"]);
  });

  test("filters see the merged change", async () => {
    const { seen, counts } = await outcomeOf({ key, coalesce: true, changed: ["v"] }, [
      update(1, a, b),
      update(2, b, a),
    ]);
    expect([seen, counts.filtered]).toEqual([[], 2]);
  });
});

describe("where and changed", () => {
  test.each([
    [
      'op == "u" && after.v > before.v',
      [insert(1, row(5)), update(2, row(5), row(6)), update(3, row(6), row(1))],
      ["u5>6"],
    ],
    ["after.v > 2.5", [insert(1, row(2)), insert(2, row(3)), remove(3, row(3))], ["i>3"]],
    [
      "after.v == 9007199254740993",
      [insert(1, row(9007199254740992n)), insert(2, row(9007199254740993n))],
      ["i>9007199254740993"],
    ],
    ["after.v * 2.0 == 50.0", [insert(1, row(new JsonNumber("25.0")))], ["i>25"]],
    ['after.v.exists(tag, tag.matches("^f"))', [insert(1, row(["fragile"])), insert(2, row(["heavy"]))], ["i>fragile"]],
  ])("%s", async (where, steps, expected) => {
    const { seen, counts } = await outcomeOf({ where }, steps);
    expect([seen, counts.filtered]).toEqual([expected, steps.length - expected.length]);
  });

  test("a row that the expression cannot judge is a dead letter, not a silent miss", async () => {
    expect((await outcomeOf({ where: "after.typo > 1" }, [insert(1, row(1))])).letters).toMatchObject([
      { reason: "filter_failed" },
    ]);
  });

  test("changed lets inserts and deletes through, and updates of those columns", async () => {
    const steps = [
      insert(1, row("a")),
      update(2, row("a"), { ...row("a"), x: 1 }),
      update(3, row("a"), row("b")),
      remove(4, row("b")),
    ];
    expect((await outcomeOf({ changed: ["v"] }, steps)).seen).toEqual(["i>a", "ua>b", "db>"]);
  });

  test("bad options are refused at subscribe time, with nothing stored", async () => {
    const agent = await (await rig()).start();
    const nested = (levels) => `${"(".repeat(levels)}true${")".repeat(levels)}`;
    const wheres = [
      "after.v ==",
      "depot == 1",
      "nope(after)",
      "1 + 1",
      "op",
      "1 / 0 == 1",
      nested(17),
      "true".padEnd(2_001),
    ];
    for (const options of [
      ...wheres.map((where) => ({ where })),
      { coalesce: true },
      { catchUp: "latest" },
      { key: [] },
      { expiresAt: 0 },
      { schema: {} },
    ]) {
      await expect(agent.subscribe("parcels", options)).rejects.toMatchObject({ code: "invalid_arguments" });
    }
    expect(await agent.listSubscriptions()).toEqual([]);
    await agent.subscribe("parcels", { where: nested(16).padEnd(2_000) });
  });
});

describe("catchUp", () => {
  async function afterDowntime(catchUp, count) {
    const { r, agent, clock, wakes } = await subscribed({}, { key, catchUp });
    await clock.until(agent.stop());
    for (const v of range(count)) {
      await r.emit({ added: [row(v, 1), row(v, 2)] });
      await clock.advance(60_000);
    }
    const { counts } = await r.drained(await r.start(), 2 * count);
    return [wakes.flatMap(({ changes }) => changes.map(({ after }) => after.v)), counts];
  }

  test("all", async () => {
    expect(await afterDowntime("all", 3)).toMatchObject([[0, 0, 1, 1, 2, 2], { handled: 6 }]);
  });

  test("the latest per key, from a backlog of several pages", async () => {
    expect(await afterDowntime("latest", 1_200)).toMatchObject([[1_199, 1_199], { handled: 2, merged: 2_398 }]);
  });

  test("none older than an age", async () => {
    expect(await afterDowntime({ ageMsMax: 90_000 }, 3)).toMatchObject([[2, 2], { handled: 2, expired: 4 }]);
  });

  test("latest leaves live changes alone", async () => {
    const tsMs = Date.UTC(2027, 0);
    expect(
      (
        await outcomeOf(
          { key, catchUp: "latest" },
          [1, 2].map((n) => ({ ...insert(n, row(n)), tsMs })),
        )
      ).seen,
    ).toEqual(["i>1", "i>2"]);
  });
});

test("a schema shapes the rows, and a row that fails it is a dead letter that does not quote it", async () => {
  const schema = z.object({
    v: z
      .string()
      .refine(async (v) => v !== "SECRET", "SECRET")
      .toUpperCase(),
  });
  const { seen, letters } = await outcomeOf({ schema }, [insert(1, row("a")), update(2, row("a"), row("SECRET"))]);
  expect([seen, letters]).toMatchObject([
    ["i>A"],
    [{ reason: "invalid_row", detail: expect.not.stringContaining("SECRET") }],
  ]);
});

test("a subscription's own handler is used, and after a restart its changes wait until it is given again", async () => {
  const own = [];
  const options = { onWake: ({ changes }) => own.push(changes[0].after.v) };
  const { r, agent, clock, wakes } = await subscribed({}, options);
  await r.emit({ added: [row("a")] });
  await r.drained(agent, 1);
  await clock.until(agent.stop());
  await r.emit({ added: [row("b")] });
  const restarted = await r.start();
  await clock.advance(60_000);
  expect(own).toEqual(["a"]);
  await restarted.subscribe("parcels", options);
  await r.drained(restarted, 2);
  expect([own, wakes]).toEqual([["a", "b"], []]);
});

test("a query's options apply to whoever subscribes to it", async () => {
  const queries = { parcels: { key, coalesce: true } };
  expect((await outcomeOf({}, [insert(1, row("a")), update(2, row("a"), row("b"))], { queries })).seen).toEqual([
    "i>b",
  ]);
});

test("at expiresAt, waiting changes expire and the rule is removed", async () => {
  const r = await rig();
  const agent = await r.start();
  await agent.subscribe("parcels", { expiresAt: new Date(r.clock.now() + 10_000) });
  await agent.pause();
  await r.emit({ added: [row("a")] });
  await r.clock.advance(9_000);
  expect((await agent.status()).waiting).toBe(1);
  await r.clock.advance(40_000);
  expect([(await agent.status()).counts.expired, await r.rules(), await agent.listSubscriptions()]).toEqual([
    1,
    [],
    [],
  ]);
});

describe("fixed subscriptions", () => {
  test("are made, changed and ended at start to match the code, and are locked", async () => {
    const r = await rig();
    const first = await r.start({ subscriptions: { parcels: { operations: ["i"] }, vans: {} } });
    const [rule] = await r.rules();
    await expect(first.unsubscribe("vans")).rejects.toMatchObject({ code: "locked" });
    await expect(first.subscribe("parcels")).rejects.toMatchObject({ code: "locked" });
    await r.clock.until(first.stop());
    const second = await r.start({ subscriptions: { parcels: { operations: ["d"] } } });
    expect(await r.rules()).toEqual([{ ...rule, operations: ["d"] }]);
    expect(await second.listSubscriptions()).toMatchObject([{ queryId: "parcels", fixed: true, status: "active" }]);
  });

  test("are made once a router that was out of reach at start is back", async () => {
    const r = await rig();
    r.onCall = () => Promise.reject(new Error());
    await r.start({ subscriptions: { parcels: {} } });
    r.onCall = (_, proceed) => proceed();
    await r.clock.advance(60_000);
    expect(await r.rules()).toHaveLength(1);
  });

  test.each([
    [{ typo: {} }, "unknown_query"],
    [{ parcels: { where: "(" } }, "invalid_arguments"],
  ])("fail the start when they cannot work (%o)", async (subscriptions, code) => {
    await expect((await rig()).start({ subscriptions })).rejects.toMatchObject({ code });
  });
});
