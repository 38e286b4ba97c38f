import { expect, test } from "vitest";
import { codeOf, editsOf, fieldsOf, proposalOf } from "./proposal.ts";

const pacing = {
  concurrency: 4,
  batchSize: 20,
  batchWaitMs: 100,
  wakesMax: 300,
  wakesPeriodMs: 3_600_000,
  overBudget: "wait",
};
const subscription = { operations: ["i", "u"], key: ["id"], where: "after.n > 1", coalesce: { quietMs: 500 } };
const today = fieldsOf({ subscription, pacing });

test("a form that was not touched has no edits", () => {
  expect(editsOf(today, { ...today, unknown: "1" })).toEqual({});
});

test.each([
  [{ where: " " }, { where: null }, {}],
  [{ changed: "status, total", operations: "u" }, { changed: ["status", "total"], operations: ["u"] }, {}],
  [{ waitMsMax: "9000" }, { coalesce: { quietMs: 500, waitMsMax: 9_000 } }, {}],
  [{ quietMs: "" }, { coalesce: true }, {}],
  [{ coalesce: "off" }, { coalesce: null }, {}],
  [
    { batchWaitMs: "0", wakesMax: "many", overBudget: "drop" },
    {},
    { batchWaitMs: 0, wakesMax: "many", overBudget: "drop" },
  ],
])("%j proposes only what was edited", (edits, proposedSubscription, proposedPacing) => {
  expect(proposalOf(today, edits)).toEqual({ subscription: proposedSubscription, pacing: proposedPacing });
});

test.each(["late-orders", "__proto__", '"}, evil: {"'])("the code for %s evaluates to the settings", (queryId) => {
  const run = { pacing, subscription: { ...subscription, where: 'after.name == "`${1}`\\\\"\n' } };
  // oxlint-disable-next-line typescript/no-implied-eval
  const options = new Function(`return {${codeOf(queryId, run, { pacing: { batchSize: 20 } })}}`)();
  expect([options.pacing, Object.entries(options.subscriptions)]).toEqual([pacing, [[queryId, run.subscription]]]);
});
