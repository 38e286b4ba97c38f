import { expect, test } from "vitest";
import { diagnose } from "./diagnosis.ts";

test.each([
  ["d", true],
  ["i", false],
])("the advice for a filtered %s says that a delete has no after: %s", async (op, isSaid) => {
  const side = (reason) => ({ changes: [{ at: 1, event_id: "a", op, reason }], operations_now: [op], gaps: [] });
  const { advice } = await diagnose({ atRouter: side("published"), atAgent: side("filtered"), keepers: {} });
  expect(advice.text.includes('has no "after"')).toBe(isSaid);
});
