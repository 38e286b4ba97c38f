import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { fuzzing } from "../../../../tests/support/fuzz.ts";
import { queueRig, roomy, terms, texts } from "../../../../tests/support/queue-rig.ts";
import { documentBytesMax } from "../storage/document-format.ts";
import { memoryWorld } from "../testing/index.ts";
import { DeadLetters } from "./dead-letters.ts";
import { Lease, LeaseLost } from "./lease.ts";

test("it behaves as a list under any appends and finishes by two processes, and leaves one key", async () => {
  const step = fc.record({
    second: fc.boolean(),
    lengths: fc.array(fc.constantFrom(1, 700, 9_000, 300_000), { maxLength: 5 }),
    finish: fc.array(fc.nat(), { maxLength: 6 }),
  });
  const property = fc.asyncProperty(fc.array(step, { maxLength: 15 }), async (steps) => {
    const { world, open, all, finishAll } = queueRig();
    const queues = [open(), open()];
    let [model, made] = [[], 0];
    for (const { second, lengths, finish } of steps) {
      const queue = queues[Number(second)];
      const added = lengths.map((length) => `${made++}é"`.padEnd(length, "x"));
      await queue.append(added, roomy);
      model.push(...added);
      const items = await all(queue);
      expect(items.map(({ text }) => text)).toEqual(model);
      const finished = items.length === 0 ? [] : finish.map((n) => items[n % items.length]);
      await queues[Number(!second)].commit({ finish: finished });
      model = model.filter((text) => !finished.some((item) => item.text === text));
      expect(await queue.refresh()).toMatchObject({ items: model.length, bytes: Buffer.byteLength(model.join("")) });
    }
    await finishAll();
    expect(world.state.keys().filter((key) => key !== "q")).toEqual([]);
  });
  await fc.assert(property, fuzzing(30));
});

test("it takes what fits its bounds, and says how many that was", async () => {
  const { open } = queueRig();
  expect(await open().append(texts(5, 10), { itemsMax: 3, bytesMax: 1000 })).toBe(3);
  expect(await open().append(texts(5, 10), { itemsMax: 100, bytesMax: 50 })).toBe(2);
  expect(await open().append(texts(1, 500_000), { itemsMax: 100, bytesMax: 500_049 })).toBe(0);
  expect(await open().append(texts(1, 500_000), { itemsMax: 100, bytesMax: 500_050 })).toBe(1);
});

test("no document passes 1 MiB once escaped, whatever the items hold", async () => {
  const { world, open, stored } = queueRig();
  let largest = 0;
  world.intercept(
    (call, proceed) => ((largest = Math.max(largest, JSON.stringify(call.value ?? "").length)), proceed()),
  );
  const items = ["😀".repeat(400_001), '"'.repeat(65_000), "é".repeat(37_000), ...texts(20_000, 1)];
  await open().append(items, roomy);
  expect(await stored()).toEqual(items);
  expect(largest).toBeLessThan(documentBytesMax);
});

test("the bytes moved for an item do not grow with the queue's length", async () => {
  const costAt = async (length) => {
    const { world, open } = queueRig();
    const queue = open();
    await queue.append(texts(length), roomy);
    let bytes = 0;
    world.intercept((call, proceed) => ((bytes += call.value?.length ?? 100), proceed()));
    for (let round = 0; round < 200; round++) {
      await queue.append(texts(1), roomy);
      await queue.commit({ finish: await queue.scan(-1, { ...roomy, itemsMax: 1 }) });
    }
    return bytes;
  };
  expect((await costAt(30_000)) / (await costAt(300))).toBeLessThan(1.2);
});

test.each(["before", "after"])("a crash %s any write loses nothing acknowledged and leaves no orphan", async (when) => {
  for (let crashAt = 0, crashed = true; crashed; crashAt++) {
    const { clock, world, open, stored, finishAll } = queueRig();
    const backend = world.backend();
    const [acknowledged, finishing, finished] = [[], [], []];
    let writes = 0;
    crashed = false;
    const remove = world.intercept(async (call, proceed) => {
      if (call.kind === "get" || writes++ !== crashAt) return proceed();
      if (when === "after") await proceed();
      crashed = true;
      backend.crash();
    });
    void (async () => {
      const queue = open(backend);
      for (const batch of [texts(30), texts(1, 300_000, 30), texts(30, 700, 31), texts(2, 700, 61)]) {
        await queue.append(batch, roomy);
        acknowledged.push(...batch);
        const items = await queue.scan(-1, { ...roomy, itemsMax: 20 });
        finishing.push(...items.map(({ text }) => text));
        await queue.commit({ finish: items });
        finished.push(...items.map(({ text }) => text));
      }
    })();
    await clock.advance(11 * 60_000);
    remove();
    const left = await stored();
    expect(acknowledged.filter((text) => !finishing.includes(text) && !left.includes(text))).toEqual([]);
    expect(left.filter((text) => finished.includes(text))).toEqual([]);
    await finishAll();
    expect(world.state.keys().filter((key) => key !== "q")).toEqual([]);
    if (!crashed) expect(crashAt).toBeGreaterThan(12);
  }
});

