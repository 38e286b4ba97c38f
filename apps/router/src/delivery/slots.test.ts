import { expect, test } from "vitest";
import { Slots } from "./slots.ts";

test("light work does not overtake heavy work that waits", () => {
  const started: unknown[] = [];
  const slots = new Slots(3, (work) => started.push(work));
  const all = [{ weight: 1 }, { weight: 3 }, { weight: 2 }];
  for (const work of all) slots.enter(work);
  expect(started).toEqual(all.slice(0, 1));
  slots.leave(all[0]);
  expect(started).toEqual(all.slice(0, 2));
  slots.leave(all[1]);
  expect(started).toEqual(all);
});

test("a long line of work that leaves as it starts does not overflow the stack", () => {
  const first = { weight: 1 };
  let started = 0;
  const slots = new Slots(1, (work) => started++ > 0 && slots.leave(work));
  slots.enter(first);
  for (let count = 0; count < 250_000; count++) slots.enter({ weight: 1 });
  expect(started).toBe(1);
  slots.leave(first);
  expect(started).toBe(250_001);
});
