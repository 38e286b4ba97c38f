// Faults that the simulation found, each as the shortest story that shows it.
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
