import { describe, expect, test } from "vitest";
import { queueRig, roomy, terms, texts } from "../../../../tests/support/queue-rig.ts";
import { Lease, LeaseLost } from "./lease.ts";

test.each(["goes back", "is emptied"])("when the store %s, IDs are used again for other items", async (how) => {
  const { open, all, checkpoint, appendSegments } = queueRig();
  const queue = open();
  const kept = how === "goes back" ? ["kept"] : [];
  await queue.append(kept, roomy);
  const rollBack = await checkpoint();
  await appendSegments(queue, 5);
  const lost = await all(queue);
  await rollBack();

  await appendSegments(open(), 4, { length: 9_000 });
  const items = await all(queue);
  expect(items.map(({ text }) => text)).toEqual([...kept, ...texts(8, 9_000)]);
  expect(items[2].id).toBe(lost[2].id);
  expect([queue.rollbacks, queue.totals.items]).toEqual([1, 8 + kept.length]);
});

test("a commit that finds the rollback finishes nothing", async () => {
  const { open, all, stored, checkpoint } = queueRig();
  const queue = open();
  const rollBack = await checkpoint();
  await queue.append(["lost"], roomy);
  const finish = await all(queue);
  await rollBack();
  await open().append(["new"], roomy);
  await expect(queue.commit({ finish })).rejects.toMatchObject({ code: "unavailable" });
  expect(await stored()).toEqual(["new"]);
});

test("documents written just after a rollback do not block the keys that they took", async () => {
  const { world, open, stored, appendSegments } = queueRig();
  await appendSegments(open(), 2);
  await open().append(texts(1, 300_000), roomy);
  await world.state.delete("q");
  const added = [...texts(1, 20_000), "next", "y".repeat(300_000)];
  for (const text of added) await open().append([text], roomy);
  expect(await stored()).toEqual(added);
});

describe("a lease", () => {
  test.each([
    { writes: 1, found: "by its tokens" },
    { writes: 40, found: "by its older time" },
  ])("ends at a rollback that is found $found, and finishes no stale ID", async ({ writes }) => {
    const { clock, open, all, stored, checkpoint } = queueRig();
    const queue = open();
    const lease = await Lease.take(queue, terms("a"));
    const rollBack = await checkpoint();
    await clock.advance(100);
    await queue.append(["lost"], roomy);
    await lease.commit({});
    const finish = await all(queue);
    await rollBack();
    for (const text of texts(writes, 5)) await open().append([text], roomy);

    await expect(lease.commit({ finish })).rejects.toThrow(LeaseLost);
    expect([lease.ended.aborted, queue.rollbacks, queue.totals.items]).toEqual([true, 1, writes]);
    await expect(lease.commit({ finish })).rejects.toThrow(LeaseLost);
    expect(await stored()).toEqual(texts(writes, 5));
  });

  test("ends as soon as a read finds the rollback, and does not release the next one with its epoch", async () => {
    const { open, checkpoint } = queueRig();
    const queue = open();
    const rollBack = await checkpoint();
    const old = await Lease.take(queue, terms("a"));
    await rollBack();
    await queue.refresh();
    expect(old.ended.aborted).toBe(true);
    const next = await Lease.take(queue, terms("a"));
    await old.release();
    await expect(old.commit({})).rejects.toThrow(LeaseLost);
    expect(await next.commit({ change: (state) => ++state.n })).toBe(1);
  });

  test("is fenced by another holder's lease with the same epoch", async () => {
    const { open, checkpoint } = queueRig();
    const rollBack = await checkpoint();
    const lease = await Lease.take(open(), terms("a"));
    await rollBack();
    const other = open();
    await Lease.take(other, terms("b"));
    for (const text of texts(40, 5)) await other.append([text], roomy);
    await expect(lease.commit({})).rejects.toThrow(LeaseLost);
    await lease.release();
    await other.refresh();
    expect(other.holder.name).toBe("b");
  });
});

describe("a delete that lands just after a rollback", () => {
  async function setUp() {
    const rig = queueRig();
    const queue = rig.open();
    await queue.append(texts(1, 300_000), roomy);
    await rig.appendSegments(queue, 4);
    const items = await rig.all(queue);
    const rollBack = await rig.checkpoint();
    let rolledBack;
    rig.world.intercept(async (call, proceed) => {
      if (call.kind === "delete") await (rolledBack ??= rollBack());
      return proceed();
    });
    // The long item, and all of the second segment.
    await queue.commit({ finish: [items[0], items[3], items[4]] });
    return { ...rig, queue, left: [items[1], items[2], ...items.slice(5)] };
  }

  test("is mended by the process that finished those items", async () => {
    const { world, queue, all, left, finishAll } = await setUp();
    expect(await all(queue)).toEqual(left);
    expect(queue.totals).toMatchObject({ items: 6, bytes: 6 * 8_200 });
    await finishAll();
    expect(world.state.keys()).toEqual(["q"]);
  });

  test("is reported by any other process, until that repairs it", async () => {
    const { open, all, left } = await setUp();
    const other = open();
    await expect(all(other)).rejects.toMatchObject({ code: "corrupt" });
    expect([await other.repair(), await other.repair()]).toEqual([3, 0]);
    expect(await all(other)).toEqual(left);
    expect(other.totals).toMatchObject({ items: 6, bytes: 6 * 8_200 });
  });

  test("does not hide the loss of a segment that was never finished", async () => {
    const { world, queue, all } = await setUp();
    await world.state.delete("q:s2");
    await expect(all(queue)).rejects.toMatchObject({ code: "corrupt", message: expect.stringContaining("q:s2") });
    expect(queue.totals.items).toBe(9);
  });

  test("is not repaired beside a damaged segment", async () => {
    const { world, open } = await setUp();
    await world.state.put("q:s2", "{", (await world.state.get("q:s2")).version);
    const control = await world.state.get("q");
    await expect(open().repair()).rejects.toMatchObject({ code: "corrupt", message: expect.stringContaining("q:s2") });
    expect(await world.state.get("q")).toEqual(control);
  });
});
