import { expect, test } from "vitest";
import { charge } from "./budget.ts";
import { addCharge } from "./spend.ts";

// Two stored slices come to lie in one when the clock is set back, or the period is made longer.
test("a call's charge keeps every earlier one in its slice", () => {
  const total = (slices) => slices.reduce((sum, [, amount]) => sum + amount, 0);
  const spent = [1_100, 1_200].map((at) => [at, 5]);
  expect(total(charge(spent, 1_300, 1_300, { wakesPeriodMs: 60_000 }))).toBe(11);
  const charges = [61_100, 61_200].map((until) => [until, 5, 0]);
  expect(total(addCharge(charges, { tokens: 1, nanos: 0 }, 1_300, 60_000))).toBe(11);
});
