import type { Operation } from "@drasi-agent-router/contracts";
import type { Outcome } from "../journal/outcomes.ts";

/**
 * What the holder keeps in memory of a change in the journal. There is one for every waiting change, so its numbers are
 * small integers, which take no memory of their own, and the rare fields are left out unless they apply.
 */
export interface PendingChange {
  readonly id: number;
  readonly bytes: number;
  readonly op: Operation;
  /** With `op`, these two make the event ID. */
  readonly sequence: number | bigint;
  readonly position: number | bigint;
  /** The low bits of the source time, which tell two packed events with one sequence apart. */
  readonly sourceTag: number;
  /** When it was admitted, on the monotonic clock. */
  readonly arrivedMs: number;
  /** When the router sent it, counted from the lane's `epochAt`. */
  readonly sentMs: number;
  /** A hash of the row's key, if the subscription and the row have one. */
  key: string | undefined;
  /** For an update that changes the key, a hash of the key that it had. */
  oldKey?: string;
  /** An operator asked for it by name, so it is not skipped as a repeat, as old or as part of a loop, and is not merged. */
  isRedrive?: true;
  /** It waits in that replay's queue, and not among live changes. It has `isRedrive` too. */
  replayId?: string;
  /** An update whose `before` fails the schema. The handler gets it as an insert. */
  isRepair?: true;
  /** It is in a stored wake, and was sent for an incarnation that has ended. */
  isOrphan?: true;
  /** A hash of its `groupBy` columns. */
  group?: string;
  /** It is one of the query's current rows. */
  initial?: "first" | "resync";
  /** It wakes nobody, and ends with this outcome. It is kept for now, since it shows its row's latest state. */
  marker?: Outcome;
  /** It is the outcome of a wait, and no change. These are what `explain` finds it by. */
  resume?: { readonly eventId: string; readonly keyHashes: readonly string[] };
}

/** Changes of one key, in order, that the handler sees as one. They are several only with `coalesce`, or if the first follows its row. */
export type MergedChange = readonly [PendingChange, ...PendingChange[]];

export const lastOf = (merged: MergedChange): PendingChange => merged.at(-1) as PendingChange;

export function keysOf({ key, oldKey }: PendingChange): string[] {
  return key === undefined ? [] : oldKey === undefined ? [key] : [key, oldKey];
}

export function mayMerge({ key, oldKey, isRedrive }: PendingChange): boolean {
  return key !== undefined && oldKey === undefined && !isRedrive;
}

export function isSameEvent(a: PendingChange, b: PendingChange): boolean {
  return a.sequence === b.sequence && a.sourceTag === b.sourceTag;
}

/** Whether, while it waits, it takes on its row's later states, and ends if the row leaves. */
export function followsItsRow(change: PendingChange, isSkippingStale: boolean): boolean {
  return mayMerge(change) && change.op !== "d" && !change.marker && (isSkippingStale || change.initial !== undefined);
}
