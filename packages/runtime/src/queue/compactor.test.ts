import fc from "fast-check";
import { expect, test } from "vitest";
import { fuzzing } from "../../../../tests/support/fuzz.ts";
import { queueRig, roomy, texts } from "../../../../tests/support/queue-rig.ts";

async function compactFully(queue) {
  let steps = 0;
  while (await queue.compact()) expect(++steps).toBeLessThan(100);
}

test("with little to gain it makes no store call, and adds no field", async () => {
  const { world, open, all, recordCalls, appendSegments } = queueRig();
  const queue = open();
  await appendSegments(queue, 100);
  await queue.commit({ finish: (await all(queue)).filter((_, index) => index % 2 === 0) });
  const calls = recordCalls();
  expect([queue.needsCompaction, await queue.compact(), calls]).toEqual([false, false, []]);
  expect((await world.state.get("q")).value).not.toContain("packs");
});

test("it changes no item or total, and a reader with an older control document follows", async () => {
  const { world, open, all, scatter, finishAll } = queueRig();
  const [queue, scanner, reader] = [open(), open(), open()];
  await queue.append(texts(1, 300_000), roomy);
  const [long] = await all(queue);
  const items = await scatter(queue);
  const { totals } = queue;
  await Promise.all([scanner.refresh(), reader.refresh()]);

  expect(queue.needsCompaction).toBe(true);
  await compactFully(queue);
  expect([queue.needsCompaction, queue.totals]).toEqual([false, totals]);
  expect(world.state.keys().length).toBeLessThan(10);
  expect(await scanner.scan(-1, roomy)).toEqual(items);
  expect(await reader.read([items[300].id, items[300].id + 1, long.id])).toEqual([long, items[300]]);
  await finishAll();
  expect(world.state.keys()).toEqual(["q"]);
  expect((await world.state.get("q")).value).not.toContain("packs");
});

test("it behaves as a list while two processes append, finish and compact at once", async () => {
  const { clock, world, open, all, scatter, checkpoint, finishAll } = queueRig();
  const scattered = await scatter(open());
  const reset = await checkpoint();
  const action = fc.oneof(
    fc.record({ is: fc.constant("compact") }),
    fc.record({ is: fc.constant("finish"), from: fc.nat(620), count: fc.nat(300), every: fc.constantFrom(1, 2, 7) }),
    fc.record({ is: fc.constant("append"), length: fc.constantFrom(5, 17_000) }),
  );
  const round = fc.array(fc.tuple(fc.nat(1), fc.nat(40), action), { minLength: 1, maxLength: 4 });
  let packsWritten = 0;
  let delays = fc.sample(fc.nat(3), { seed: 1, numRuns: 101 });
  world.intercept(async (call, proceed) => {
    if (call.kind === "put" && call.key.startsWith("q:o")) packsWritten++;
    delays = [...delays.slice(1), delays[0]];
    for (let turn = 0; turn < delays[0] * 20; turn++) await Promise.resolve();
    return proceed();
  });
  const property = fc.asyncProperty(fc.array(round, { minLength: 2, maxLength: 5 }), async (rounds) => {
    await reset();
    const queues = [open(), open()];
    let model = scattered;
    for (const queue of queues) await all(queue);
    for (const actions of rounds) {
      const [before, added] = [model, []];
      const work = actions.map(async ([process, turns, { is, from, count, every, length }]) => {
        for (let turn = 0; turn < turns * 500; turn++) await Promise.resolve();
        if (is === "compact") return queues[process].compact();
        if (is === "append") return queues[process].append([added[added.push("a".repeat(length)) - 1]], roomy);
        const finish = before.slice(from, from + count).filter((_, index) => index % every === 0);
        model = model.filter((item) => !finish.includes(item));
        return queues[process].commit({ finish });
      });
      await clock.until(Promise.all(work));
      const items = await all(queues[0]);
      expect(items.slice(0, model.length)).toEqual(model);
      const lengths = (list) => list.map(({ length }) => length).sort((a, b) => a - b);
      expect(lengths(items.slice(model.length).map(({ text }) => text))).toEqual(lengths(added));
      model = items;
      const bytes = items.reduce((sum, item) => sum + item.bytes, 0);
      expect(queues[0].totals).toMatchObject({ items: items.length, bytes });
    }
    await finishAll();
    expect(world.state.keys()).toEqual(["q"]);
  });
  await fc.assert(property, fuzzing(12));
  expect(packsWritten).toBeGreaterThan(5);
});

test("items that finish while their pack is being written stay finished", async () => {
  const { world, open, all, scatter } = queueRig();
  const queue = open();
  const items = await scatter(queue);
  const remove = world.intercept(async (call, proceed) => {
    if (call.kind !== "put" || !call.key.startsWith("q:o")) return proceed();
    remove();
    await open().commit({ finish: items.slice(5, 50) });
    return proceed();
  });
  await compactFully(queue);
  expect(await all()).toEqual([...items.slice(0, 5), ...items.slice(50)]);
  expect(world.state.keys().length).toBeLessThan(6);
});

test.each(["before", "after"])("a crash %s any write of a step loses nothing and leaves no orphan", async (when) => {
  const { clock, world, open, all, scatter, checkpoint, finishAll } = queueRig();
  const items = await scatter(open());
  const reset = await checkpoint();
  // The four puts, then the first delete and a later one.
  for (const crashAt of [0, 1, 2, 3, 4, 100]) {
    await reset();
    const backend = world.backend();
    let writes = 0;
    const remove = world.intercept(async (call, proceed) => {
      if (call.kind === "get" || writes++ !== crashAt) return proceed();
      if (when === "after") await proceed();
      backend.crash();
    });
    const queue = open(backend);
    await queue.refresh();
    void queue.compact();
    await clock.advance(11 * 60_000);
    remove();
    expect(writes).toBeGreaterThan(crashAt);
    expect(await all()).toEqual(items);
    await finishAll();
    expect(world.state.keys()).toEqual(["q"]);
  }
});

test("a rollback at any write of a step loses nothing", async () => {
  const { world, open, all, scatter, checkpoint } = queueRig();
  const items = await scatter(open());
  const reset = await checkpoint();
  for (const rollBackAt of [1, 2, 3, 4, 100]) {
    await reset();
    let writes = 0;
    const remove = world.intercept(async (call, proceed) => {
      if (call.kind !== "get" && writes++ === rollBackAt) await reset();
      return proceed();
    });
    const queue = open();
    await queue.refresh();
    await queue.compact();
    remove();
    expect(queue.rollbacks).toBe(1);
    expect(await all()).toEqual(items);
    await compactFully(queue);
    expect(await all()).toEqual(items);
  }
});

test("a pack that the store loses before it is committed replaces nothing", async () => {
  const { world, open, all, scatter } = queueRig();
  const queue = open();
  const items = await scatter(queue);
  world.intercept(async (call, proceed) => (call.kind === "put" && call.key === "q:o0.0" ? undefined : proceed()));
  await compactFully(queue);
  expect(await all()).toEqual(items);
});

test("a damaged pack is named, and left as it is", async () => {
  const { world, open, all, scatter } = queueRig();
  const queue = open();
  await scatter(queue);
  await compactFully(queue);
  const { value, version } = await world.state.get("q:o0.0");
  const damaged = value.replace('"ids":[0,', '"ids":[');
  await world.state.put("q:o0.0", damaged, version);
  for (const attempt of [all, () => open().repair()]) {
    await expect(attempt()).rejects.toMatchObject({ code: "corrupt", message: expect.stringContaining("q:o0.0") });
  }
  expect((await world.state.get("q:o0.0")).value).toBe(damaged);
});
