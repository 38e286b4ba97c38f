import { queryIds } from "./names.ts";

/** The share of seeds that have each kind of trouble. A seed has few of them, so that it is quick and each goes deep. */
const troubleOdds = {
  "catalog flap": 0.15,
  rollback: 0.15,
  "emptied store": 0.04,
  outage: 0.3,
  "clock step": 0.1,
  "broken inbox": 0.4,
  "dropping broker": 0.2,
  "flaky handler": 0.4,
  "bad row": 0.2,
  "fatal row": 0.02,
  loop: 0.08,
};

/** How the lane with the backlog fails while the others must go on. */
const stuckKinds = ["none", "plain", "429", "503", "postponed", "some keys"];

/** Each passes one or more of the bounds inside the scheduler and the queue, at their real size. */
const largeBacklogs = [
  // The event IDs that one merged change lists, and that one wake does.
  { changes: 5_500, keys: 5, coalesces: true, stuck: "none" },
  // The wakes that may wait for a retry.
  { changes: 1_200, keys: 1_200, coalesces: false, stuck: "postponed" },
  // The segments that stuck changes may pin before the queue compacts.
  { changes: 600, keys: 600, coalesces: false, stuck: "429", isScattered: true },
  // One key's backlog, longer than a page of the journal.
  { changes: 1_100, keys: 1, coalesces: false, stuck: "none" },
  { changes: 2_500, keys: 2_500, coalesces: false, stuck: "503" },
];

/** Passes the keys that the loop guard remembers, and the fingerprints that are. */
const largestBacklog = { changes: 21_000, keys: 21_000, coalesces: false, stuck: "none" };

/** By seed, the backlogs that are too slow to run often. */
const rareBacklogs = {
  // The changes that one lane's waiting wakes may hold.
  1500: { changes: 24_000, keys: 48, coalesces: true, stuck: "postponed" },
  // The probes that may wait in an outage.
  2500: { changes: 3_400, keys: 3_400, coalesces: false, stuck: "429", stuckMs: 900_000 },
  // The changes that all of an agent's stored wakes may hold. Five wakes leave each lane just under its own half of that.
  3500: { changes: 23_520, keys: 48, coalesces: true, stuck: "postponed", isInBothLanes: true },
  // The changes that need no wake and leave a lane in one write.
  4500: { changes: 6_400, keys: 32, coalesces: true, stuck: "none", deletedKeys: 30 },
};

function largeBacklogOf(seed) {
  if (seed % 10_000 in rareBacklogs) return rareBacklogs[seed % 10_000];
  if (seed % 2_000 === 1_000) return largestBacklog;
  // All of them are in the first 200 seeds, which `npm test` runs.
  const place = seed % 2_000;
  return place % 40 === 39 ? largeBacklogs[Math.floor(place / 40)] : undefined;
}

function smallBacklog(dice) {
  // Even in the largest batches, one key then needs more wakes than its cap allows.
  if (dice.chance(0.25)) return { changes: 65, keys: 1, stuck: "none", keyCap: { wakesMax: 12 } };
  return { changes: 30, keys: 30, stuck: dice.pick(stuckKinds) };
}

/** Everything that a seed decides before it starts. */
export function scenarioOf(seed, dice) {
  const large = largeBacklogOf(seed);
  const backlog = large ? { ...large, isLarge: true } : dice.chance(0.15) ? smallBacklog(dice) : undefined;
  const troubles = new Set(Object.keys(troubleOdds).filter((name) => dice.chance(troubleOdds[name])));
  if (large?.isInBothLanes) troubles.delete("loop");
  const agents = !backlog && dice.chance(0.25) ? ["A", "B"] : ["A"];
  const replicas = Object.fromEntries(
    ["router", ...agents].map((name) => [name, dice.chance(name === "router" ? 0.35 : 0.55) ? 2 : 1]),
  );
  const handling = Object.fromEntries(queryIds.map((queryId) => [queryId, handlingOf(dice)]));
  if (large) handling.parcels.coalesce = large.coalesces && { quietMs: 300 };
  if (large?.isInBothLanes) handling.vans.coalesce = handling.parcels.coalesce;
  if (backlog?.keyCap) handling.parcels = { ...handling.parcels, coalesce: false, keyCap: backlog.keyCap };
  // A coalesced key waits for its cap instead, and so its loop never ends.
  if (troubles.has("loop")) handling.vans = { ...handling.vans, coalesce: false, keyCap: { wakesMax: 6 } };
  const isSmall = () => !backlog && dice.chance(0.2);
  const keepsRecords = dice.chance(0.1);
  return {
    steps: backlog ? 6 : 20,
    troubles,
    backlog,
    agents,
    replicas,
    handling,
    router: { replicas: replicas.router > 1, outbox: isSmall() ? { itemsMax: 5 } : {}, metrics: keepsRecords },
    agent: {
      pacing: {
        concurrency: 1 + dice.below(3),
        batchSize: large ? (large.keys > 10_000 ? 200 : 8) : 1 + dice.below(5),
        wakesMax: large ? 100 : 3 + dice.below(12),
        wakesPeriodMs: 8_000,
      },
      // Longer than a stalled or reordered publish, or the broker's own wait to offer a message again.
      gaps: { delayMs: 20_000 },
      // The default would take a backlog six times as long to pass.
      duplicates: { countMax: 20_000 },
      leaseMs: 4_000,
      timeoutMs: 5_000,
      retry: { attemptsMax: 3, initialMs: 200, maxMs: 2_000, ...(dice.chance(0.7) && { outageMsMax: 3_600_000 }) },
      journal: isSmall() ? { itemsMax: 10 } : {},
      metrics: keepsRecords,
      decisions: keepsRecords,
    },
  };
}

function handlingOf(dice) {
  return {
    key: ["id"],
    coalesce: dice.chance(0.25) && { quietMs: dice.pick([0, 300, 1_000]), waitMsMax: 2_000 },
    priority: dice.chance(0.3) ? 1 + dice.below(2) : 0,
  };
}
