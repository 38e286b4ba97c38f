import { expect, test } from "vitest";
import { emptyState, laneRecordOf } from "../journal/state.ts";
import { spendPolicyOf } from "../subscriptions/spend-options.ts";
import { KeyCaps } from "./key-caps.ts";
import { LaneQueue } from "./lane-queue.ts";
import { emptyPlan, Planner } from "./plan.ts";

const pacing = {
  concurrency: 1_000,
  batchSize: 1,
  batchWaitMs: 0,
  wakesMax: 1e6,
  wakesPeriodMs: 1,
  overBudget: "wait",
};
const outage = { since: 0, afterCall: 0, failedProbes: 0, probeAt: 0 };

/** A lane with one change that is ready, and stored wakes of `size` members each. */
function laneWith(queryId, { wakes: count, size = 1, status = { is: "waiting", until: 9 } }) {
  const queue = new LaneQueue();
  queue.add({ id: 0, bytes: 1, op: "i", arrivedMs: 0, key: undefined });
  const members = Array(size).fill([1]);
  const wakes = Array.from({ length: count }, (_, n) => ({ key: `${queryId}${n}`, queryId, members, status }));
  const intent = { queryId, incarnation: "1", status: "active", expiresAt: null };
  const policy = { priority: 0, catchUp: "all", stale: "run", keyCap: {}, wakes: true, spend: spendPolicyOf({}, {}) };
  return {
    lane: {
      queryId,
      intent,
      policy,
      queue,
      replayQueues: new Map(),
      claimed: new Map(count ? [[1, {}]] : []),
      claim() {},
    },
    wakes,
  };
}

async function startedIn(made, { isInOutage = false } = {}) {
  const records = made.map(({ lane }) => ({ ...laneRecordOf({ lanes: [] }, lane.queryId), outage }));
  const state = { ...emptyState(), wakes: made.flatMap(({ wakes }) => wakes), lanes: isInOutage ? records : [] };
  const lanes = new Map(made.map(({ lane }) => [lane.queryId, lane]));
  const terms = { now: 1, nowMs: 1, pacing, retry: { outageMsMax: 9 }, keyCaps: new KeyCaps() };
  const plan = emptyPlan();
  await new Planner({ ...terms, state, lanes, laneCount: lanes.size, openCalls: [] }, plan).fill();
  return plan.starts.map(({ lane }) => lane.queryId);
}

test("in an outage, no new change is tried while 400 wakes wait", async () => {
  expect(await startedIn([laneWith("a", { wakes: 399 })], { isInOutage: true })).toEqual(["a"]);
  expect(await startedIn([laneWith("a", { wakes: 400 })], { isInOutage: true })).toEqual([]);
});

test("once stored wakes hold about 40,000 changes, only a lane that has none makes another", async () => {
  const lanes = (wakes) => [
    laneWith("a", { wakes, size: 975, status: { is: "running" } }),
    laneWith("b", { wakes: 0 }),
  ];
  expect(await startedIn(lanes(39))).toEqual(["a", "b"]);
  expect(await startedIn(lanes(40))).toEqual(["b"]);
});
