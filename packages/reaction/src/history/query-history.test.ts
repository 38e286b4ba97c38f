import { manualClock, memoryWorld, recordingLogger, seededRandom } from "@drasi-agent-router/runtime/testing";
import { expect, test } from "vitest";
import { readPackedEvent, wrapPackedEvent } from "../intake/intake.ts";
import { packChanges } from "../intake/pack-changes.ts";
import { Histories } from "./histories.ts";

const hour = 3_600_000;
/** Two rows of this size fill a node, so a few hundred events make a tree of several levels. */
const wide = 6_000;
const range = (count, from = 0) => Array.from({ length: count }, (_, n) => from + n);
const row = (id, chars = 0) => `{"id":${id},"note":"${`secret-${id}-`.padEnd(chars, chars > wide ? "é" : "x")}"}`;
const inserts = (...rows) => rows.map((after) => ({ after }));
function event(sequence, changes, sourceTimeMs = sequence) {
  const json = packChanges({ queryId: "q", sequence, sourceTimeMs, changes });
  return readPackedEvent(Buffer.from(wrapPackedEvent({ id: "1", queryId: "q", json })), "q");
}

function setUp(given = {}, seed = 1) {
  const clock = manualClock();
  const world = memoryWorld({ clock, random: seededRandom(seed) });
  const self = { clock, world, key: ["id"], settings: { keepMs: 24 * hour, bytesMax: 2 ** 28, ...given } };
  const replica = () =>
    new Histories({
      storage: world.backend(),
      log: recordingLogger(),
      owner: "o",
      keyOf: () => self.key,
      settingsOf: () => self.settings,
    });
  const stored = async () =>
    (await Promise.all(world.state.keys().map((key) => world.state.get(key)))).map(({ value }) => value);
  return Object.assign(self, { replica, history: replica().of("q"), stored });
}

async function readAll(history, options = {}, from?) {
  const [changes, gapsAt] = [[], []];
  let page = { cursor: from ?? (await (options.isNewestFirst ? history.end() : history.cursorAt(0))), hasMore: true };
  while (page.hasMore) {
    page = await history.read(page.cursor, options);
    if (page.hasGap) gapsAt.push(changes.length);
    changes.push(...page.changes);
  }
  return {
    changes,
    gapsAt,
    cursor: page.cursor,
    ids: changes.map(({ before, after }) => JSON.parse(after ?? before).id),
  };
}

test("changes come back as they were sent, with their positions, from any cursor and in either direction", async () => {
  const { history } = setUp();
  const [big, spaced] = ['{"id":1,"n":9007199254740993,"x":25.0}', '{\r\n\t"id": 2, "s": "a\\tb\\n"}'];
  await history.append(
    event(7, [{ before: row(3) }, { before: big, after: spaced }, ...inserts(big, row(4, 400_000))]),
  );
  await history.append(event(8, inserts(...range(5_000, 10).map((id) => row(id, 60)))));
  const { changes } = await readAll(history, { changesMax: 777 });
  expect(changes.slice(0, 4)).toMatchObject([
    { op: "i", position: 0, sequence: "7", sourceTimeMs: 7, after: big },
    { op: "i", position: 1, after: row(4, 400_000) },
    { op: "u", position: 0, before: big, after: '{   "id": 2, "s": "a\\tb\\n"}' },
    { op: "d", position: 0, before: row(3) },
  ]);
  expect(changes.slice(4).map(({ position }) => position)).toEqual(range(5_000));
  for (const index of [0, 1, 3, 2_000, 5_003]) {
    const rest = await readAll(history, {}, changes[index].cursor);
    expect([rest.changes.length, rest.changes[0], rest.gapsAt]).toEqual([5_003 - index, changes[index + 1], []]);
  }
  const { ids } = await readAll(history, { isNewestFirst: true, changesMax: 777 });
  expect(ids).toEqual([...range(5_000, 10).reverse(), 3, 2, 4, 1]);
});

