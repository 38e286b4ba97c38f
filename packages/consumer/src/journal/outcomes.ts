/** How a change leaves the journal. Each leaves in exactly one way. */
export const fates = ["handled", "merged", "filtered", "expired", "duplicate", "discarded", "dropped", "dead"] as const;
export type Fate = (typeof fates)[number];

export interface Failure {
  readonly reason: string;
  readonly detail: string;
}

/** How and why a change leaves the journal. */
export interface Outcome {
  readonly fate: Fate;
  readonly reason: string;
  /** For a dead letter. */
  readonly detail?: string;
}

export const deadLetter = (failure: Failure): Outcome => ({ fate: "dead", ...failure });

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
  | "keyCap"
  | "otherOperation"
  | "rowLeft"
  | "noLongerMatches"
  | "waitsOnly"
  | "inCurrentRows"
  | "initialCancelled"
  | "replacedResume"
  | "replayCancelled";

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
  otherOperation: { fate: "filtered", reason: "operations" },
  rowLeft: { fate: "filtered", reason: "row_left" },
  noLongerMatches: { fate: "filtered", reason: "no_longer_matches" },
  waitsOnly: { fate: "filtered", reason: "waits_only" },
  inCurrentRows: { fate: "merged", reason: "in_current_rows" },
  initialCancelled: { fate: "merged", reason: "initial_cancelled" },
  replacedResume: { fate: "merged", reason: "row_changed" },
  replayCancelled: { fate: "discarded", reason: "replay_cancelled" },
  keyCap: deadLetter({
    reason: "key_cap",
    detail: "Its key woke the agent too often. Does the handler change this row?",
  }),
};
