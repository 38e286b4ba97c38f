import type { Failure, Fate } from "../journal/journal.ts";
import type { Held } from "./window.ts";

/** How and why a change leaves the journal. */
export interface Outcome {
  readonly fate: Fate;
  readonly reason: string;
  /** For a dead letter. */
  readonly detail?: string;
}

export interface Ending {
  readonly held: Held;
  readonly outcome: Outcome;
}

export const died = (failure: Failure): Outcome => ({ fate: "dead", ...failure });

type Name =
  | "handled"
  | "merged"
  | "cancelled"
  | "superseded"
  | "duplicate"
  | "stale_incarnation"
  | "operation_not_subscribed"
  | "filtered"
  | "unchanged"
  | "tooOld"
  | "subscriptionExpired"
  | "dropped"
  | "filterFailed"
  | "keyCap";

export const outcomes: Readonly<Record<Name, Outcome>> = {
  handled: { fate: "handled", reason: "done" },
  merged: { fate: "merged", reason: "coalesced" },
  cancelled: { fate: "merged", reason: "cancelled" },
  superseded: { fate: "merged", reason: "superseded" },
  duplicate: { fate: "duplicate", reason: "duplicate" },
  stale_incarnation: { fate: "discarded", reason: "stale_incarnation" },
  operation_not_subscribed: { fate: "discarded", reason: "operation_not_subscribed" },
  filtered: { fate: "filtered", reason: "where" },
  unchanged: { fate: "filtered", reason: "changed" },
  tooOld: { fate: "expired", reason: "too_old" },
  subscriptionExpired: { fate: "expired", reason: "subscription_expired" },
  dropped: { fate: "dropped", reason: "over_budget" },
  filterFailed: died({ reason: "filter_failed", detail: "where met a missing column, or one of another type." }),
  keyCap: died({ reason: "key_cap", detail: "Its key woke the agent too often. Does the handler change this row?" }),
};

export function endAll(members: readonly Held[], outcome: Outcome): Ending[] {
  return members.map((held) => ({ held, outcome }));
}
