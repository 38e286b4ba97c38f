import { isLoading } from "../journal/row-loads.ts";
import { type JournalState, laneRecordOf, type Outage } from "../journal/state.ts";
import { type Intent, standingOf, wasLeaving } from "../subscriptions/intent.ts";
import type { Intents } from "../subscriptions/intent-store.ts";
import type { Policy } from "../subscriptions/policy.ts";
import type { Amount } from "../subscriptions/spend-options.ts";
import { type Budget, budgetOf, mayCall } from "./budget.ts";
import type { Pacing, Retry } from "./options.ts";
import { type Account, type Shortfall, shortfallOf } from "./spend.ts";

export type SuspensionCause =
  "query_missing" | "subscription_refused" | "subscription_pending" | "code_missing" | "loading_rows";

export type LaneState =
  /** Left when its handler keeps failing, its budget is spent, or its query or code goes. */
  | { readonly is: "ready" }
  /** One probe runs at a time. Left when a probe succeeds, or after `outageMsMax`. */
  | { readonly is: "outage"; readonly outage: Outage }
  /** Left with time, or when a call ends under its reserve. With no `limit`, it is the count of wakes that is spent. */
  | { readonly is: "over_budget"; readonly until: number; readonly limit?: Shortfall["limit"] }
  /** Its changes are kept. Left when its query, its subscription or its code is back, or its rows are loaded. */
  | { readonly is: "suspended"; readonly cause: SuspensionCause };

/** A call that is running, or about to. It is charged when it ends. */
export interface OpenCall {
  readonly queryId: string;
  readonly startedAt: number;
  /** Its reserve, or what it has reported if that is more. */
  readonly held: Amount;
  readonly group?: string | undefined;
}

/** What decides the state of every lane of an agent. */
export interface AgentFacts {
  readonly state: Readonly<JournalState>;
  readonly openCalls: readonly OpenCall[];
  /** How many subscriptions share the budget. */
  readonly laneCount: number;
  readonly now: number;
  readonly pacing: Pacing;
  readonly retry: Retry;
}

/** The subscriptions that have a lane, and so share the budget. */
export function intentsWithLanes(intents: Intents): Intent[] {
  return [...intents.values()].filter((intent) => !wasLeaving(intent));
}

/** A subscription that is heard only for waits takes no share. */
export function sharingLaneCount(intents: Intents, policies: ReadonlyMap<string, Policy>): number {
  return intentsWithLanes(intents).filter(({ queryId }) => policies.get(queryId)?.wakes !== false).length;
}

/** `policy` is missing while this process lacks the subscription's code. */
export function laneStateOf(intent: Intent, policy: Policy | undefined, facts: AgentFacts): LaneState {
  const { state, openCalls, laneCount, now, pacing, retry } = facts;
  const cause = suspensionOf(intent, policy !== undefined) ?? (isLoading(state, intent) ? "loading_rows" : undefined);
  if (cause) return { is: "suspended", cause };
  if (!policy?.wakes) return { is: "ready" };
  const { spent, outage } = laneRecordOf(state, intent.queryId);
  const own = openCalls.filter(({ queryId }) => queryId === intent.queryId).map(({ startedAt }) => startedAt);
  const budgets = { agent: agentBudget(facts), lane: budgetOf(spent, own, now, pacing) };
  if (!mayCall(budgets, laneCount, pacing)) {
    return { is: "over_budget", until: Math.min(budgets.agent.growsAt, budgets.lane.growsAt) };
  }
  const shortfall = shortfallOf(accountsOf(intent.queryId, policy, facts), policy.spend.reserve, now);
  if (shortfall) return { is: "over_budget", ...shortfall };
  return isActive(outage, now, retry) ? { is: "outage", outage } : { is: "ready" };
}

/** What counts against the agent's `spend`, and against the subscription's. */
export function accountsOf(
  queryId: string,
  { spend }: Policy,
  facts: Pick<AgentFacts, "state" | "openCalls">,
): [agent: Account, lane: Account] {
  const { state, openCalls } = facts;
  const heldBy = (calls: readonly OpenCall[]): Amount[] => calls.map(({ held }) => held);
  const own = openCalls.filter((call) => call.queryId === queryId);
  return [
    { cap: spend.caps.agent, charges: state.charges, held: heldBy(openCalls) },
    { cap: spend.caps.lane, charges: laneRecordOf(state, queryId).charges, held: heldBy(own) },
  ];
}

export function agentBudget({ state, openCalls, now, pacing }: AgentFacts): Budget {
  const starts = openCalls.map(({ startedAt }) => startedAt);
  return budgetOf(state.spent, starts, now, pacing);
}

export function suspensionOf(intent: Intent, hasCode: boolean): Exclude<SuspensionCause, "loading_rows"> | undefined {
  const standing = standingOf(intent, intent.incarnation, undefined);
  if (standing === "suspended") {
    return intent.lastOutcome?.category === "unknown_query" ? "query_missing" : "subscription_refused";
  }
  return standing !== "wanted" ? "subscription_pending" : hasCode ? undefined : "code_missing";
}

/** An outage that has run out stays on record until a success, so that the same failures do not begin another. */
export function isActive(outage: Outage | null, now: number, retry: Retry): outage is Outage {
  return outage !== null && retry.outageMsMax > 0 && now < outage.since + retry.outageMsMax;
}
