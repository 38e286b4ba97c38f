import { type Intent, standingOf } from "../subscriptions/intent.ts";
import type { Fate, JournalRecord, StoredWake } from "../journal/journal.ts";
import type { Budget } from "../wakes/budget.ts";
import { type Outcome, outcomes } from "../wakes/ending.ts";

export type Reason =
  | "never_received"
  | "stale_incarnation"
  | "operation_not_subscribed"
  | "filtered"
  | "duplicate"
  | "merged"
  | "waiting_for_budget"
  | "paused"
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
  stale_incarnation: "It was sent for a subscription that had ended or was unavailable.",
  operation_not_subscribed: "The subscription does not ask for its operation.",
  where: "The subscription's where was false for it.",
  changed: "None of the columns in the subscription's changed differed.",
  too_old: "It was older than catchUp allows.",
  subscription_expired: "The subscription's expiresAt had passed.",
  over_budget: 'The budget was spent, and overBudget is "drop".',
};
const handlerFailures = new Set(["handler_failed", "timeout", "gave_up", "interrupted"]);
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
  readonly hasPolicy: boolean;
  readonly isPaused: boolean;
  readonly budget: Budget;
}

/** Why a change is still in the journal. Of several causes it gives the one to mend first. */
export function whyHeld({ data }: JournalRecord, wake: StoredWake | undefined, circumstances: Circumstances): Why {
  const { intent, hasPolicy, isPaused, budget } = circumstances;
  const waiting = (detail: string): Why => ({ reason: "waiting", detail });
  if (wake?.status.is === "running") return { reason: "running", detail: `Attempt ${wake.attempts + 1} has begun.` };
  if (wake?.status.is === "failed") return whyEnded({ fate: "dead", reason: wake.status.failure.reason });
  const standing = standingOf(intent, data.subscriptionIncarnation, wake ? undefined : data.event.op);
  if (standing === "pending") return waiting("The router has yet to confirm a change to its subscription.");
  if (standing === "suspended") return waiting("Its subscription is unavailable.");
  if (standing !== "wanted") return whyEnded(outcomes[standing]);
  if (isPaused) return { reason: "paused", detail: "The agent is paused. Resume it." };
  if (!hasPolicy) return waiting("The agent's code must call subscribe() again, to give its handler or schema.");
  if (budget.left <= 0) {
    return { reason: "waiting_for_budget", detail: `The budget is spent until ${timeOf(budget.growsAt)}.` };
  }
  if (!wake) return waiting("It waits for its batch, for its key, for a free place, or for a replica to run it.");
  const next = wake.status.until > 0 ? `at ${timeOf(wake.status.until)}` : "as soon as it can";
  if (wake.attempts === 0 && !wake.isHalf) return waiting(`Its wake was put off, and runs again ${next}.`);
  return { reason: "handler_failed", detail: `Its wake failed, and is tried again ${next}.` };
}
