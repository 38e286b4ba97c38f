import { expect, test } from "vitest";
import { testScope } from "../support/index.ts";
import { plantedFaults } from "./planted.ts";
import { runSeeds } from "./run-seeds.ts";

const slow = { timeout: 600_000 };

test("no checker fails in 200 seeds, which meet every kind of fault", slow, async () => {
  const { passed, failed, counts } = await runSeeds(testScope(), { count: 200, workers: 2 });
  expect(failed, `Replay it: npm run simulate -- --seed ${failed?.seed}`).toBeUndefined();
  expect(passed).toBe(200);
  expect(Object.keys(counts).sort()).toEqual([
    "ETag conflict",
    "change owed",
    "crash",
    "dead letter",
    "duplicate",
    "failed wake",
    "failure",
    "hang",
    "hanging inbox",
    "late call",
    "lost reply",
    "refused inbox",
    "reorder",
    "reused sequence",
    "rollout",
    "stall",
    "subscribe or update",
    "unsubscribe",
    "wake",
  ]);
  expect(counts["change owed"]).toBeGreaterThan(10 * counts["dead letter"]);
});

test("a seed replays exactly, whatever ran before it", slow, async () => {
  const digests = async (first) => (await runSeeds(testScope(), { first, count: 5 - first })).digests;
  const [together, alone] = await Promise.all([digests(1), digests(4)]);
  expect(new Set(together.values()).size).toBe(4);
  expect(alone.get(4)).toBe(together.get(4));
});

test.each(Object.entries(plantedFaults))("the planted fault %s is caught", slow, async (plant, { checker }) => {
  const { failed } = await runSeeds(testScope(), { count: 200, plant });
  expect(failed).toMatchObject({ checker: checker ?? expect.any(String) });
});
