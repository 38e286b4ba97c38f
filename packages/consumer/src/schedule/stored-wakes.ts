import { CodedError } from "@drasi-agent-router/runtime";
import { outcomes } from "../journal/outcomes.ts";
import type { StoredWake } from "../journal/state.ts";
import { limits } from "../limits.ts";
import { groupOf } from "./due-changes.ts";
import type { Completion, Lane } from "./lane.ts";
import { keysOf, lastOf, type MergedChange } from "./pending-change.ts";

export function membersOf({ members }: StoredWake, lane: Lane | undefined): MergedChange[] {
  return members.map((ids) =>
    ids.map((id) => {
      const change = lane?.claimed.get(id);
      if (change) return change;
      throw new CodedError("broken_invariant", "A stored wake's member is not in the journal.");
    }),
  ) as unknown as MergedChange[];
}

/** The changes of a wake share a group, which is that of their latest rows. */
export function groupOfWake([first]: readonly MergedChange[]): string {
  return groupOf(lastOf(first as MergedChange));
}

/** Those of a lane's wakes that are waiting and share no key with a running or an earlier one. Live wakes count as earlier. */
export function freeWakes(wakes: readonly StoredWake[], lane: Lane): StoredWake[] {
  const waiting = wakes
    .filter(({ status }) => status.is === "waiting")
    .sort((a, b) => Number(a.replayId !== undefined) - Number(b.replayId !== undefined));
  if (waiting.length === 0 || !lane.policy?.key) return waiting;
  const keysIn = (wake: StoredWake): string[] => membersOf(wake, lane).flatMap(([first]) => keysOf(first));
  const taken = new Set(wakes.filter(({ status }) => status.is === "running").flatMap(keysIn));
  return waiting.filter((wake) => {
    const keys = keysIn(wake);
    const isFree = !keys.some((key) => taken.has(key));
    for (const key of keys) taken.add(key);
    return isFree;
  });
}

/** A wake's size in the stored state, in IDs. */
export function weightOf(wakes: readonly StoredWake[]): number {
  return wakes.reduce(
    (sum, { members }) => members.reduce((ids, each) => ids + each.length, sum + limits.wakeWeight),
    0,
  );
}

/**
 * A wake stores the ID of every member, so there is a limit. Only a merged change's first and last rows reach the
 * handler, so the earliest of those between can be finished at once.
 */
export function withinMemberLimit(
  queryId: string,
  batch: MergedChange[],
): { batch: MergedChange[]; trimmed: Completion[] } {
  const total = batch.reduce((sum, { length }) => sum + length, 0);
  const share = total > limits.wakeMembersMax ? Math.floor(limits.wakeMembersMax / batch.length) : total;
  const keptMax = Math.min(share, limits.mergedIdsMax + 1);
  const trimmed: Completion[] = [];
  const kept = batch.map((merged): MergedChange => {
    if (merged.length <= keptMax) return merged;
    const changes = merged.slice(1, 1 - keptMax) as unknown as MergedChange;
    trimmed.push({ queryId, changes, outcome: outcomes.merged });
    return [merged[0], ...merged.slice(1 - keptMax)];
  });
  return { batch: kept, trimmed };
}
