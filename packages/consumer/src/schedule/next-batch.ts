import { limits } from "../limits.ts";
import type { Policy } from "../subscriptions/policy.ts";
import { type BatchMode, type BatchTerms, ChangeRules } from "./change-rules.ts";
import type { Completion, Lane } from "./lane.ts";
import type { LaneQueue } from "./lane-queue.ts";
import { lastOf, type MergedChange, type PendingChange } from "./pending-change.ts";

export interface NextBatch {
  /** The changes of a wake, if one is due. They have left the lane's queue. */
  readonly batch: MergedChange[];
  /** These need no wake, and have left the queue too. */
  readonly completions: Completion[];
  /** When, on the monotonic clock, a batch that is not full will have waited long enough. */
  readonly dueMs: number;
}

export interface BatchRequest {
  readonly lane: Lane;
  /** One of the lane's. */
  readonly queue: LaneQueue;
  readonly policy: Policy;
  readonly group: string;
  readonly mode: BatchMode;
}

/** Finds a group's next wake. If it rejects, the lane is as it was. */
export async function nextBatch(request: BatchRequest, terms: BatchTerms): Promise<NextBatch> {
  const { lane, queue, policy, group, mode } = request;
  const { pacing, nowMs } = terms;
  const { queryId } = lane;
  const rules = new ChangeRules(lane, policy, terms);
  const [batch, completions]: [MergedChange[], Completion[]] = [[], []];
  let [bytes, completed, dueMs] = [0, 0, Number.POSITIVE_INFINITY];
  const readyMs = (merged: MergedChange): number => rules.readyMs(merged);
  const merging = { isCoalescing: policy.coalesce !== undefined, isSkippingStale: policy.stale !== "run" };
  for (const found of queue.walk({ nowMs, group, ...merging, readyMs })) {
    const skipped = rules.skipped(found);
    for (const [at, outcome] of skipped.entries()) {
      if (outcome) completions.push({ queryId, changes: [found[at] as PendingChange], outcome });
    }
    const merged = found.filter((_, at) => !skipped[at]) as unknown as MergedChange;
    completed += found.length - merged.length;
    if (completed >= limits.completionsAtOnceMax || (merged.length > 0 && mode === "skip")) break;
    if (merged.length === 0) continue;
    const outcome = rules.mayBeFiltered(merged) ? await rules.filtered(merged) : undefined;
    const ending = outcome ?? rules.limited(merged, mode);
    if (ending) {
      completions.push({ queryId, changes: merged, outcome: ending });
      completed += merged.length;
    } else if (mode === "wake") {
      bytes += merged[0].bytes + (merged.length > 1 ? lastOf(merged).bytes : 0);
      const fits = batch.length === 0 || bytes <= pacing.batchBytesMax;
      if (fits && batch.push(merged) === 1) dueMs = readyMs(merged) + pacing.batchWaitMs;
      // A resume is a call of its own, and comes before any change.
      if (fits && batch.length < pacing.batchSize && !merged[0].resume) continue;
      dueMs = nowMs;
      break;
    }
  }
  // If the walk was cut short, more may fit in the batch once the completions have gone.
  const isDue = dueMs <= nowMs && completed < limits.completionsAtOnceMax;
  const taken = isDue ? batch : [];
  queue.remove([...completions.flatMap(({ changes }) => changes), ...taken.flat()]);
  rules.countWake(taken);
  return { batch: taken, completions, dueMs: isDue ? Number.POSITIVE_INFINITY : dueMs };
}
