import { type JournalState, laneRecordOf, type Outage } from "../journal/state.ts";
import { type Intent, standingOf, wasLeaving } from "../subscriptions/intent.ts";
import type { Intents } from "../subscriptions/intent-store.ts";
import { type Budget, budgetOf, mayCall } from "./budget.ts";
import type { Pacing, Retry } from "./options.ts";

export type SuspensionCause = "query_missing" | "subscription_refused" | "subscription_pending" | "code_missing";

export type LaneState =
  /** Left when its handler keeps failing, its budget is spent, or its query or code goes. */
  | { readonly is: "ready" }
  /** One probe runs at a time. Left when a probe succeeds, or after `outageMsMax`. */
  | { readonly is: "outage"; readonly outage: Outage }
  /** Left with time. */
  | { readonly is: "over_budget"; readonly until: number }
  /** Its changes are kept. Left when its query, its subscription or its code is back. */
  | { readonly is: "suspended"; readonly cause: SuspensionCause };

/** A call that is running, or about to. It is charged when it ends. */
export interface OpenCall {
  readonly queryId: string;
  readonly startedAt: number;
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

export function laneStateOf(intent: Intent, hasCode: boolean, facts: AgentFacts): LaneState {
  const { state, openCalls, laneCount, now, pacing, retry } = facts;
  const cause = suspensionOf(intent, hasCode);
  if (cause) return { is: "suspended", cause };
  const { spent, outage } = laneRecordOf(state, intent.queryId);
  const own = openCalls.filter(({ queryId }) => queryId === intent.queryId).map(({ startedAt }) => startedAt);
  const budgets = { agent: agentBudget(facts), lane: budgetOf(spent, own, now, pacing) };
  if (!mayCall(budgets, laneCount, pacing)) {
    return { is: "over_budget", until: Math.min(budgets.agent.growsAt, budgets.lane.growsAt) };
  }
  return isActive(outage, now, retry) ? { is: "outage", outage } : { is: "ready" };
}

export function agentBudget({ state, openCalls, now, pacing }: AgentFacts): Budget {
  const starts = openCalls.map(({ startedAt }) => startedAt);
  return budgetOf(state.spent, starts, now, pacing);
}

export function suspensionOf(intent: Intent, hasCode: boolean): SuspensionCause | undefined {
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