test.each(["q", "q:s0"])(
  "a writer held up at %s while the queue is emptied puts nothing behind the head",
  async (key) => {
    const { clock, world, open, stored, finishAll } = queueRig();
    await open().append(texts(30), roomy);
    let resume;
    const remove = world.intercept(async (call, proceed) => {
      if (call.kind === "put" && call.key === key) await new Promise((resolve) => (remove(), (resume = resolve)));
      return proceed();
    });
    const stale = open().append(["late"], roomy);
    await clock.settle();
    await finishAll();
    resume();
    expect(await stale).toBe(1);
    expect(await stored()).toEqual(["late"]);
    expect(world.state.keys()).toEqual(["q"]);
  },
);

test("a write that lands after its retry adds nothing", async () => {
  const { world, open, stored } = queueRig();
  let late;
  const remove = world.intercept(async (call, proceed) => {
    if (call.kind !== "put") return proceed();
    remove();
    late = proceed;
    throw new Error("timeout");
  });
  await open().append(["once"], roomy);
  await expect(late()).rejects.toThrow();
  expect(await stored()).toEqual(["once"]);
});

test("a segment that the store has lost is an error, not an empty queue", async () => {
  const { world, open, all } = queueRig();
  await open().append(texts(30), roomy);
  await open().append(texts(1), roomy);
  await world.state.delete("q:s0");
  await expect(all()).rejects.toMatchObject({ code: "corrupt" });
});

describe("a lease", () => {
  test("is kept for as long as its holder lives, and passes on at once when released", async () => {
    const { clock, open } = queueRig();
    const lease = await Lease.take(open(), terms("a"));
    await clock.advance(60_000);
    expect(await Lease.take(open(), terms("b"))).toBeUndefined();
    expect(lease.ended.aborted).toBe(false);
    await lease.release();
    expect(await Lease.take(open(), terms("b"))).toBeDefined();
  });

  test("ends for a holder that is cut off before another can take it, and fences its writes", async () => {
    const { clock, world, open, all, stored } = queueRig();
    const backend = world.backend();
    const queue = open(backend);
    await queue.append(["kept"], roomy);
    const lease = await Lease.take(queue, terms("a"));
    const heal = world.intercept((call, proceed) =>
      call.backend === backend ? Promise.reject(new Error()) : proceed(),
    );
    await clock.advance(9_000);
    expect(lease.ended.aborted).toBe(true);
    expect(await Lease.take(open(), terms("b"))).toBeUndefined();
    await clock.advance(1_000);
    expect(await Lease.take(open(), terms("b"))).toBeDefined();
    heal();
    await expect(lease.commit({ finish: await all() })).rejects.toThrow(LeaseLost);
    expect(await stored()).toEqual(["kept"]);
  });
});

describe("dead letters", () => {
  const open = (bounds = roomy) => new DeadLetters({ storage: memoryWorld().backend(), key: "dead", bounds });
  const list = async (letters) => {
    const found = [];
    for await (const letter of letters.list()) found.push(letter);
    return found;
  };

  test("keep any bytes, and merge by ID", async () => {
    const letters = open();
    const original = Buffer.from([0xff, 0x0a, 0x00]);
    await letters.record([{ mergeId: "1", reason: "not_json", recipient: "inbox", original }]);
    await letters.record([{ mergeId: "1", reason: "gave_up", original }]);
    expect(await list(letters)).toMatchObject([{ reason: "not_json", recipient: "inbox", original }]);
  });

  test.each([
    { itemsMax: 3, bytesMax: 1e9 },
    { itemsMax: 1e9, bytesMax: 3_500 },
  ])("make room by evicting and counting the oldest (%o)", async (bounds) => {
    const letters = open(bounds);
    for (const original of texts(5, 1000)) await letters.record([{ reason: "failed", original }]);
    expect((await list(letters)).map(({ original }) => original.toString())).toEqual(texts(3, 1000, 2));
    expect(await letters.totals()).toMatchObject({ count: 3, evicted: 2 });
  });
});
