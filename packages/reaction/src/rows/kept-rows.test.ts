import { packChanges } from "../intake/pack-changes.ts";
import { readPackedEvent, wrapPackedEvent } from "../intake/intake.ts";
import { memoryWorld, seededRandom } from "@drasi-agent-router/runtime/testing";
import { expect, test } from "vitest";
import { emptyStore, snapshot } from "../../../../tests/support/rollback.ts";
import { KeptRows } from "./kept-rows.ts";

const read = (json) =>
  readPackedEvent(Buffer.from(wrapPackedEvent({ id: "1", queryId: "q", json })), "q", { allowNullBefore: true });
const change = (sequence, ...changes) => read(packChanges({ queryId: "q", sequence, sourceTimeMs: sequence, changes }));
const event = (sequence, fields) => read(JSON.stringify({ queryId: "q", sequence, sourceTimeMs: sequence, ...fields }));
const signal = (sequence, kind) => event(sequence, { kind: "control", controlSignal: { kind } });
const grouped = (sequence, before, after) =>
  event(sequence, {
    kind: "change",
    addedResults: [],
    deletedResults: [],
    updatedResults: [{ before, after, grouping_keys: ["depot"] }],
  });
const [a, b, c] = ['{"n":25.0}', '{"n":9007199254740993}', '{"n":"é\\n"}'];
const bootstrap = [signal(1, "bootstrapStarted"), signal(2, "bootstrapCompleted")];

async function setUp(events, { isFedByDrasi = true, bytesMax = 2 ** 24 } = {}) {
  const world = memoryWorld();
  const open = () => new KeptRows({ storage: world.backend(), bytesMax, isFedByDrasi });
  const kept = open();
  const take = async (...more) => {
    for (const each of more) await kept.take(each);
  };
  await take(...events);
  return { world, open, kept, take, stored: async () => (await open().read("q")).rows.toSorted() };
}

test("equal rows repeat, key order does not matter, and a redelivery is not applied", async () => {
  const twice = change(3, { after: a }, { after: a }, { after: '{"x":1,"y":2}' });
  const { open, stored } = await setUp([...bootstrap, twice, change(4, { before: '{"y":2,"x":1}', after: b }), twice]);
  for (const again of [twice, ...bootstrap]) await open().take(again);
  expect(await stored()).toEqual([a, a, b]);
  expect((await open().read("q")).sequence).toBe("4");
});

test("a redelivery too old for a fingerprint is not applied, and a reused sequence is", async () => {
  const events = Array.from({ length: 300 }, (_, n) => change(n + 3, { after: a }));
  const { stored } = await setUp([...bootstrap, ...events, events[0], bootstrap[0], change(302, { after: b })]);
  expect(await stored()).toEqual([...Array(300).fill(a), b]);
});

test("an aggregate keeps one row a group, whatever its before says", async () => {
  const [hull, york] = [(n) => ({ depot: "Hull", n }), (n) => ({ depot: "York", n })];
  const { stored, take } = await setUp([...bootstrap, grouped(3, hull(0), hull(1)), grouped(4, null, york(1))]);
  await take(grouped(6, york(2), york(3)), grouped(5, null, york(2)), grouped(7, null, hull(2)));
  expect(await stored()).toEqual(['{"depot":"Hull","n":2}', '{"depot":"York","n":3}']);
  await take(change(8, { before: '{"depot":"Hull","n":2}' }));
  expect(await stored()).toEqual(['{"depot":"York","n":3}']);
});