test("a time is found in four reads among thousands of nodes' worth, and a copy of any event is kept once", async () => {
  const { history, clock, world } = setUp();
  const start = clock.now();
  const send = (id) => history.append(event(id, inserts(row(id, wide))));
  for (const id of range(3_300)) await send(id).then(() => clock.stepTimeOfDay(1_000));
  let reads = 0;
  world.intercept((call, proceed) => ((reads += call.kind === "get" ? 1 : 0), proceed()));
  for (const id of [0, 1, 1_500, 3_299]) {
    reads = 0;
    const cursor = await history.cursorAt(start + id * 1_000 - 1);
    expect(reads).toBeLessThanOrEqual(4);
    expect((await readAll(history, { until: start + id * 1_000 }, cursor)).ids).toEqual([id]);
  }
  const end = await history.end();
  for (const id of [0, 1_500, 3_299]) await send(id);
  expect(await history.end()).toBe(end);
  await history.append(event(1_500, inserts(row(1))));
  expect((await readAll(history, {}, end)).ids).toEqual([1]);
});

test("a thousand appends at once, at two replicas, are each kept once", async () => {
  const { history, replica, clock } = setUp();
  const both = [history, replica().of("q")];
  const appends = range(500).flatMap((id) => both.map((each) => each.append(event(id, inserts(row(id, 1_000))))));
  await clock.until(Promise.all(appends));
  expect((await readAll(history)).ids.sort((a, b) => a - b)).toEqual(range(500));
});

test("what is too old is deleted, and a cursor or a time before it gives a gap", async () => {
  const { history, clock, world, stored } = setUp({ keepMs: hour });
  const [first, start] = [await history.end(), clock.now()];
  for (const id of range(200)) await history.append(event(id, inserts(row(id, id % 10 ? wide : 20_000))));
  const middle = await history.end();
  clock.stepTimeOfDay(hour);
  await history.append(event(200, inserts(row(200))));
  clock.stepTimeOfDay(1);
  await history.trim();
  expect(await readAll(history, {}, first)).toMatchObject({ ids: [200], gapsAt: [0] });
  expect(await readAll(history, {}, await history.cursorAt(start))).toMatchObject({ ids: [200], gapsAt: [0] });
  expect(await readAll(history, {}, await history.cursorAt(start + 1))).toMatchObject({ ids: [200], gapsAt: [] });
  expect(await readAll(history, {}, middle)).toMatchObject({ ids: [200], gapsAt: [] });
  expect([world.state.keys().length, (await stored()).join().match(/secret-\d+/g)]).toEqual([2, ["secret-200"]]);
});

test("the bound in bytes holds as it is written, and the newest changes stay", async () => {
  const { history, clock, stored } = setUp({ bytesMax: 1_000_000 });
  for (const id of range(400)) {
    await history.append(event(id, inserts(`{"id":${id},"n":"${"x".repeat(id % 7 ? wide : 50_000)}"}`)));
    await clock.settle();
  }
  const { ids } = await readAll(history);
  expect(ids).toEqual(range(ids.length, 400 - ids.length));
  expect((await stored()).join("").length).toBeGreaterThan(850_000);
  expect((await stored()).join("").length).toBeLessThan(1_050_000);
});

