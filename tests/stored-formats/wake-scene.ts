import { packChanges } from "@drasi-agent-router/reaction";

// The agent and the rows in the samples of wakes. Changing one would part the tests from the samples.
export { routerId } from "../support/cluster.ts";
export const subscriber = { namespace: "applications", app_id: "checkout-sre", agent_name: "CheckoutSRE" };
export const [parcels, vans] = ["late-parcels", "idle-vans"];
export const queries = Object.fromEntries([parcels, vans].map((id) => [id, { title: id, description: id }]));
export const postponedMs = 2 * 3_600_000;

export const agentOptions = {
  subscriptions: { [parcels]: { key: ["id"] }, [vans]: { key: ["id"], coalesce: { quietMs: 500 } } },
  // The scene makes exactly this many calls, so the budget is spent.
  pacing: { batchSize: 4, batchWaitMs: 2_000, wakesMax: 9, wakesPeriodMs: 3_600_000 },
  retry: { attemptsMax: 2, initialMs: 10 },
};

const inserts = (...names) => names.map((name) => ({ after: { id: name, name } }));
const updates = (id, from, to) =>
  Array.from({ length: to - from }, (_, index) => ({
    before: { id, name: `${id} ${from + index}` },
    after: { id, name: `${id} ${from + index + 1}` },
  }));

/** Each step is published once the handler has had the `calls` of the step before. */
export const steps = [
  { queryId: parcels, changes: inserts("handled"), calls: 1 },
  { queryId: parcels, changes: inserts("running"), calls: 2 },
  { queryId: parcels, changes: inserts("waiting"), calls: 4 },
  { queryId: parcels, changes: inserts("half 1a", "half 1b", "half 2a", "half 2b"), calls: 8 },
  { queryId: vans, changes: updates("merged", 0, 3), calls: 9 },
  // These are in no wake: some wait for their key, and all for the budget.
  { queryId: parcels, changes: [...updates("waiting", 0, 2), ...inserts("unclaimed")], calls: 9 },
  { queryId: vans, changes: updates("unmerged", 0, 3), calls: 9 },
];

/** A step as packed events. Each update has an event of its own, so that its sequence orders it. */
export function eventsOf(step) {
  const { queryId, changes } = step;
  const groups = changes.some(({ before }) => before) ? changes.map((change) => [change]) : [changes];
  const asText = ({ before, after }) => ({ before: before && JSON.stringify(before), after: JSON.stringify(after) });
  return groups.map((group, index) => {
    const sequence = 10 * (steps.indexOf(step) + 1) + index;
    return packChanges({ queryId, sequence, sourceTimeMs: sequence, changes: group.map(asText) });
  });
}

/** What a handler is given, in the form in which the samples note it. */
export const callOf = ({ idempotencyKey, attempt, changes }) => ({
  idempotencyKey,
  attempt,
  changes: changes.map(({ eventId, mergedEventIds = [], before, after }) => ({
    eventIds: [...mergedEventIds, eventId],
    name: before ? `${before.name} to ${after.name}` : after.name,
  })),
});

export const laneScene = {
  vanOptions: { key: ["id"], priority: 5, keyCap: { overCap: "wait" } },
  /** Enough pinned segments for the queue to pack them. */
  vanCount: 600,
};