test.each([
  [[], /bootstrap was never seen/],
  [[change(7, { after: a }), signal(8, "running")], /bootstrap was never seen/],
  [[bootstrap[0], change(2, { after: a })], /still sending/],
  [[...bootstrap, change(5, { after: a }), change(3, { after: a })], /event 4 has not arrived/],
  [[...bootstrap, change(3, { before: a })], /never added/],
  [[...bootstrap, signal(3, "deleted")], /deleted/],
  [[...bootstrap, change(3, { after: `{"n":"${"x".repeat(400)}"}` })], /grew past/],
])("a partial result is refused until a new bootstrap replaces it (%#)", async (events, cause) => {
  const { stored, take } = await setUp(events, { bytesMax: 100 });
  await expect(stored()).rejects.toMatchObject({ code: "incomplete", message: expect.stringMatching(cause) });
  await take(signal(20, "bootstrapStarted"), change(21, { after: c }), signal(22, "running"));
  expect(await stored()).toEqual([c]);
});

test("a delete that overtakes its insert ends right, and a dropped event does not", async () => {
  const { kept, stored } = await setUp([...bootstrap, change(4, { before: a }), change(3, { after: a }, { after: b })]);
  expect(await stored()).toEqual([b]);
  await kept.miss("q");
  await expect(stored()).rejects.toThrow(/could not be used/);
});

test("a read may be as long as the limit, and no longer", async () => {
  const { stored, take } = await setUp([change(50, { after: a })], { isFedByDrasi: false, bytesMax: `[${a}]`.length });
  expect(await stored()).toEqual([a]);
  await take(change(9, { before: a, after: '{"n":25.00}' }));
  await expect(stored()).rejects.toMatchObject({ code: "too_large" });
});

test.each([1, 2, 3])(
  "two writers that fail at any call store each event whole or not at all (seed %i)",
  async (seed) => {
    const random = seededRandom(seed);
    const { world, open, stored } = await setUp(bootstrap);
    const writers = [open(), open()];
    let [truth, failures, isFaulty] = [[], 0, false];
    world.intercept(async (_call, proceed) => {
      if (!isFaulty || random() > 0.2) return proceed();
      if (random() < 0.5) await proceed();
      throw new Error("lost");
    });
    for (let sequence = 3; sequence < 60; sequence++) {
      const removed = truth.filter(() => random() < 0.4);
      const added = [0, 1].map((n) => `{"id":"${sequence}.${n}","text":"${"😀".repeat(random() ** 6 * 80_000)}"}`);
      const next = [...truth.filter((row) => !removed.includes(row)), ...added].sort();
      const packed = change(sequence, ...removed.map((before) => ({ before })), ...added.map((after) => ({ after })));
      for (let isStored = false; !isStored; failures += Number(!isStored)) {
        isFaulty = true;
        isStored = await writers[Number(random() < 0.2)].take(packed).then(
          () => true,
          () => false,
        );
        isFaulty = false;
        expect((isStored ? [next] : [truth, next]).map(String).includes(String(await stored()))).toBe(true);
      }
      truth = next;
    }
    expect(failures).toBeGreaterThan(10);
  },
);

test("an event costs as much with 50,000 rows as with 10, and old pages are deleted", async () => {
  async function costWith(rowCount) {
    const rows = Array.from({ length: rowCount }, (_, id) => ({ after: `{"id":${id},"text":"${"é".repeat(20)}"}` }));
    const { world, take } = await setUp([...bootstrap, change(3, ...rows, { after: a })]);
    for (const key of world.state.keys())
      expect(JSON.stringify((await world.state.get(key)).value).length).toBeLessThan(2 ** 20);
    const cost = { calls: 0, bytes: 0 };
    world.intercept((call, proceed) => {
      cost.calls++;
      cost.bytes += call.value?.length ?? 0;
      return proceed();
    });
    for (let n = 4; n < 1004; n++) await take(change(n, n % 2 ? { before: b, after: a } : { before: a, after: b }));
    const found = { ...cost };
    await take(signal(1004, "bootstrapStarted"));
    expect(world.state.keys()).toHaveLength(1);
    return found;
  }
  const [small, large] = [await costWith(10), await costWith(50_000)];
  expect(large.calls).toBeLessThan(small.calls * 1.1);
  expect(large.bytes).toBeLessThan(small.bytes * 1.1);
});

