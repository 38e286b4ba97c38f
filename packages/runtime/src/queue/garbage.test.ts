import { expect, test } from "vitest";
import { manualClock } from "../testing/manual-clock.ts";
import { memoryWorld } from "../testing/memory-world.ts";
import { type DeadLetter, DeadLetters } from "./dead-letters.ts";
import { unbounded } from "./entries.ts";

const letter = { reason: "expired", original: "x".repeat(600) };

async function filledWith(count: number) {
  const world = memoryWorld({ clock: manualClock() });
  /** As another process would, or the router, which keeps no recipient's dead letters open. */
  const open = () => new DeadLetters({ storage: world.backend(), key: "dead", bounds: unbounded });
  const writer = open();
  for (let from = 0; from < count; from += 25) await writer.record(Array(25).fill(letter));
  const letters: DeadLetter[] = [];
  for await (const each of writer.list()) letters.push(each);

  async function callsOf(work: () => Promise<unknown>): Promise<Record<string, number>> {
    const counts = { get: 0, put: 0, delete: 0, publish: 0 };
    const stop = world.intercept((call, proceed) => (counts[call.kind]++, proceed()));
    await work().finally(stop);
    return counts;
  }
  return { world, open, writer, letters, callsOf };
}

test.each([
  { count: 1_000, by: "the process that wrote them" },
  { count: 10_000, by: "another process" },
  { count: 75, by: "another process" },
])("after $count dead letters are discarded by $by, a new one costs what the first did", async ({ count, by }) => {
  const empty = await filledWith(0);
  const first = await empty.callsOf(() => empty.open().record([letter]));
  const { world, open, writer, letters, callsOf } = await filledWith(count);
  const discard = await callsOf(() => (by === "another process" ? open() : writer).remove(letters));
  expect(discard.delete).toBe(count / 25);
  expect(world.state.keys()).toEqual(["dead"]);
  for (let n = 0; n < 3; n++) expect(await callsOf(() => open().record([letter]))).toEqual(first);
});

test("what a discard left listed, as an earlier release does, is deleted once", async () => {
  const { world, open, letters, callsOf } = await filledWith(10_000);
  const heal = world.intercept((call, proceed) => (call.kind === "delete" ? Promise.reject(new Error()) : proceed()));
  await open().remove(letters);
  heal();
  const deletes = [];
  for (let n = 0; n < 3; n++) deletes.push((await callsOf(() => open().record([letter]))).delete);
  expect(deletes).toEqual([400, 0, 0]);
  expect(world.state.keys()).toEqual(["dead"]);
});

test("a process that keeps working makes no write of its own to unlist a few deletes", async () => {
  const { writer, letters, callsOf } = await filledWith(200);
  await writer.remove(letters.slice(0, 25));
  expect(await callsOf(() => writer.remove(letters.slice(25, 50)))).toMatchObject({ put: 1, delete: 1 });
  // After many, it does: otherwise the next process would repeat them all.
  const many = await filledWith(1_000);
  await many.writer.remove(many.letters.slice(0, 25));
  await many.writer.remove(many.letters.slice(25));
  expect(await many.callsOf(() => many.open().record([letter]))).toMatchObject({ delete: 0 });
});
