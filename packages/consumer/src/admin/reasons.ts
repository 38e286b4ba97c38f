import type { AgentReason } from "@drasi-agent-router/admin";
import type { Operation } from "@drasi-agent-router/contracts";
import { type Fate, type Outcome, outcomes } from "../journal/outcomes.ts";
import { isReplaying } from "../journal/replays.ts";
import { laneRecordOf, type StoredWake } from "../journal/state.ts";
import type { WaitRecord } from "../journal/typed-record.ts";
import { type AgentFacts, laneStateOf, type SuspensionCause } from "../schedule/lane-state.ts";
import { replayStateOf } from "../schedule/replay-terms.ts";
import { type Intent, standingOf } from "../subscriptions/intent.ts";
import type { Policy } from "../subscriptions/policy.ts";

export type Reason = AgentReason;

export interface Why {
  readonly reason: Reason;
  /** A sentence for a person. It quotes no row. */
  readonly detail: string;
}

const details: Readonly<Record<string, string>> = {
  done: "The handler finished a wake with it.",
  resumed_matched: "Its wait ended as matched, and onResume finished.",
  resumed_timeout: "Its wait or approval timed out, and onResume finished.",
  resumed_approved: "Its action was approved, and onResume finished.",
  resumed_rejected: "Its action was rejected, and onResume finished.",
  resumed_row_changed: "Its row changed before an approval could be acted on, and onResume finished.",
  coalesced: "It was merged with a later change of its key, and the two woke the agent as one.",
  cancelled: "Its row came and went while it waited, so coalesce let both changes go.",
  superseded: 'catchUp: "latest" kept a later change of its key in its place.',
  duplicate: "The same change had arrived before.",
  stale_incarnation: "It was sent for a subscription that had ended, or that the router had refused.",
  operation_not_subscribed: "The subscription does not ask for its operation.",
  where: "The subscription's where was false for it.",
  changed: "None of the columns in the subscription's changed differed.",
  operations: "The subscription's operations do not include its own. It was heard only to follow its row.",
  row_left: "Its row left the result before the handler had finished with it.",
  no_longer_matches: "Its row changed while it waited, and no longer passed the subscription's where.",
  waits_only: "The subscription has wakes: false, so the change could only end a wait.",
  in_current_rows: "The current rows that the subscription started from showed it already.",
  initial_cancelled: "Its row left the result before the agent had been given it as a current row.",
  replay_cancelled: "A replay sent it again, and was cancelled or failed before its turn.",
  too_old: "It was older than catchUp allows.",
  subscription_expired: "The subscription's expiresAt had passed.",
  over_budget: 'The budget was spent, and overBudget is "drop".',
};
const handlerFailures = new Set(["handler_failed", "timeout", "gave_up", "interrupted", "blocked"]);
export const isHandlerFailure = (reason: string): boolean => handlerFailures.has(reason);
const timeOf = (at: number): string => new Date(Math.min(at, 8.64e15)).toISOString();

export function whyEnded({ fate, reason }: Pick<Outcome, "fate" | "reason">): Why {
  if (fate !== "dead") return { reason: reasonOf(fate, reason), detail: details[reason] ?? reason };
  const detail = `It became a dead letter (${reason}). Mend the cause, then redrive it.`;
  return { reason: isHandlerFailure(reason) ? "handler_failed" : "dead_letter", detail };
}

function reasonOf(fate: Exclude<Fate, "dead">, reason: string): Reason {
  if (reason === "row_left" || reason === "no_longer_matches" || reason === "initial_cancelled") return "stale";
  if (reason === "waits_only") return reason;
  if (reason === "operations") return "followed";
  return fate === "discarded" ? (reason as Reason) : fate === "handled" ? "done" : fate;
}

export interface Circumstances {
  readonly intent: Intent | undefined;
  /** Missing if this process could not run the subscription's wakes. */
  readonly policy: Policy | undefined;
  readonly facts: AgentFacts;
}

/** A change or a resume that is in the journal. */
export interface Held {
  readonly incarnation: string;
  /** A resume has none. */
  readonly op: Operation | undefined;
  readonly wake: StoredWake | undefined;
  readonly replayId?: string | undefined;
  /** Until when `perGroup` holds its group back, if it does. */
  readonly groupHeldUntil: number | undefined;
}

