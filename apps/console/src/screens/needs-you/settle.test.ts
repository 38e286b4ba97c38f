import { expect, test } from "vitest";
import { requestOf, settleAll } from "./settle.ts";

const kept = (result, count) => ({ result, count, detail: null });

test("every page is settled, and what stays is summed", async () => {
  const pages = {
    first: { count: 100, kept: [kept("incarnation_ended", 1)], next: "b" },
    b: { count: 7, kept: [kept("incarnation_ended", 2)], next: null },
  };
  expect(await settleAll(async ({ after = "first" }) => pages[after], { keeper: "agent" })).toEqual({
    count: 107,
    kept: [kept("incarnation_ended", 3)],
  });
});

test("a failure ends it, though there are more pages", async () => {
  const total = await settleAll(async () => ({ count: 2, kept: [kept("failed", 1)], next: "more" }), {
    keeper: "agent",
  });
  expect(total).toEqual({ count: 2, kept: [kept("failed", 1)] });
});

test("a group that was counted only in part reaches to when it was shown", () => {
  const untilOf = (is_partial) => requestOf({ last_at: 10, is_partial }, 50).until;
  expect([untilOf(false), untilOf(true)]).toEqual([10, 50]);
});
