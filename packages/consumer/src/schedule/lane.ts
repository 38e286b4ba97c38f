import type { Outcome } from "../journal/outcomes.ts";
import type { Intent } from "../subscriptions/intent.ts";
import type { Policy } from "../subscriptions/policy.ts";
import type { LaneQueue } from "./lane-queue.ts";
import type { MergedChange, PendingChange } from "./pending-change.ts";

/** One subscription's share of the journal, as the planner sees it. */
export interface Lane {
  readonly queryId: string;
  /** Missing once the subscription has ended. */
  readonly intent: Intent | undefined;
  /** Missing while this process lacks the subscription's code. */
  readonly policy: Policy | undefined;
  /** Its current rows are not all in the index yet, so nothing of it may run. */
  readonly isLoading: boolean;
  /** Its live changes, and by replay those from history. */
  readonly queue: LaneQueue;
  readonly replayQueues: ReadonlyMap<string, LaneQueue>;
  /** Its changes' `sentMs` are counted from this time. */
  readonly epochAt: number;
  /** The changes that are in its stored wakes, by ID. */
  readonly claimed: ReadonlyMap<number, PendingChange>;
  /** Notes that changes which have left the queue are now in a wake. */
  claim(changes: readonly PendingChange[]): void;
  /** When, on the monotonic clock, the latest change of a backlog was read. */
  readonly backlogReadMs: number;
}

/** Changes of one key, or one change, that leave the journal. */
export interface Completion {
  readonly queryId: string;
  readonly changes: MergedChange;
  readonly outcome: Outcome;
  /** For the decision record, if the rows were at hand. */
  readonly keyHashes?: readonly string[] | undefined;
}

/** One moment on both clocks. Stored times are on the wall, and delays inside this process are monotonic. */
export interface Moment {
  readonly now: number;
  readonly nowMs: number;
}

/** Converts a monotonic time. */
export function wallTime(atMs: number, { now, nowMs }: Moment): number {
  return Math.round(now + atMs - nowMs);
}
