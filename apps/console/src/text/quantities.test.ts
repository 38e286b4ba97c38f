import { expect, test } from "vitest";
import { cost, duration, relativeTime } from "./quantities.ts";

test("a small cost is not rounded to nothing", () => {
  expect([0, 0.00042, 0.05, 1234.5].map(cost)).toEqual(["0.00", "0.00042", "0.050", "1,234.50"]);
});

test("a duration takes a unit in which rounding loses little", () => {
  const durations = [12, 1_250, 60_000, 90_000, 3_600_000, 5_400_000, 604_800_000];
  expect(durations.map(duration)).toEqual(["12 ms", "1.3 s", "1 min", "90 s", "1 h", "90 min", "7 d"]);
});

test("a time is told on either side of now", () => {
  expect([-300_000, -900, 7_200].map((at) => relativeTime(at, 0))).toEqual(["5 min ago", "just now", "in 7 s"]);
});
