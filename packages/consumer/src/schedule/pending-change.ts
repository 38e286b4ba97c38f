import type { Operation } from "@drasi-agent-router/contracts";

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
  /** An update whose `before` fails the schema. The handler gets it as an insert. */
  isRepair?: true;
  /** It is in a stored wake, and was sent for an incarnation that has ended. */
  isStale?: true;
}

/** Changes of one key, in order, that the handler sees as one. Without `coalesce` there is only ever one. */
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
