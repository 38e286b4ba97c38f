import { type Fate, type Outcome, outcomes } from "../journal/outcomes.ts";
import type { JournalRecord } from "../journal/record.ts";
import { laneRecordOf, type StoredWake } from "../journal/state.ts";
import { type AgentFacts, laneStateOf, type SuspensionCause } from "../schedule/lane-state.ts";
import { type Intent, standingOf } from "../subscriptions/intent.ts";

export type Reason =
  | "never_received"
  | "stale_incarnation"
  | "operation_not_subscribed"
  | "filtered"
  | "duplicate"
  | "merged"
  | "waiting_for_budget"
  | "paused"
  | "suspended"
  | "outage"
  | "waiting"
  | "running"
  | "expired"
  | "dropped"
  | "handler_failed"
  | "dead_letter"
  | "done";

export interface Why {
  readonly reason: Reason;
  /** A sentence for a person. It quotes no row. */
  readonly detail: string;
}

const details: Readonly<Record<string, string>> = {
  done: "The handler finished a wake with it.",
  coalesced: "coalesce merged it into a later change of its key, which woke the agent.",
  cancelled: "Its row came and went while it waited, so coalesce let both changes go.",
  superseded: 'catchUp: "latest" kept a later change of its key in its place.',
  duplicate: "The same change had arrived before.",
  stale_incarnation: "It was sent for a subscription that had ended, or that the router had refused.",
  operation_not_subscribed: "The subscription does not ask for its operation.",
  where: "The subscription's where was false for it.",
  changed: "None of the columns in the subscription's changed differed.",
  too_old: "It was older than catchUp allows.",
  subscription_expired: "The subscription's expiresAt had passed.",
  over_budget: 'The budget was spent, and overBudget is "drop".',
};
const handlerFailures = new Set(["handler_failed", "timeout", "gave_up", "interrupted", "blocked"]);
const timeOf = (at: number): string => new Date(Math.min(at, 8.64e15)).toISOString();

export function whyEnded({ fate, reason }: Pick<Outcome, "fate" | "reason">): Why {
  if (fate !== "dead") return { reason: reasonOf(fate, reason), detail: details[reason] ?? reason };
  const detail = `It became a dead letter (${reason}). Mend the cause, then redrive it.`;
  return { reason: handlerFailures.has(reason) ? "handler_failed" : "dead_letter", detail };
}

function reasonOf(fate: Exclude<Fate, "dead">, reason: string): Reason {
  return fate === "discarded" ? (reason as Reason) : fate === "handled" ? "done" : fate;
}

export interface Circumstances {
  readonly intent: Intent | undefined;
  /** Whether this process could run the subscription's wakes. */
  readonly hasCode: boolean;
  readonly facts: AgentFacts;
}

const waiting = (detail: string): Why => ({ reason: "waiting", detail });

const whySuspended: Readonly<Record<SuspensionCause, Why>> = {
  subscription_pending: waiting("The router has yet to confirm a change to its subscription."),
  code_missing: waiting(
    "The agent's code must declare its subscription, or call subscribe() again to give its handler or schema.",
  ),
  query_missing: {
    reason: "suspended",
    detail: "Its query has left the router's catalog. It runs when the query is back.",
  },
  subscription_refused: {
    reason: "suspended",
    detail: "The router refused its subscription. It runs after a resubscribe.",
  },
};

/** Why a change is still in the journal. Of several causes it gives the one to mend first. */
export function whyHeld({ data }: JournalRecord, wake: StoredWake | undefined, circumstances: Circumstances): Why {
  const { intent, hasCode, facts } = circumstances;
  if (wake?.status.is === "running") return { reason: "running", detail: `Attempt ${wake.attempts + 1} has begun.` };
  if (wake?.status.is === "failed") return whyEnded({ fate: "dead", reason: wake.status.failure.reason });
  const standing = standingOf(intent, data.subscriptionIncarnation, wake ? undefined : data.event.op);
  if (standing === "operation_not_subscribed") return whyEnded(outcomes[standing]);
  if (standing === "stale_incarnation" || !intent) return whyEnded(outcomes.stale_incarnation);
  const lane = laneStateOf(intent, hasCode, facts);
  if (lane.is === "suspended" && standing !== "wanted") return whySuspended[lane.cause];
  if (facts.state.isPaused) return { reason: "paused", detail: "The agent is paused. Resume it." };
  if (lane.is === "suspended") return whySuspended[lane.cause];
  if (lane.is === "over_budget") {
    return { reason: "waiting_for_budget", detail: `The budget is spent until ${timeOf(lane.until)}.` };
  }
  if (lane.is === "outage") {
    const { since, probeAt } = lane.outage;
    const detail = `The handler has been failing since ${timeOf(since)}. The next try is at ${timeOf(probeAt)}.`;
    return { reason: "outage", detail };
  }
  if (!wake)
    return waiting(
      `It waits for its batch, for its key, for a free place, or for a replica to run it.${capNote(intent, facts)}`,
    );
  const next = wake.status.until > 0 ? `at ${timeOf(wake.status.until)}` : "as soon as it can";
  if (wake.attempts === 0 && !wake.isHalf) return waiting(`Its wake was put off, and runs again ${next}.`);
  return { reason: "handler_failed", detail: `Its wake failed, and is tried again ${next}.` };
}

/** Which keys are capped is known only to the holder. */
function capNote({ queryId }: Intent, { state, now }: AgentFacts): string {
  const { capped } = laneRecordOf(state, queryId);
  if (!capped || capped.until <= now) return "";
  return ` Its key may be one of ${capped.keys} that keyCap holds back, until ${timeOf(capped.until)} at the latest.`;
}
