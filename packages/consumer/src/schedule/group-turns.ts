import type { StoredWake } from "../journal/state.ts";
import { limits } from "../limits.ts";
import type { BatchTerms } from "./change-rules.ts";
import { type GroupFacts, groupHeldUntil } from "./group-limits.ts";
import type { Completion } from "./lane.ts";
import { type BatchRequest, nextBatch } from "./next-batch.ts";
import type { MergedChange } from "./pending-change.ts";
import { groupOfWake, membersOf } from "./stored-wakes.ts";

export interface TurnRequest extends Omit<BatchRequest, "group"> {
  /** The queue's stored wakes. */
  readonly wakes: readonly StoredWake[];
  /** Gets the changes that need no wake, as they leave the queue. */
  readonly completions: Completion[];
}

export interface Turn {
  readonly batch: MergedChange[];
  /** When, on the monotonic clock, time alone may give more. */
  readonly nextMs: number;
}

/**
 * Finds a lane's next wake, in the first group whose turn it is and that has one. A group that only time can free is
 * parked, so the search costs the same however many groups there are.
 */
export async function nextInTurn(request: TurnRequest, terms: BatchTerms & GroupFacts): Promise<Turn> {
  const { lane, queue, policy, mode, completions } = request;
  const { now, nowMs, openCalls } = terms;
  const isTakingTurns = mode === "wake" && policy.groups !== undefined;
  const crowded = isTakingTurns ? crowdedGroupsOf(request) : undefined;
  const completedBefore = completions.length;
  let nextMs = Number.POSITIVE_INFINITY;
  for (const group of queue.groups(nowMs)) {
    if (crowded?.has(group)) continue;
    const heldUntil = isTakingTurns ? groupHeldUntil(group, policy, terms) : undefined;
    if (heldUntil !== undefined) {
      const untilMs = nowMs + heldUntil - now;
      if (openCalls.some((call) => call.group === group)) nextMs = Math.min(nextMs, untilMs);
      else queue.park(group, untilMs);
      continue;
    }
    const found = await nextBatch({ lane, queue, policy, group, mode }, terms);
    for (const completion of found.completions) completions.push(completion);
    if (found.batch.length > 0) {
      queue.served(group);
      return { batch: found.batch, nextMs: nowMs };
    }
    nextMs = Math.min(nextMs, found.dueMs);
    const hasCompleted = found.completions.length > 0;
    if (isTakingTurns && !hasCompleted && Number.isFinite(found.dueMs)) queue.park(group, found.dueMs);
    // The groups behind it are skipped through when their turns come.
    if (mode === "skip" && !hasCompleted) break;
    if (completions.length - completedBefore >= limits.completionsAtOnceMax) break;
  }
  return { batch: [], nextMs: Math.min(nextMs, queue.nextReadyMs) };
}

/** One group's retries must not use up the lane's room for stored wakes. */
function crowdedGroupsOf({ lane, wakes }: TurnRequest): Set<string> {
  const counts = new Map<string, number>();
  for (const wake of wakes.filter(({ status }) => status.is === "waiting")) {
    const group = groupOfWake(membersOf(wake, lane));
    counts.set(group, (counts.get(group) ?? 0) + 1);
  }
  return new Set([...counts].flatMap(([group, count]) => (count >= limits.waitingWakesPerGroupMax ? group : [])));
}