test("rows in a later format are refused and left alone", async () => {
  const { world, open } = await setUp(bootstrap);
  const [key] = world.state.keys();
  await world.state.put(key, '{"format_version":2}', (await world.state.get(key)).version);
  await expect(open().open("q")).rejects.toMatchObject({ code: "unknown_format" });
  expect((await world.state.get(key)).value).toBe('{"format_version":2}');
});

test("without Drasi, an event with a row that is not there is refused whole, and a redelivery is not", async () => {
  const [row, removal] = ['{"a":2,"id":1}', change(2, { before: a })];
  const { kept, open, stored } = await setUp([change(1, { after: row }, { after: a }), removal], {
    isFedByDrasi: false,
  });
  for (const wrong of [
    change(3, { after: b }, { before: '{"id":1}' }),
    change(3, { before: c, after: c }),
    change(3, { before: row }, { before: row }),
  ]) {
    for (const _again of [1, 2]) expect(await kept.take(wrong)).toMatchObject({ kind: "refused", sequence: "3" });
    expect([await kept.read("q"), await stored()]).toEqual([{ rows: [row], sequence: "2" }, [row]]);
  }
  expect([await kept.take(removal), await open().take(removal), await stored()]).toEqual([undefined, undefined, [row]]);
});

test.each([
  ["25.0", "25"],
  ["25", "25.0"],
  ["2.50", "25e-1"],
])("%s is matched by %s, in either order and in a group, and keeps its spelling", async (held, given) => {
  const [row, same] = [`{"n":${held}}`, `{"n":${given}}`];
  const { open, stored } = await setUp([...bootstrap, change(3, { after: row }, { after: row })]);
  await open().take(change(4, { before: same }));
  expect(await stored()).toEqual([row]);
  await open().take(change(5, { before: same }, { before: same }));
  await open().take(change(6, { after: row }));
  expect(await stored()).toEqual([]);
  const group = (sequence, n) =>
    read(`{"kind":"change","queryId":"q","sequence":${sequence},"sourceTimeMs":9,"addedResults":[],"deletedResults":[],
      "updatedResults":[{"before":null,"after":{"n":${n}},"grouping_keys":["n"]}]}`);
  for (const each of [group(7, given), group(8, held)]) await open().take(each);
  expect(await stored()).toEqual([row]);
  await open().take(change(9, { before: same }));
  expect(await stored()).toEqual([]);
});

test.each([
  ["goes back", "an event"],
  ["goes back", "a read"],
  ["is emptied", "an event"],
  ["is emptied", "a read"],
])("when the store %s, %s stores the rows again", async (how, next) => {
  const long = `{"text":"${"x".repeat(20_000)}"}`;
  const { world, kept, take, stored } = await setUp([...bootstrap, change(3, { after: long })]);
  const restore = await snapshot(world);
  await take(change(4, { after: a }));
  await (how === "is emptied" ? emptyStore(world) : restore());
  if (next === "a read") expect((await kept.read("q")).rows).toHaveLength(2);
  await take(change(5, { after: b }));
  expect(await stored()).toEqual([a, b, long]);
  expect(world.state.keys()).toHaveLength(2);
});

test("a page that the store has lost holds up no event, and the rows are refused until a new bootstrap", async () => {
  const { world, open, stored } = await setUp([...bootstrap, change(3, { after: `{"text":"${"x".repeat(20_000)}"}` })]);
  await world.state.delete(world.state.keys().toSorted((x, y) => y.length - x.length)[0]);
  await expect(stored()).rejects.toMatchObject({ code: "incomplete" });
  expect(await open().take(change(4, { after: a }))).toBeUndefined();
  await expect(stored()).rejects.toMatchObject({ code: "incomplete" });
  for (const each of [signal(5, "bootstrapStarted"), change(6, { after: b }), signal(7, "bootstrapCompleted")])
    await open().take(each);
  expect(await stored()).toEqual([b]);
});
