import { GiveUp } from "@drasi-agent-router/consumer";
import { sleep } from "@drasi-agent-router/runtime";
import { expect, test } from "vitest";
import { range } from "../support/rig.ts";
import { idsIn, laneOf, minute, rows } from "../support/scheduling.ts";
import { brief, changesIn, tableRig, whyOf } from "../support/table-rig.ts";

const fromCurrent = { key: ["id"], from: "current" };
const sorted = (ids) => ids.toSorted((a, b) => a - b);
const roomy = { wakesMax: 1e6, batchSize: 200 };

/** Calls back before each page of rows is asked for, with how many have been. */
function beforeEachPage(agent, step) {
  const post = agent.backend.postToRouter.bind(agent.backend);
  let pages = 0;
  agent.backend.postToRouter = async (request) => {
    if (JSON.parse(request.body).read === "page") await step(pages++);
    return post(request);
  };
}

test("each row comes once as an initial insert, with every digit, and a restart does not begin again", async () => {
  const r = await tableRig();
  await r.put([{ id: 1, big: 9007199254740993n }, { id: 2 }]);
  const settings = { subscriptions: { parcels: fromCurrent } };
  const agent = await r.start(settings);
  await r.idle(agent);
  await r.put({ id: 3 });
  await r.idle(agent);
  await r.idle(await r.crashAndStart(agent, settings));
  const changes = changesIn(r.wakes).toSorted((a, b) => a.after.id - b.after.id);
  expect(changes.map(({ op, after, isInitial }) => [op, after, isInitial])).toEqual([
    ["i", { id: 1, big: 9007199254740993n }, true],
    ["i", { id: 2 }, true],
    ["i", { id: 3 }, undefined],
  ]);
});

test.each([[["i"]], [["i", "u", "d"]]])(
  "with operations %j, an update refreshes a waiting row, a delete cancels it, and where applies",
  async (operations) => {
    const r = await tableRig();
    await r.put(range(5).map((id) => ({ id, n: id === 4 ? 9 : 1 })));
    const agent = r.create({
      subscriptions: { parcels: { ...fromCurrent, operations, where: "op == 'd' || after.n < 9" } },
    });
    await agent.pause();
    await r.clock.until(agent.start());
    await r.clock.advance(1_000);
    await r.put([
      { id: 0, n: 2 },
      { id: 1, n: 9 },
    ]);
    await r.remove(2);
    await agent.resume();
    await r.idle(agent);
    expect(brief(r.wakes).sort()).toEqual(["i0=2", "i3=1"]);
    expect(changesIn(r.wakes).every(({ isInitial }) => isInitial)).toBe(true);
    expect(await whyOf(agent, 2)).toEqual(["stale", expect.any(String)]);
  },
);

test.each([
  ["the process dies", (r, agent, settings) => r.crashAndStart(agent, settings)],
  [
    "an earlier update comes late",
    (r, agent) => r.emit({ updated: [{ before: { id: 0 }, after: { id: 0, n: 1 } }], sequence: 2 }).then(() => agent),
  ],
])("a row that a delete has just cancelled never reaches the handler, though %s", async (_, trouble) => {
  const r = await tableRig();
  await r.put(rows(1));
  const settings = { subscriptions: { parcels: fromCurrent } };
  const agent = await r.start(settings);
  await r.clock.advance(250);
  await r.emit({ deleted: rows(1), sequence: 3 });
  await r.clock.advance(100);
  await r.idle(await trouble(r, agent, settings));
  expect(r.wakes).toEqual([]);
});

test("a live change that the rows show already is dropped, and a newer one goes after its row", async () => {
  const r = await tableRig();
  await r.put(range(3_000).map((id) => ({ id, n: 0 })));
  const agent = r.create({ subscriptions: { parcels: fromCurrent }, pacing: roomy });
  // The first round is in the rows. The second is not, and enters the journal before most of them.
  beforeEachPage(agent, (page) => page < 2 && r.put(range(3_000).map((id) => ({ id, n: page + 1 }))));
  await r.clock.until(agent.start());
  await r.idle(agent);
  expect(brief(r.wakes).sort()).toEqual(
    range(3_000)
      .map((id) => `i${id}=2`)
      .sort(),
  );
});

