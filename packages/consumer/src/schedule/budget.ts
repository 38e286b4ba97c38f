import type { Spent } from "../journal/state.ts";
import type { Pacing } from "./options.ts";

type Period = Pick<Pacing, "wakesPeriodMs">;

/** A slice counts in full until its latest start is a period old, so the record is small and errs toward waiting. */
export const slicesPerPeriod = 60;

export function charge(spent: Spent, startedAt: number, now: number, period: Period): Spent {
  const sliceOf = (at: number): number => Math.floor((at * slicesPerPeriod) / period.wakesPeriodMs);
  const same = spent.find(([each]) => sliceOf(each) === sliceOf(startedAt));
  const [at, count] = same ?? [startedAt, 0];
  const next: Spent = [...spent.filter((each) => each !== same), [Math.max(at, startedAt), count + 1]];
  return stillCounted(next, now, period).sort(([a], [b]) => a - b);
}

export function stillCounted(spent: Spent, now: number, { wakesPeriodMs }: Period): Spent {
  return spent.filter(([at]) => at + wakesPeriodMs >= now);
}

export interface Budget {
  readonly left: number;
  /** When more will be left. */
  readonly growsAt: number;
}

/** `running` holds the start of each call that is not yet in `spent`. */
export function budgetOf(spent: Spent, running: readonly number[], now: number, pacing: Pacing): Budget {
  const budget = { left: pacing.wakesMax, growsAt: Number.POSITIVE_INFINITY };
  for (const [at, count] of stillCounted(spent.concat(running.map((each) => [each, 1])), now, pacing)) {
    budget.left -= count;
    budget.growsAt = Math.min(budget.growsAt, at + pacing.wakesPeriodMs + 1);
  }
  return budget;
}

/**
 * Whether a lane may make a call. One that has had more than an equal share leaves the last tenth to the others. With
 * `overBudget: "drop"` nothing waits, so there is nothing to keep it for.
 */
export function mayCall(budgets: { agent: Budget; lane: Budget }, laneCount: number, pacing: Pacing): boolean {
  const { wakesMax, overBudget } = pacing;
  const isOverShare = overBudget === "wait" && wakesMax - budgets.lane.left > wakesMax / laneCount;
  return budgets.agent.left > (isOverShare ? Math.floor(wakesMax / 10) : 0);
}
