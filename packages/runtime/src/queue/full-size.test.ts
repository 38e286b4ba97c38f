import { expect, test } from "vitest";
import { kind } from "../../../../tests/support/queue-rig.ts";
import { MemoryStore } from "../backends/memory/store.ts";
import { manualClock, seededRandom } from "../testing/index.ts";
import { DurableQueue } from "./durable-queue.ts";

/** A journal is full, by default, at 200,000 items or 512 MiB. */
const fullCount = (itemBytes) => Math.min(200_000, Math.floor(2 ** 29 / itemBytes));

/**
 * A full queue as single appends leave it, which gives the most segments. To spare memory, a segment is made when
 * it is read, and the padding of each text is stored as one character.
 */
async function longQueue(itemBytes) {
  const itemCount = fullCount(itemBytes);
  const padding = "x".repeat(itemBytes - 6);
  const perSegment = Math.ceil((16 * 1024) / (itemBytes + 70));
  const store = new MemoryStore();
  const seen = { controlBytesMax: 0, segmentReads: 0 };
  const deleted = new Set();
  const segment = (number) => {
    const [first, end] = [number * perSegment, Math.min(itemCount, (number + 1) * perSegment)];
    const entries = Array.from({ length: end - first }, (_, n) => {
      return [first + n, itemBytes, `${String(first + n).padStart(6, "0")}~`];
    });
    return { value: JSON.stringify({ format_version: 1, entries }), version: "1" };
  };
  const state = {
    async get(key) {
      const isSegment = key.startsWith("q:s") && !deleted.has(key);
      if (isSegment) seen.segmentReads++;
      const stored = isSegment ? segment(Number(key.slice(3))) : await store.get(key);
      return stored && { ...stored, value: stored.value.replaceAll("~", padding) };
    },
    put(key, value, version) {
      if (key === "q") seen.controlBytesMax = Math.max(seen.controlBytesMax, value.length);
      // The copy lets go of the long text, which the result of a replacement may point into.
      return store.put(key, Buffer.from(value.replace(/xxxxx+/g, "~")).toString(), version);
    },
    delete: (key) => (deleted.add(key), store.delete(key)),
  };
  const segments = Math.ceil(itemCount / perSegment);
  const totals = { items: itemCount, bytes: itemCount * itemBytes, appended: itemCount };
  const content = { ...kind.initial(), ...totals, open: { number: segments, weight: 0, entries: [] } };
  await store.put("q", JSON.stringify({ format_version: 1, revision: 1, tokens: ["a"], content }), undefined);
  const queue = new DurableQueue({ storage: { state, clock: manualClock(), random: seededRandom(1) }, key: "q", kind });
  await queue.refresh();
  return { queue, store, seen, segments };
}

/** Each item's time is its place in the queue. Texts are checked and dropped. */
async function indexOf(queue, afterId = -1, countMax = Number.POSITIVE_INFINITY) {
  const index = [];
  for await (const { text, ...item } of queue.items(afterId)) {
    if (Number(text.slice(0, 6)) !== item.at || text.length !== item.bytes) throw new Error(`Item ${item.at} changed.`);
    if (index.push(item) === countMax) break;
  }
  return index;
}

test.each([
  { itemBytes: 300, every: 2, restingBytesMax: 40_000 },
  { itemBytes: 300, every: 50, restingBytesMax: 16_000 },
  { itemBytes: 8_192, every: 2, restingBytesMax: 40_000 },
])(
  "of a full queue of items of $itemBytes bytes, one in $every is stuck, and the control document stays small",
  { timeout: 900_000 },
  async ({ itemBytes, every, restingBytesMax }) => {
    const { queue, store, seen } = await longQueue(itemBytes);
    const [itemCount, stuck] = [fullCount(itemBytes), []];
    for (let page = await indexOf(queue, -1, 5_000); page.length > 0; ) {
      stuck.push(...page.filter(({ at }) => at % every === 0));
      await queue.commit({ finish: page.filter(({ at }) => at % every !== 0) });
      while (queue.needsCompaction) await queue.compact();
      page = await indexOf(queue, page.at(-1).id, 5_000);
    }
    await queue.commit({});
    expect((await store.get("q")).value.length).toBeLessThan(restingBytesMax);
    expect(seen.controlBytesMax).toBeLessThan(100_000);
    expect(queue.totals).toEqual({ items: itemCount / every, bytes: stuck.length * itemBytes, appended: itemCount });
    expect(JSON.stringify(await indexOf(queue)) === JSON.stringify(stuck)).toBe(true);

    while (stuck.length > 0) await queue.commit({ finish: stuck.splice(0, 5_000) });
    expect([queue.totals.items, store.keys()]).toEqual([0, ["q"]]);
  },
);

test("200,000 items that were read once finish in any order, with no segment read again", async () => {
  const { queue, seen, segments } = await longQueue(300);
  const random = seededRandom(2);
  const shuffled = (await indexOf(queue)).map((item) => [random(), item]).sort(([a], [b]) => a - b);
  while (shuffled.length > 0) await queue.commit({ finish: shuffled.splice(0, 5_000).map(([, item]) => item) });
  expect(queue.totals).toMatchObject({ items: 0, bytes: 0 });
  expect(seen.segmentReads).toBe(segments);
  expect(queue.latest.gone).toEqual([[0, segments]]);
});

test("items that finish all over a long queue are not copied again and again", async () => {
  const { queue, store, seen } = await longQueue(300);
  const index = await indexOf(queue);
  let packedItems = 0;
  const put = store.put.bind(store);
  store.put = (key, value, version) => ((packedItems += value.split("~").length - 1), put(key, value, version));
  for (let key = 0; key < 40; key++) {
    await queue.commit({ finish: index.filter(({ at }) => at % 40 === key) });
    while (await queue.compact());
  }
  expect(packedItems).toBeLessThan(2 * index.length);
  expect(seen.controlBytesMax).toBeLessThan(100_000);
  expect(store.keys()).toEqual(["q"]);
});
