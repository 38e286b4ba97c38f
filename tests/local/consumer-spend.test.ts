import { RetryAfter } from "@drasi-agent-router/consumer";
import { sleep } from "@drasi-agent-router/runtime";
import { describe, expect, test } from "vitest";
import { never, range, rig } from "../support/rig.ts";
import { admitted, hour, idsIn, laneOf, minute, rows } from "../support/scheduling.ts";
import { changesIn, tableRig, whyOf } from "../support/table-rig.ts";

const day = 24 * hour;
const oneByOne = { batchSize: 1 };

async function started(options, parcels = {}) {
  const r = await tableRig({ hasRows: false });
  const settings = { subscriptions: { parcels: { key: ["id"], ...parcels }, vans: {} }, pacing: oneByOne, ...options };
  return { r, settings, agent: await r.start(settings) };
}

describe("spend", () => {
  const spend = { tokensMax: 5_000, reserve: { tokens: 1_000 } };

  test("holds a cap with wakes at once, says why the rest wait, and counts a charge for a day", async () => {
    const onWake = (wake) => sleep(r.clock, 1_000).then(() => wake.report({ tokens: 1_000 }));
    const { r, agent } = await started({ spend, onWake });
    await r.put(rows(8));
    await r.clock.advance(minute);
    expect(r.wakes.map(({ spendLeft }) => spendLeft.tokens)).toEqual([2_000, 2_000, 2_000, 2_000, 1_000]);
    expect((await agent.status()).spend).toEqual({ used: { tokens: 5_000, cost: 0 }, left: { tokens: 0 } });
    expect(await laneOf(agent)).toMatchObject({ state: "over_budget", limit: "tokens", until: expect.any(Number) });
    expect(await whyOf(agent, 7)).toEqual(["waiting_for_budget"]);
    expect(Math.floor(((await laneOf(agent)).until - r.wakes[0].at) / minute)).toBe(day / minute);
  });

  test("gives back what a wake did not use, and keeps money exact", async () => {
    const options = { spend: { costMax: 3, reserve: { cost: 0.2 } }, pacing: { ...oneByOne, concurrency: 1 } };
    const { r, agent } = await started({ ...options, onWake: ({ report }) => report({ cost: 0.1 }) });
    await r.put(rows(40));
    await r.clock.advance(minute);
    // In floating point, 28 tenths and a reserve come to more than 3.
    expect(r.wakes).toHaveLength(29);
    expect((await agent.status()).spend).toEqual({ used: { tokens: 0, cost: 2.9 }, left: { cost: 0.1 } });
  });

  const fail = () => Promise.reject(new Error("no"));
  test.each([
    ["reports twice", 500, ({ report }) => (report({ tokens: 200 }), report({ tokens: 300 }))],
    ["reports more than its reserve", 9_000, ({ report }) => report({ tokens: 9_000 })],
    ["reports nothing", 1_000, () => {}],
    ["reports only another unit", 1_000, ({ report }) => report({ cost: 1 })],
    ["reports and then fails", 300, ({ report }) => (report({ tokens: 300 }), fail())],
    ["reports what is no number", 1_000, ({ report }) => report({ tokens: Number.NaN })],
    ["reports and then times out", 1_000, ({ report }) => (report({ tokens: 300 }), never())],
  ])("a wake that %s is charged %i", async (_, tokens, onWake) => {
    const { r, agent } = await started({ spend, onWake, timeoutMs: 1_000, retry: { attemptsMax: 1 } });
    await r.put(rows(1));
    expect((await r.idle(agent)).spend.used.tokens).toBe(tokens);
    for await (const record of agent.audit()) expect(record.spend.tokens).toBe(tokens);
  });

  test("a crash keeps the reservations, a group's too", async () => {
    const groups = { groupBy: ["id"], perGroup: { tokensMax: 1_000 } };
    const { r, agent, settings } = await started({ spend, onWake: never }, groups);
    await r.put(rows(3));
    await r.clock.advance(1_000);
    const next = await r.crashAndStart(agent, { ...settings, onWake() {} });
    expect(await next.status()).toMatchObject({
      spend: { used: { tokens: 3_000 } },
      waiting: 3,
      lanes: [{ cappedGroups: 3 }, {}],
    });
    expect(r.wakes).toHaveLength(3);
  });

  test("a subscription's cap holds back no other, and drop drops nothing for it", async () => {
    const { r, agent } = await started({ pacing: { ...oneByOne, overBudget: "drop" } }, { spend });
    await r.put(rows(8));
    await r.put(rows(8), "vans");
    await r.clock.advance(minute);
    expect(await agent.status()).toMatchObject({ waiting: 3, counts: { handled: 13, dropped: 0 } });
    expect(r.wakes.find(({ queryId }) => queryId === "vans")).not.toHaveProperty("spendLeft");
  });

  test("a clock that is set back frees no budget, and holds none for longer", async () => {
    const { r, agent } = await started({ spend: { ...spend, periodMs: 5 * minute } });
    await r.put(rows(6));
    await r.clock.advance(minute);
    r.clock.stepTimeOfDay(-day);
    await r.clock.advance(3 * minute);
    expect(r.wakes).toHaveLength(5);
    await r.idle(agent, 2 * minute);
  });

  test.each([
    [{ spend: { tokensMax: 9 } }, "tokensMax of the agent's spend needs spend.reserve.tokens"],
    [{ spend: { costMax: 1, reserve: { cost: 2 } } }, "spend.reserve.cost is over costMax of the agent's spend"],
    [{ spend, subscriptions: { vans: { spend: { tokensMax: 999 } } } }, "over tokensMax of the subscription's spend"],
    [{ subscriptions: { vans: { groupBy: ["c"], perGroup: { costMax: 1 } } } }, "costMax of perGroup needs"],
    [{ subscriptions: { vans: { perGroup: { wakesMax: 1 } } } }, "perGroup needs groupBy"],
  ])("%j is refused", async (options, words) => {
    await expect((await rig()).start(options)).rejects.toThrow(words);
  });
});

