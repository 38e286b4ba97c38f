import { memoryWorld, seededRandom } from "@drasi-agent-router/runtime/testing";
import { expect, test } from "vitest";
import { snapshot } from "../../../../../tests/support/rollback.ts";
import { Comparison } from "./comparison.ts";
import { StoredResult } from "./stored-result.ts";

function differenceOf(result, table) {
  const comparison = new Comparison({ sql: "S", key: ["id"], ignore: [] }, result);
  comparison.columns(["id", "v"]);
  for (const [id, v] of table) comparison.row(JSON.stringify({ id, v }), [`${id}`]);
  return comparison.finish();
}

const rowsOf = (table) => Array.from(table, ([id, v]) => JSON.stringify({ id, v })).sort();

test.each([1, 2, 3, 4])("crashes lose no change, and an event sent again is the same (seed %i)", async (seed) => {
  const [random, world, table] = [seededRandom(seed), memoryWorld(), new Map()];
  const [events, copy] = [new Map(), new Set<string>()];
  let callsLeft = Number.POSITIVE_INFINITY;
  world.intercept(async (_call, proceed) => {
    // The last call of a life takes effect, and is never answered.
    const answer = --callsLeft >= -1 ? await proceed() : undefined;
    if (callsLeft < 0) throw new Error("killed");
    return answer;
  });
  async function routeAll(result) {
    for (let event; (event = result.nextUnrouted); await result.markRouted(event)) {
      const isCopy = events.has(event.sequence);
      expect(event).toEqual(events.get(event.sequence) ?? { ...event, sequence: events.size + 1 });
      events.set(event.sequence, event);
      for (const { before, after } of isCopy ? [] : event.changes) {
        if (before && (!copy.delete(before) || before === after)) expect.unreachable("It was no change of a row.");
        if (after) copy.add(after);
      }
    }
  }
  async function live(reads) {
    const result = await StoredResult.claim(world.backend(), "k");
    await routeAll(result);
    for (let read = 0; read < reads; read++) {
      for (let writes = result.shape ? random() ** 6 * 4_000 : 0; writes >= 1; writes--) {
        const id = Math.floor(random() * 1_500);
        if (random() < 0.3) table.delete(id);
        else table.set(id, "é😀\n".repeat(random() * 30));
      }
      await result.commit(differenceOf(result, table), read);
      await routeAll(result);
      await result.compactIfLong();
    }
    return result;
  }
  for (let life = 0; life < 40; life++) {
    callsLeft = Math.floor(random() * 50);
    await expect(live(1_000)).rejects.toThrow(/killed|state store/);
  }
  callsLeft = Number.POSITIVE_INFINITY;
  const result = await live(1);
  expect(events.size).toBeGreaterThan(20);
  expect([...copy].sort()).toEqual(rowsOf(table));
  expect([...result.rows.values()].sort()).toEqual(rowsOf(table));
  expect(result.rows.sequence).toBe(events.size);
});

test("a writer that has been replaced commits nothing, and what it left is deleted", async () => {
  const world = memoryWorld();
  const first = await StoredResult.claim(world.backend(), "k");
  await first.commit(differenceOf(first, new Map()), 1);
  let second;
  const stopIntercepting = world.intercept(async (call, proceed) => {
    const answer = await proceed();
    if (!call.key.endsWith(".1")) return answer;
    stopIntercepting();
    second = await StoredResult.claim(world.backend(), "k");
    return answer;
  });
  await expect(first.commit(differenceOf(first, new Map([[1, "x".repeat(200_000)]])), 2)).rejects.toThrow("Another");
  expect([second.rows.size, second.nextUnrouted, world.state.keys()]).toEqual([0, undefined, ["k"]]);
});

test("the store holds little more than twice the rows, however often they change", async () => {
  const world = memoryWorld();
  const result = await StoredResult.claim(world.backend(), "k");
  for (let read = 0; read < 200; read++) {
    await result.commit(differenceOf(result, new Map([[1, `${read}`.padEnd(50_000)]])), read);
    if (result.nextUnrouted) await result.markRouted(result.nextUnrouted);
    await result.compactIfLong();
    expect(world.state.keys().length).toBeLessThanOrEqual(4);
  }
});

async function readAndRoute(result, table) {
  const routed = [];
  await result.commit(differenceOf(result, table), 0);
  for (let event; (event = result.nextUnrouted); await result.markRouted(event)) {
    routed.push([event.sequence, ...event.changes.map(({ after }) => JSON.parse(after).id)]);
  }
  return routed;
}

test.each(["goes back", "is emptied"])("when the store %s, the next claim loses and repeats nothing", async (how) => {
  const world = memoryWorld();
  const table = new Map(Array.from({ length: 2_000 }, (_, id) => [id, "x".repeat(100)]));
  let restore = await snapshot(world);
  const first = await StoredResult.claim(world.backend(), "k");
  await readAndRoute(first, table);
  if (how === "goes back") restore = await snapshot(world);
  expect(await readAndRoute(first, table.set(1, "a"))).toEqual([[1, 1]]);
  expect(await first.wasRolledBack()).toBe(false);
  await restore();
  await expect(readAndRoute(first, table.set(2, "b"))).rejects.toThrow("The state store went back.");

  const second = await StoredResult.claim(world.backend(), "k", first);
  expect([second.followsRollback, await readAndRoute(second, table)]).toEqual([true, [[2, 2]]]);
  expect((await StoredResult.claim(world.backend(), "k", second)).followsRollback).toBe(false);
  const restarted = await StoredResult.claim(world.backend(), "k");
  expect(await readAndRoute(restarted, table.set(3, "c"))).toEqual([[3, 3]]);
  // The head, and the two pages that the rows fill.
  expect(world.state.keys()).toHaveLength(3);
});

test("after a rollback, the rows of a process that has got further are kept", async () => {
  const [world, table] = [memoryWorld(), new Map([[1, "a"]])];
  const first = await StoredResult.claim(world.backend(), "k");
  await readAndRoute(first, table);
  const restore = await snapshot(world);
  await readAndRoute(first, table.set(2, "b"));
  await restore();
  const other = await StoredResult.claim(world.backend(), "k");
  for (const id of [3, 4]) await readAndRoute(other, table.set(id, "c"));
  const second = await StoredResult.claim(world.backend(), "k", first);
  expect([second.followsRollback, await readAndRoute(second, table.set(5, "d"))]).toEqual([true, [[3, 5]]]);
});