test("a load that is killed twice goes on where it was, and no key goes back in time", async () => {
  const r = await tableRig();
  await r.put(range(5_000).map((id) => ({ id, n: 0 })));
  const settings = { subscriptions: { parcels: fromCurrent }, pacing: roomy, onWake: () => sleep(r.clock, 100) };
  const loaded = [];
  for (const n of [1, 2]) {
    const agent = r.create(settings);
    beforeEachPage(agent, (page) => page === 1 && new Promise(() => {}));
    await r.clock.until(agent.start());
    await r.put(range(1_000, n * 500).map((id) => ({ id, n })));
    await r.remove(range(100, 4_000 + n * 100));
    await r.clock.advance(15_000);
    const lane = await laneOf(agent);
    expect(lane).toMatchObject({ state: "suspended", cause: "loading_rows" });
    loaded.push(lane.loadedRows);
    agent.backend.crash();
  }
  await r.idle(await r.start(settings));
  expect(loaded[1]).toBeGreaterThan(loaded[0]);
  expect(new Map(changesIn(r.wakes).map(({ after }) => [after.id, after]))).toEqual(r.tables.parcels);
  expect(changesIn(r.wakes)).toHaveLength(r.tables.parcels.size);
});

test("two replicas that load at once give each row once, within the budget, and hold up no other query", async () => {
  const r = await tableRig();
  await r.put(rows(3_000));
  const settings = {
    subscriptions: { parcels: fromCurrent, vans: {} },
    pacing: { wakesMax: 100, wakesPeriodMs: 3 * minute },
  };
  const [agent] = await Promise.all([r.start(settings), r.start(settings)]);
  await r.clock.advance(2 * minute);
  await r.put(rows(1, -1), "vans");
  await r.clock.advance(2_000);
  expect([r.wakes.length, r.wakes.at(-1).queryId]).toEqual([91, "vans"]);
  await r.idle(agent);
  expect(sorted(idsIn(r.wakes))).toEqual(range(3_001, -1));
});

test("a query that restarts its sequences is not taken for what the rows showed", async () => {
  const r = await tableRig();
  await r.emit({ added: rows(1), sequence: 500 });
  const agent = await r.start({ subscriptions: { parcels: fromCurrent } });
  await r.idle(agent);
  await r.clock.advance(minute);
  await r.emit({ added: rows(1, 1), sequence: 1 });
  await r.idle(agent);
  expect(idsIn(r.wakes)).toEqual([0, 1]);
});

test("rows() reads the result and wakes nobody, and resync sends it again under new keys", async () => {
  const r = await tableRig();
  await r.put(rows(2_500));
  const agent = await r.start({ pacing: roomy });
  const ids = [];
  await r.clock.until(
    (async () => {
      for await (const { id } of agent.rows("parcels")) ids.push(id);
    })(),
  );
  expect(sorted(ids)).toEqual(range(2_500));
  await expect(agent.resync("parcels")).rejects.toThrow("needs an active subscription");
  await agent.subscribe("parcels", { key: ["id"] });
  for (const _ of range(2)) {
    await agent.resync("parcels");
    await r.idle(agent);
  }
  expect(new Set(changesIn(r.wakes).map(({ idempotencyKey }) => idempotencyKey)).size).toBe(5_000);
});

test("after a resync, a delete cancels the waiting row and still comes, since the agent may have it", async () => {
  const r = await tableRig();
  await r.put(rows(1));
  const agent = await r.start({ subscriptions: { parcels: { key: ["id"], coalesce: true } } });
  await agent.pause();
  await agent.resync("parcels");
  await r.clock.advance(1_000);
  await r.remove(0);
  await agent.resume();
  await r.idle(agent);
  expect(brief(r.wakes)).toEqual(["d0"]);
});

test("a current row keeps its key and its mark through a redrive", async () => {
  const r = await tableRig();
  await r.put(rows(1));
  const onWake = () => r.wakes.length === 1 && Promise.reject(new GiveUp("no"));
  const agent = await r.start({ subscriptions: { parcels: fromCurrent }, onWake });
  await r.idle(agent);
  await r.clock.until(agent.redriveDeadLetters({}));
  await r.idle(agent);
  expect(r.wakes[1].changes).toEqual(r.wakes[0].changes);
});

test("with a router that has no rows, each way of asking fails at once and says so", async () => {
  const r = await tableRig({ hasRows: false });
  const agent = await r.start({ subscriptions: { vans: { key: ["id"] } } });
  const asks = [
    agent.subscribe("parcels", fromCurrent),
    agent.resync("vans"),
    agent.rows("vans")[Symbol.asyncIterator]().next(),
  ];
  expect((await Promise.allSettled(asks)).map(({ reason }) => reason.code)).toEqual(Array(3).fill("no_rows"));
  expect(await agent.listSubscriptions()).toHaveLength(1);
});
