import { expect, test, vi } from "vitest";
import { SharedAnswers } from "./shared-answers.ts";

test("an answer is shared for a second, a failure is not kept, and clearing drops what is in flight", async () => {
  const clock = { at: 0, now: () => clock.at };
  const shared = new SharedAnswers(clock);
  let made = 0;
  const make = vi.fn(async () => ++made);
  expect(await Promise.all([shared.get("a", make), shared.get("a", make), shared.get("b", make)])).toEqual([1, 1, 2]);
  clock.at = 999;
  expect(await shared.get("a", make)).toBe(1);
  clock.at = 1_000;
  make.mockRejectedValueOnce(new Error("down"));
  await expect(shared.get("a", make)).rejects.toThrow("down");
  const early = shared.get("a", make);
  shared.clear();
  expect([await shared.get("a", make), await early]).toEqual([4, 3]);
});
