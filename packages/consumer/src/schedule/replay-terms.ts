import { laneRecordOf } from "../journal/state.ts";
import { limits } from "../limits.ts";
import type { Intent } from "../subscriptions/intent.ts";
import type { Policy } from "../subscriptions/policy.ts";
import type { Amount } from "../subscriptions/spend-options.ts";
import { type AgentFacts, isActive, type LaneState, laneStateOf } from "./lane-state.ts";
import type { Pacing } from "./options.ts";

// A replay runs as if each budget were smaller than it is, so that live changes always find some of it left.

const shareOf = (cap: number): number => Math.ceil(cap * limits.replayBudgetShare);

export function replayPacingOf(pacing: Pacing): Pacing {
  return { ...pacing, wakesMax: shareOf(pacing.wakesMax) };
}

/** The options that merge or skip a row's waiting changes do not apply, since a replay asks for each change. */
export function replayPolicyOf(policy: Policy): Policy {
  const { groups, spend } = policy;
  const { reserve, caps } = spend;
  const capOf = ({ tokens, nanos }: Amount): Amount => ({
    tokens: Math.max(reserve.tokens, shareOf(tokens)),
    nanos: Math.max(reserve.nanos, shareOf(nanos)),
  });
  return {
    ...policy,
    coalesce: undefined,
    catchUp: "all",
    stale: "run",
    groups: groups && { ...groups, wakesMax: shareOf(groups.wakesMax) },
    spend: { ...spend, caps: { agent: capOf(caps.agent), lane: capOf(caps.lane), group: capOf(caps.group) } },
  };
}

export type ReplayState =
  /** Its outage is its own, so that old rows which the handler cannot take hold up no live change. */
  | LaneState
  /** Left when its lane's outage ends. Only live changes are tried meanwhile. */
  | { readonly is: "lane_outage" };

/** `policy` and `facts.pacing` are the subscription's and the agent's own. */
export function replayStateOf(
  { replayId, intent, policy }: { replayId: string; intent: Intent; policy: Policy | undefined },
  facts: AgentFacts,
): ReplayState {
  const smaller = { ...facts, pacing: replayPacingOf(facts.pacing), laneCount: 1 };
  const lane = laneStateOf(intent, policy && replayPolicyOf(policy), smaller);
  if (lane.is !== "ready") return lane.is === "outage" ? { is: "lane_outage" } : lane;
  const { outage } = laneRecordOf(facts.state, intent.queryId, replayId);
  return isActive(outage, facts.now, facts.retry) ? { is: "outage", outage } : lane;
}
