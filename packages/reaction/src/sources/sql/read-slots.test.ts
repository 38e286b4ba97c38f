import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { ReadSlots, type Slot } from "./read-slots.ts";

function askers() {
  const slots = new ReadSlots();
  const granted = new Map<string, Slot | undefined>();
  async function ask(names: string[], signal = new AbortController().signal): Promise<void> {
    for (const name of names) {
      void slots.take({ isSlow: name.startsWith("slow"), signal }).then((slot) => granted.set(name, slot));
    }
    await setImmediate();
  }
  async function release(name: string): Promise<void> {
    granted.get(name)?.release();
    granted.delete(name);
    await setImmediate();
  }
  const held = () => [...granted].map(([name, slot]) => (slot?.isQuick ? `${name}, quick` : name));
  return { ask, release, granted, held };
}

test("slow queries hold three connections at most, and the fourth is for quick reads in turn", async () => {
  const { ask, release, held } = askers();
  await ask(["slow 1", "slow 2", "slow 3", "slow 4"]);
  await ask(["a", "b"]);
  expect(held()).toEqual(["slow 1", "slow 2", "slow 3", "a, quick"]);
  await release("a");
  await release("slow 1");
  expect(held()).toEqual(["slow 2", "slow 3", "b, quick", "slow 4"]);
});

test("a query that is not known to be slow has all of its time while there is room", async () => {
  const { ask, held } = askers();
  await ask(["a", "b", "c", "d", "e"]);
  expect(held().sort()).toEqual(["a", "b", "c", "d, quick"]);
});

test("a wait that is aborted ends at once, and takes no connection later", async () => {
  const { ask, release, granted, held } = askers();
  const stopping = new AbortController();
  await ask(["a", "b", "c", "d"]);
  await ask(["slow gone", "gone"], stopping.signal);
  stopping.abort();
  await ask(["e"]);
  expect([...granted].slice(4)).toEqual([
    ["slow gone", undefined],
    ["gone", undefined],
  ]);
  await release("a");
  expect(held().at(-1)).toMatch(/^e/);
});
