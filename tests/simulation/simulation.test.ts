import { expect, test } from "vitest";
import { testScope } from "../support/index.ts";
import { plantedFaults } from "./planted.ts";
import { runSeeds } from "./run-seeds.ts";

const slow = { timeout: 600_000 };

const kindsOfTrouble = [
  ["ETag conflict", "duplicate", "failure", "hang", "late call", "lost reply", "reorder", "stall"],
  ["crash", "rollout", "hanging inbox", "refused inbox", "reused sequence", "subscribe or update", "unsubscribe"],
  ["catalog flap", "unavailable subscription", "rollback", "emptied store", "change lost by the store", "clock step"],
  ["outage: plain", "outage: 429", "outage: 503", "outage: postponed", "stuck key", "failed wake"],
  ["bad row", "fatal row", "loop", "progress probe", "dropped message", "gap"],
  ["backlog", "merged change", "merge past its listed IDs", "packed segments"],
  ["skipped change", "aborted wake", "current row", "refused decision"],
  ["matched", "timeout", "approved", "rejected", "row_changed"].map((outcome) => `resume: ${outcome}`),
  ["handler_failed", "gave_up", "interrupted", "key_cap", "outbox_full"].map((reason) => `dead letter: ${reason}`),
].flat();

test("no checker fails in 200 seeds, which meet every kind of fault", slow, async () => {
  const { passed, failed, counts } = await runSeeds(testScope(), { count: 200, workers: 2 });
  expect(failed, `Replay it: npm run simulate -- --seed ${failed?.seed}`).toBeUndefined();
  expect(passed).toBe(200);
  expect(kindsOfTrouble.filter((kind) => !counts[kind])).toEqual([]);
  expect(counts["large backlog"]).toBe(5);
  const deadCount = Object.keys(counts).reduce((sum, name) => sum + (name.startsWith("dead") ? counts[name] : 0), 0);
  expect(counts["change owed"]).toBeGreaterThan(10 * deadCount);
});

test("a rare seed reaches the bound on what leaves a lane in one write", slow, async () => {
  const { passed, counts } = await runSeeds(testScope(), { first: 4_500, count: 1 });
  expect([passed, counts["bound: completionsAtOnceMax"]]).toEqual([1, 1]);
});

test("a rare seed lands an ended subscription's load of rows after its successor's", slow, async () => {
  const { passed, failed } = await runSeeds(testScope(), { first: 7_482, count: 1 });
  expect([passed, failed]).toEqual([1, undefined]);
});

test("a seed replays exactly, whatever ran before it", slow, async () => {
  const digests = async (first) => (await runSeeds(testScope(), { first, count: 5 - first })).digests;
  const [together, alone] = await Promise.all([digests(1), digests(4)]);
  expect(new Set(together.values()).size).toBe(4);
  expect(alone.get(4)).toBe(together.get(4));
});

// A run ends at the first seed that shows the fault. The rarest show in about one seed of 300.
test.each(Object.entries(plantedFaults))("the planted fault %s is caught", slow, async (plant, { checker }) => {
  const { failed } = await runSeeds(testScope(), { count: 3_000, plant });
  expect(failed).toMatchObject({ checker: checker ?? expect.any(String) });
});
