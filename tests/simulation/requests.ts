import { SubscriptionError } from "@drasi-agent-router/consumer";
import { openRows } from "./features.ts";
import { queryIds } from "./names.ts";

const timeoutsMs = [0, 300, 1_000, 2_500, 5_000];

/** Has a call ask for some waits and approvals. Resolves with them as the checker wants them. */
export async function makeRequests(simulation, call, note) {
  const { dice, clock, counts } = simulation;
  const made = [];
  const ask = async (kind, request, facts) => {
    const timeoutMs = dice.pick(timeoutsMs);
    const deadline = clock.monotonic() + timeoutMs;
    try {
      made.push({ ...(await call[kind]({ ...request, timeoutMs, note })), ...facts, deadline, note });
      counts.add(kind);
    } catch (error) {
      // The journal has no room for it, or the agent has unsubscribed from the query.
      if (!(error instanceof SubscriptionError)) throw error;
    }
  };
  for (const [index, change] of (call.outcome ? [] : call.changes).entries()) {
    if (dice.chance(0.35)) await ask("askApproval", { change, action: "refund" }, { index });
  }
  if (dice.chance(call.outcome ? 0.15 : 0.6)) {
    const watch = { queryId: dice.pick(queryIds), id: dice.below(4), mustBeOpen: dice.chance(0.3) };
    const where = watch.mustBeOpen ? `op != "d" && (${openRows})` : undefined;
    if (dice.chance(0.1)) await ask("wait", {}, {});
    else await ask("wait", { queryId: watch.queryId, key: { id: watch.id }, where }, { watch });
  }
  return made;
}

/** People answer most approvals, at any replica. Some answer as the time runs out, and some two at once. */
export function decideLater({ dice, clock, cast, counts, observer }, agent, { id, deadline }) {
  const leftMs = deadline - clock.monotonic();
  const delayMs = dice.chance(0.25) ? leftMs - dice.below(10) : dice.below(leftMs);
  for (let people = dice.pick([0, 1, 1, 1, 2]); people > 0; people--) {
    clock.setTimer(delayMs, () => {
      const decision = { approved: dice.chance(0.75), by: `person ${counts.add("decision")}` };
      const counted = observer.features.get(agent).outcomes.deciding(id, decision);
      const refused = () => counts.add("refused decision");
      dice.pick(cast.up(agent))?.service.decide(id, decision).then(counted, refused);
    });
  }
}