test("a marked gap, a lost document, another history's cursor and a store that went back each give a gap", async () => {
  const { history, world, clock, replica } = setUp();
  const start = await history.end();
  await history.append(event(1, inserts(row(1))));
  await history.markGap();
  await history.append(event(2, inserts(row(2, 20_000))));
  await history.append(event(3, inserts(row(3))));
  expect(await readAll(history, {}, start)).toMatchObject({ ids: [1, 2, 3], gapsAt: [1] });
  await world.state.delete(world.state.keys().find((key) => key.endsWith("-0")));
  expect(await readAll(history, {}, start)).toMatchObject({ ids: [1, 3], gapsAt: [1] });
  expect((await history.read(await setUp({}, 2).history.end())).hasGap).toBe(true);

  const headKey = world.state.keys().toSorted((a, b) => b.length - a.length)[0];
  const before = await world.state.get(headKey);
  clock.stepTimeOfDay(1);
  await history.append(event(4, inserts(row(4))));
  const cursor = await history.end();
  await world.state.put(headKey, before.value, (await world.state.get(headKey)).version);
  clock.stepTimeOfDay(1);
  const other = replica().of("q");
  for (const id of [5, 6]) await other.append(event(id, inserts(row(id))));
  expect(await readAll(other, {}, cursor)).toMatchObject({ ids: [5, 6], gapsAt: [0] });
  await expect(other.read("nonsense")).rejects.toMatchObject({ code: "invalid_arguments" });
});

test("a reader who starts within a gap is told of it, and one who starts after a dropped event is not", async () => {
  const { history, clock } = setUp();
  const gapsFromNow = async (id) => {
    clock.stepTimeOfDay(1_000);
    const since = clock.now();
    await history.append(event(id, inserts(row(id))));
    const { ids, gapsAt } = await readAll(history, {}, await history.cursorAt(since));
    return [ids, gapsAt];
  };
  await history.markGap();
  await history.note("a note");
  expect(await gapsFromNow(1)).toEqual([[1], [0]]);
  await history.markGap("dropped");
  expect(await gapsFromNow(2)).toEqual([[2], []]);
});

test("forget erases a row from every kind of document, and a redelivery does not bring it back", async () => {
  const { history, stored } = setUp();
  const events = [
    event(1, inserts(row(7, 400_000))),
    event(2, inserts(...range(3_000).map((id) => row(id, 60)))),
    ...range(120, 10).map((sequence) => event(sequence, inserts(row(sequence % 10, wide)))),
    event(200, [{ before: row(7), after: row(70) }, { before: '{"\\u0069d":"7","note":"secret-7-"}' }]),
    event(201, inserts('{"id" : 7.0,"note":"secret-7-"}', '{"id":8,"of":{"id":7}}')),
  ];
  for (const each of events) await history.append(each);
  const before = (await readAll(history)).changes;
  const own = (await readAll(history, { key: { id: "7" } })).changes;
  expect([own.length, await history.forget({ id: "7" }), await history.forget({ id: "7" })]).toEqual([17, 17, 0]);
  for (const each of events) await history.append(each);
  const cursors = new Set(own.map(({ cursor }) => cursor));
  expect((await readAll(history)).changes).toEqual(before.filter(({ cursor }) => !cursors.has(cursor)));
  expect((await stored()).filter((text) => text.includes("secret-7-"))).toEqual([]);
});

test("a search by the query's key reads few documents, and one by other columns finds its row too", async () => {
  const rig = setUp();
  const { history, world } = rig;
  const idsOf = (sequence) => range(sequence % 50 ? 10 : 500, sequence * 500);
  const send = (sequence) => history.append(event(sequence, inserts(...idsOf(sequence).map((id) => row(id, 500)))));
  for (const sequence of range(600)) await send(sequence);
  rig.key = ["note"];
  for (const sequence of range(6, 600)) await send(sequence);
  let reads = 0;
  world.intercept((call, proceed) => ((reads += call.kind === "get" ? 1 : 0), proceed()));
  for (const id of [0, 499, 503, 150_499, 301_001]) {
    reads = 0;
    expect((await readAll(history, { key: { id } })).ids).toEqual([id]);
    expect(reads).toBeLessThan(world.state.keys().length / 5);
  }
  expect((await readAll(history, { key: { note: JSON.parse(row(503, 500)).note } })).ids).toEqual([503]);
});