const waiting = (detail: string): Why => ({ reason: "waiting", detail });

const whySuspended: Readonly<Record<SuspensionCause, Why>> = {
  subscription_pending: waiting("The router has yet to confirm a change to its subscription."),
  code_missing: waiting(
    "The agent's code must declare its subscription, or call subscribe() again to give its handler or schema.",
  ),
  loading_rows: waiting("The query's current rows are being loaded, and its changes run after that."),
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
export function whyHeld({ incarnation, op, wake, replayId, groupHeldUntil }: Held, circumstances: Circumstances): Why {
  const { intent, policy, facts } = circumstances;
  if (wake?.status.is === "running") return { reason: "running", detail: `Attempt ${wake.attempts + 1} has begun.` };
  if (wake?.status.is === "failed") return whyEnded({ fate: "dead", reason: wake.status.failure.reason });
  const standing = standingOf(intent, incarnation, wake ? undefined : op);
  if (standing === "operation_not_subscribed") return whyEnded(outcomes[standing]);
  if (standing === "stale_incarnation" || !intent) return whyEnded(outcomes.stale_incarnation);
  if (policy?.wakes === false && op) return whyEnded(outcomes.waitsOnly);
  if (op && !wake && !intent.operations.includes(op)) return whyEnded(outcomes.otherOperation);
  if (replayId !== undefined && !isReplaying(facts.state, replayId)) return whyEnded(outcomes.replayCancelled);
  const own = replayId === undefined ? undefined : replayStateOf({ replayId, intent, policy }, facts);
  const lane = own && own.is !== "lane_outage" ? own : laneStateOf(intent, policy, facts);
  if (lane.is === "suspended" && standing !== "wanted") return whySuspended[lane.cause];
  if (facts.state.isPaused) return { reason: "paused", detail: "The agent is paused. Resume it." };
  if (lane.is === "suspended") return whySuspended[lane.cause];
  if (lane.is === "over_budget" && own) {
    const detail = `A replay leaves half of each budget to live changes, and waits ${untilText(lane.until)}.`;
    return { reason: "waiting_for_budget", detail };
  }
  if (lane.is === "over_budget") {
    const budget = lane.limit ? `What is left of spend.${lane.limit}Max is under the reserve` : "The budget is spent";
    return { reason: "waiting_for_budget", detail: `${budget} ${untilText(lane.until)}.` };
  }
  if (groupHeldUntil !== undefined) {
    return {
      reason: "waiting_for_budget",
      detail: `Its group has reached a cap of perGroup, ${untilText(groupHeldUntil)}.`,
    };
  }
  if (lane.is === "outage") {
    const { since, probeAt } = lane.outage;
    const detail = `The handler has been failing since ${timeOf(since)}. The next try is at ${timeOf(probeAt)}.`;
    return { reason: "outage", detail };
  }
  if (!wake && own) return waiting("It waits in its replay, for a place that no live change needs.");
  if (!wake)
    return waiting(
      `It waits for its batch, for its key, for a free place, or for a replica to run it.${capNote(intent, facts)}`,
    );
  const next = wake.status.until > 0 ? `at ${timeOf(wake.status.until)}` : "as soon as it can";
  if (wake.attempts === 0 && !wake.isHalf) return waiting(`Its wake was put off, and runs again ${next}.`);
  return { reason: "handler_failed", detail: `Its wake failed, and is tried again ${next}.` };
}

export function whyOpen({ kind, id, watch, expiresAt }: WaitRecord): Why {
  const until = `until ${timeOf(expiresAt)}`;
  if (kind === "approval") return { reason: "open_approval", detail: `The agent waits for approval ${id}, ${until}.` };
  const what = watch ? `for a row of ${JSON.stringify(watch.queryId)}, ` : "";
  return { reason: "open_wait", detail: `The agent waits ${what}${until}.` };
}

function untilText(until: number): string {
  return Number.isFinite(until) ? `until ${timeOf(until)}` : "until a running call ends";
}

/** Which keys are capped is known only to the holder. */
function capNote({ queryId }: Intent, { state, now }: AgentFacts): string {
  const { capped } = laneRecordOf(state, queryId);
  if (!capped || capped.until <= now) return "";
  return ` Its key may be one of ${capped.keys} that keyCap holds back, until ${timeOf(capped.until)} at the latest.`;
}
