import { queryIds } from "./names.ts";

/** What each call may spend. Three times this cost is not 0.3 in floating point. */
export const reserve = { tokens: 100, cost: 0.1 };
/** Longer than a lease, so that a call which died still counts when another replica has taken over. */
export const spendPeriodMs = 8_000;
export const openRows = 'op == "d" || after.isOpen';

/** The share of seeds without a backlog that have each of an agent's optional features. */
const featureOdds = { spend: 0.2, groups: 0.15, waits: 0.25, stale: 0.25, rows: 0.15 };

/** Turns on some of the optional features. They have dice of their own, so a seed that gets none is not affected. */
export function withFeatures(scenario, dice) {
  const names = scenario.backlog ? [] : Object.keys(featureOdds).filter((name) => dice.chance(featureOdds[name]));
  const featured = { ...scenario, features: new Set(names) };
  for (const name of names) turnOn[name](featured, dice);
  return featured;
}

function someCaps(dice) {
  const [tokensMax, costMax] = [100 * (3 + dice.below(3)), (3 + dice.below(3)) / 10];
  return dice.pick([{ tokensMax }, { costMax }, { tokensMax, costMax }]);
}

const someQueryIds = (dice) => dice.pick([["parcels"], ["vans"], queryIds, queryIds]);

const turnOn = {
  spend({ agent, handling }, dice) {
    const owners = dice.pick([["agent"], ["subscription"], ["agent", "subscription"]]);
    agent.spend = { reserve, periodMs: spendPeriodMs, ...(owners.includes("agent") && someCaps(dice)) };
    if (owners.includes("subscription")) for (const id of someQueryIds(dice)) handling[id].spend = someCaps(dice);
  },

  groups({ agent, handling }, dice) {
    agent.spend ??= { reserve, periodMs: spendPeriodMs };
    for (const id of someQueryIds(dice)) {
      const caps = dice.pick([{}, { wakesMax: 4 }, someCaps(dice), someCaps(dice)]);
      Object.assign(handling[id], { groupBy: ["customer"], perGroup: { concurrency: 1 + dice.below(2), ...caps } });
    }
  },

  waits({ handling }, dice) {
    if (dice.chance(0.25)) handling.vans = { key: ["id"], priority: 0, wakes: false };
  },

  stale({ handling }, dice) {
    for (const id of someQueryIds(dice).filter((each) => handling[each].wakes !== false)) {
      handling[id].stale = dice.pick(["skip", "abort"]);
      if (dice.chance(0.5)) handling[id].where = openRows;
    }
  },

  /** The router keeps rows, which waits are checked against, or else subscriptions start from. */
  rows({ router, handling, troubles, features }, dice) {
    router.keepRows = true;
    if (features.has("waits") || troubles.has("rollback") || troubles.has("emptied store")) return;
    for (const id of someQueryIds(dice).filter((each) => !handling[each].stale)) handling[id].from = "current";
  },
};