test("a row that is forgotten while its entry is being sealed stays forgotten", async () => {
  const { history, replica, world, stored } = setUp();
  const stop = world.intercept(async (call, proceed) => {
    if (call.kind !== "put" || !call.key.endsWith("-0")) return proceed();
    stop();
    expect(await replica().of("q").forget({ id: 0 })).toBe(1);
    return proceed();
  });
  for (const id of range(6)) await history.append(event(id, inserts(row(id, wide))));
  expect((await readAll(history)).ids).toEqual([1, 2, 3, 4, 5]);
  expect((await stored()).filter((text) => text.includes("secret-0-"))).toEqual([]);
});

test("a history that is switched off has a gap there, can be erased from, and ages out", async () => {
  const rig = setUp({ keepMs: hour });
  const { clock, settings } = rig;
  for (const id of [1, 2]) await rig.history.append(event(id, inserts(row(id))));
  const cursor = await rig.history.end();
  rig.settings = undefined;
  const restarted = rig.replica();
  restarted.start();
  await clock.settle();
  expect([restarted.of("q"), await (await restarted.stored("q")).forget({ id: 1 })]).toEqual([undefined, 1]);
  expect((await rig.history.read(cursor)).hasGap).toBe(true);
  await clock.advance(settings.keepMs + 120_000);
  expect((await rig.stored()).join()).not.toContain("secret");
  await restarted.stop();
  expect(clock.timerCount()).toBe(0);
});

test.each(range(12))(
  "through failed and lost writes, each event is kept once and nothing is stranded (seed %i)",
  async (seed) => {
    const { replica, world, clock, stored } = setUp({ keepMs: hour }, seed);
    const random = seededRandom(seed + 100);
    const heal = world.intercept(async (_, proceed) => {
      const roll = random();
      if (roll < 0.03) throw new Error("down");
      for (let turns = Math.floor(random() * 30); turns > 0; turns--) await Promise.resolve();
      const result = await proceed();
      if (roll < 0.06) throw new Error("reply lost");
      return result;
    });
    const replicas = [replica().of("q"), replica().of("q")];
    async function deliver(id) {
      const sent = event(id, inserts(`{"id":${id},"note":"secret${"x".repeat([10, wide, 20_000][id % 3])}"}`));
      const context = { id: `${id % 2}`, text: `${id % 2}`.repeat(id % 2 ? 9_000 : 1) };
      const tryOnce = () =>
        replicas[random() < 0.5 ? 0 : 1].append(sent, { context }).then(
          () => true,
          () => false,
        );
      while (!(await tryOnce()));
    }
    for (const from of range(30)) {
      await clock.until(Promise.all([...range(4, from * 4).map(deliver), replicas[from % 2].trim()]));
    }
    heal();
    expect((await readAll(replicas[0])).ids.sort((a, b) => a - b)).toEqual(range(120));
    for (const id of [0, 57, 118, 119]) {
      const found = [];
      for await (const { change } of (await replicas[1].search({ id })).found) found.push(change.context[0]);
      expect(found).toEqual([`${id % 2}`]);
    }
    clock.stepTimeOfDay(2 * hour);
    await replica().of("q").trim();
    expect((await stored()).filter((text) => text.includes("secret"))).toEqual([]);
    expect(world.state.keys().length).toBeLessThanOrEqual(3);
  },
);

test.each([0, 400_000])("an event of %i characters waits for its condition, and holds up no other", async (chars) => {
  const { history, stored } = setUp();
  const decide = [];
  const appends = [1, 2].map((id) =>
    history.append(event(id, inserts(row(id, chars))), { onlyIf: new Promise((resolve) => decide.push(resolve)) }),
  );
  await history.append(event(3, inserts(row(3))));
  expect((await readAll(history)).ids).toEqual([3]);
  decide[0](true);
  decide[1](false);
  await Promise.all(appends);
  expect((await readAll(history)).ids).toEqual([3, 1]);
  expect((await stored()).some((text) => text.includes("secret-2"))).toBe(false);
});
