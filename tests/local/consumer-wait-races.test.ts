// Faults that the simulation found, each as the shortest story that shows it.
import { sleep } from "@drasi-agent-router/runtime";
import { expect, test } from "vitest";
import { delivery, rig } from "../support/rig.ts";

const keyed = { key: ["id"] };

/** An agent that follows `parcels` and `vans`, and a way to hand any replica a change. */
async function waiting(onWake, options = {}) {
  const r = await rig();
  const outcomes = [];
  const onResume = ({ outcome }) => void outcomes.push(outcome);
  const start = () => r.start({ subscriptions: { parcels: keyed, vans: keyed }, onWake, onResume, ...options });
  const agent = await start();
  await r.clock.until(async () => (await r.rules()).length === 2);
  const rules = await r.rules();
  const deliver = (replica, { queryId = "parcels", ...change }) => {
    const { subscription_incarnation: incarnation } = rules.find(({ query_id }) => query_id === queryId);
    return r.deliver(replica, delivery({ incarnation, queryId, ...change }));
  };
  return { r, agent, start, deliver, outcomes };
}

const update = (seq) => ({ seq, before: { id: 1 }, after: { id: 1, seq } });
const askOfFirst = ({ changes, askApproval }) =>
  changes[0].after.seq === 1 && askApproval({ change: changes[0], action: "refund", timeoutMs: 60_000 });
const waitForVan = ({ wait }, timeoutMs) => wait({ queryId: "vans", key: { id: 1 }, timeoutMs });

test.each([1, 2])(
  "an approval ends when a later change of its row arrived first, in batches of %i",
  async (batchSize) => {
    const { r, agent, deliver, outcomes } = await waiting(askOfFirst, { pacing: { batchSize } });
    await deliver(agent, update(2));
    await deliver(agent, update(1));
    await r.clock.advance(5_000);
    expect(outcomes).toEqual(["row_changed"]);
  },
);

/** Kills the replica as soon as the journal holds a request or an outcome, and starts another. */
async function crashOnceAsked({ r, agent, start }) {
  let hasCrashed = false;
  r.world.intercept(async (call, proceed) => {
    const result = await proceed();
    if (!hasCrashed && call.key.endsWith(":journal") && call.value?.includes('{\\"kind\\":')) {
      hasCrashed = true;
      agent.backend.crash();
    }
    return result;
  });
  await r.clock.until(() => hasCrashed);
  await start();
  await r.clock.advance(120_000);
}

test("a wait is matched by a change that was handled during its wake, though the process dies as it is stored", async () => {
  const story = await waiting(async (wake) => {
    if (wake.queryId !== "parcels") return;
    await sleep(story.r.clock, 3_000);
    await waitForVan(wake, 60_000);
  });
  await story.deliver(story.agent, update(1));
  await story.r.clock.advance(1_000);
  await story.deliver(story.agent, { queryId: "vans" });
  await crashOnceAsked(story);
  expect(story.outcomes).toEqual(["matched"]);
});

test("an approval ends for a later change in its own wake, though the process dies as it is stored", async () => {
  const story = await waiting(askOfFirst);
  await story.deliver(story.agent, update(1));
  await story.deliver(story.agent, update(2));
  await crashOnceAsked(story);
  expect(story.outcomes).toEqual(["row_changed"]);
});

test("a change that another replica admits just before the timeout matches", async () => {
  let deadline;
  const { r, agent, start, deliver, outcomes } = await waiting((wake) => {
    deadline ??= r.clock.now() + 1_400;
    return wake.queryId === "parcels" && waitForVan(wake, 1_400);
  });
  await deliver(agent, update(1));
  await r.clock.until(() => deadline);
  const other = await start();
  await r.clock.advance(deadline - r.clock.now() - 10);
  await deliver(other, { queryId: "vans" });
  await r.clock.advance(5_000);
  expect(outcomes).toEqual(["matched"]);
});

test.each([
  ["wakesMax", { wakesMax: 1 }],
  ["tokensMax", { tokensMax: 100 }],
])("a group's %s holds for a period or two, and not for the hour that the clock is set back", async (_, perGroup) => {
  const r = await rig();
  await r.start({
    subscriptions: { parcels: { groupBy: ["customer"], perGroup } },
    spend: { periodMs: 60_000, reserve: { tokens: 100 } },
    pacing: { batchSize: 1, wakesPeriodMs: 60_000 },
  });
  await r.clock.until(async () => (await r.rules()).length === 1);
  await r.emit({ added: [1, 2, 3].map((id) => ({ id, customer: "acme" })) });
  await r.clock.advance(1_000);
  r.clock.stepTimeOfDay(-3_600_000);
  const counts = [];
  for (const ms of [55_000, 70_000, 60_000]) counts.push((await r.clock.advance(ms), r.wakes.length));
  expect(counts).toEqual([1, 2, 3]);
});

test("a later change that wakes nobody is still there for an earlier one that another replica admits just after it", async () => {
  const seen = [];
  const subscriptions = { parcels: { ...keyed, stale: "skip", operations: ["u"] }, vans: keyed };
  const onWake = ({ changes }) => void seen.push(changes[0].after.seq);
  const { r, agent, start, deliver } = await waiting(onWake, { subscriptions });
  const other = await start();
  await r.clock.advance(20_000);
  await deliver(agent, { seq: 2, after: { id: 1, seq: 2 } });
  await r.clock.advance(50);
  await deliver(other, update(1));
  await r.clock.advance(15_000);
  expect(seen).toEqual([2]);
});
