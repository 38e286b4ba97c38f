import { reserve, spendPeriodMs } from "../features.ts";
import { Violation } from "./violation.ts";

const inCents = (cost) => Math.round(cost * 100);
const reserved = { tokens: reserve.tokens, cents: inCents(reserve.cost) };

/**
 * No call starts unless its reserve fits every cap, beside the calls that run or that ended within the period. Each of
 * those counts as what it reported if it ran its course, and otherwise as its reserve. No call reports more than that.
 */
export class WithinCaps {
  /** Each is `{ queryId, group, startedAt, endedAt, tokens, cents }`. */
  #calls = [];

  constructor({ agent, handling }) {
    Object.assign(this, { agent, handling });
  }

  /** Returns a function to call when it ends, with what it reported if it ran its course. */
  began({ queryId, group, spendLeft }, now) {
    const call = { queryId, group, startedAt: now, endedAt: Number.POSITIVE_INFINITY, ...reserved };
    const { spend, perGroup } = this.handling[queryId];
    const ofLane = this.#calls.filter((each) => each.queryId === queryId);
    const ofGroup = ofLane.filter((each) => each.group === group);
    checkCaps("the agent", this.agent.spend, { others: this.#calls, spendLeft, now });
    checkCaps(queryId, spend, { others: ofLane, spendLeft, now });
    checkCaps(`group ${group} of ${queryId}`, perGroup, { others: ofGroup, spendLeft, now });
    if (perGroup) this.#checkCounts(perGroup, [...ofGroup, call], now);
    this.#calls.push(call);
    return (endedAt, { tokens = reserve.tokens, cost = reserve.cost } = {}) =>
      Object.assign(call, { endedAt, tokens, cents: inCents(cost) });
  }

  #checkCounts({ concurrency, wakesMax = Number.POSITIVE_INFINITY }, calls, now) {
    const running = calls.filter(({ endedAt }) => endedAt > now).length;
    const started = calls.filter(({ startedAt }) => startedAt > now - this.agent.pacing.wakesPeriodMs).length;
    if (running > concurrency) throw new Violation("spend", `a group runs ${running} calls at once`);
    if (started > wakesMax) throw new Violation("spend", `a group has had ${started} calls in one period`);
  }
}

function checkCaps(owner, { tokensMax, costMax } = {}, { others, spendLeft, now }) {
  const counted = others.filter(({ endedAt }) => endedAt > now - spendPeriodMs);
  for (const [unit, cap, told] of [
    ["tokens", tokensMax, spendLeft?.tokens],
    ["cents", costMax && inCents(costMax), inCents(spendLeft?.cost)],
  ]) {
    if (cap === undefined) continue;
    const left = counted.reduce((rest, call) => rest - call[unit], cap);
    if (left < reserved[unit])
      throw new Violation("spend", `${owner} began a call with ${left} of ${cap} ${unit} left`);
    if (!(told >= reserved[unit] && told <= left))
      throw new Violation("spend", `a call was told of ${told} ${unit}, and ${owner} has ${left} left`);
  }
}
