import type { Reservation } from "../journal/state.ts";
import type { SpendRecord } from "../journal/typed-record.ts";
import type { Policy } from "../subscriptions/policy.ts";
import { isCapped } from "../subscriptions/spend-options.ts";
import { budgetOf } from "./budget.ts";
import type { AgentFacts } from "./lane-state.ts";
import { type Account, shortfallOf } from "./spend.ts";
import { followedRecord } from "./state-changes.ts";

export interface GroupFacts extends Pick<AgentFacts, "state" | "openCalls" | "now" | "pacing"> {
  readonly spendOf: (group: string) => SpendRecord | undefined;
}

function recordOf(group: string, { spendOf, state }: Pick<GroupFacts, "spendOf" | "state">): SpendRecord | undefined {
  const record = spendOf(group);
  return record && followedRecord(record, state);
}

export function groupAccountOf(
  group: string,
  policy: Policy,
  facts: Pick<GroupFacts, "state" | "openCalls" | "spendOf">,
): Account {
  const held = facts.openCalls.filter((call) => call.group === group).map((call) => call.held);
  return { cap: policy.spend.caps.group, charges: recordOf(group, facts)?.charges ?? [], held };
}

/**
 * Until when `perGroup` keeps a group from another call, if it does. The time is infinite if only the end of a call can
 * free it.
 */
export function groupHeldUntil(group: string, policy: Policy, facts: GroupFacts): number | undefined {
  if (!policy.groups) return undefined;
  const { concurrency, wakesMax } = policy.groups;
  const { openCalls, now, pacing } = facts;
  const starts = openCalls.filter((call) => call.group === group).map(({ startedAt }) => startedAt);
  if (starts.length >= concurrency) return Number.POSITIVE_INFINITY;
  const { left, growsAt } = budgetOf(recordOf(group, facts)?.spent ?? [], starts, now, { ...pacing, wakesMax });
  if (left <= 0) return growsAt;
  return shortfallOf([groupAccountOf(group, policy, facts)], policy.spend.reserve, now)?.until;
}

export function reservationOf({ spend, groups }: Policy, group: string): Reservation {
  const isCounted = groups !== undefined && (Number.isFinite(groups.wakesMax) || isCapped(spend.caps.group));
  return { ...spend.reserve, periodMs: spend.periodMs, ...(isCounted && { group }) };
}