describe("groups", () => {
  const byCustomer = { key: undefined, groupBy: ["customer"] };
  const of = (customer, count, from = 0) => range(count, from).map((id) => ({ id, customer }));
  const customersOf = ({ changes }) => [...new Set(changes.map(({ after }) => after.customer))].join();

  test("one customer sends 100,000 changes, and another's single change takes the next free place", async () => {
    const { r, agent } = await started({ pacing: {}, onWake: () => sleep(r.clock, 20_000) }, byCustomer);
    for (const from of range(10)) await r.put(of("flood", 10_000, from * 10_000));
    await admitted(r, agent, 100_000);
    await r.clock.advance(30_000);
    await r.put(of("quiet", 1, -1));
    await r.clock.advance(500);
    const before = r.wakes.length;
    await r.clock.until(() => r.wakes.length > before);
    expect(customersOf(r.wakes[before])).toBe("quiet");
  }, 300_000);

  test("a wake never mixes groups, and groups take turns", async () => {
    const { r, agent } = await started({ pacing: { concurrency: 1, batchSize: 2, batchWaitMs: 0 } }, byCustomer);
    await agent.pause();
    await r.put([...of("a", 6), ...of("b", 3, 10), ...of(null, 2, 20)]);
    await agent.resume();
    await r.idle(agent);
    expect(r.wakes.map(({ changes }) => changes.map(({ after }) => after.id).join())).toEqual([
      "0,1",
      "10,11",
      "20,21",
      "2,3",
      "12",
      "4,5",
    ]);
  });

  test("a misspelt column mixes no customers: its rows are dead letters that name it", async () => {
    const { r, agent } = await started({}, { groupBy: ["customerId"] });
    await r.put(of("a", 1));
    await r.idle(agent);
    expect(r.wakes).toEqual([]);
    expect(await r.deadLetters(agent)).toMatchObject([
      { reason: "invalid_row", detail: expect.stringContaining("customerId") },
    ]);
  });

  test("perGroup.concurrency leaves the other places to the others", async () => {
    const { r } = await started({ onWake: never }, { ...byCustomer, perGroup: { concurrency: 1 } });
    await r.put([...of("a", 9), ...of("b", 9, 10)]);
    await r.clock.advance(minute);
    expect(r.wakes.map(customersOf)).toEqual(["a", "b"]);
  });

  test.each([
    [{ wakesMax: 2 }, 2 * minute],
    [{ costMax: 1 }, 3 * minute],
  ])(
    "perGroup %j holds back only its group, through a restart, until its period is over",
    async (perGroup, periodMs) => {
      const [spend, pacing] = [
        { reserve: { cost: 0.5 }, periodMs: 3 * minute },
        { ...oneByOne, wakesPeriodMs: 2 * minute },
      ];
      const { r, agent, settings } = await started({ spend, pacing }, { groupBy: ["customer"], perGroup });
      await r.put(of("a", 3));
      await r.clock.advance(1_000);
      const next = await r.crashAndStart(agent, settings);
      await r.put(of("new", 1, 10));
      await r.clock.advance(1_000);
      expect(idsIn(r.wakes)).toEqual([0, 1, 10]);
      expect(await laneOf(next)).toMatchObject({ state: "ready", cappedGroups: 1 });
      expect((await next.explain({ queryId: "parcels", key: { id: 2 } })).detail).toContain("perGroup");
      await r.idle(next, periodMs);
      expect(r.wakes[3].at - r.wakes[0].at).toBeGreaterThan(periodMs);
    },
  );

  test("2,000 groups' records leave the journal when they no longer count", async () => {
    const pacing = { wakesMax: 1e6, wakesPeriodMs: minute, concurrency: 1_000 };
    const { r, agent } = await started(
      { pacing, journal: { itemsMax: 2_500 } },
      { groupBy: ["id"], perGroup: { wakesMax: 1 } },
    );
    for (const from of [0, 2_000]) {
      await r.put(rows(2_000, from));
      await r.clock.advance(5_000);
      expect(await agent.status()).toMatchObject({ waiting: 0, counts: { handled: from + 2_000 } });
      await r.clock.advance(2 * minute);
    }
  });

  test("a customer whose every wake is put off does not use up the room for retries", async () => {
    const onWake = (wake) => customersOf(wake) === "a" && Promise.reject(new RetryAfter(hour));
    const { r } = await started({ onWake }, byCustomer);
    await r.put(of("a", 200));
    await r.clock.advance(minute);
    await r.put(of("b", 1, 200));
    await r.clock.advance(1_000);
    expect(customersOf(r.wakes.at(-1))).toBe("b");
  });

  test("a row that moves to another customer keeps its order, and is never merged across them", async () => {
    const { r, agent } = await started({ pacing: {} }, { groupBy: ["customer"], coalesce: true });
    await r.put([...of("a", 2), ...of("b", 1, 2)]);
    await r.put(of("b", 1));
    await r.idle(agent);
    expect(r.wakes.map(customersOf).every((each) => each.length === 1)).toBe(true);
    expect(changesIn(r.wakes).flatMap(({ after }) => (after.id === 0 ? after.customer : []))).toEqual(["a", "b"]);
  });
});
