import type { Pacing } from "../settings.ts";

/** Attempts that have ended, oldest first, as the latest start and the count of each slice of time. */
export type Spent = [at: number, count: number][];

/** A slice counts in full until its latest start is a period old, so the record is small and errs toward waiting. */
const slicesPerPeriod = 60;

export function charge(spent: Spent, startedAt: number, now: number, { wakesPeriodMs }: Pacing): Spent {
  const sliceOf = (at: number): number => Math.floor((at * slicesPerPeriod) / wakesPeriodMs);
  const [at, count] = spent.find(([each]) => sliceOf(each) === sliceOf(startedAt)) ?? [startedAt, 0];
  const next: Spent = [
    ...spent.filter(([each]) => sliceOf(each) !== sliceOf(at)),
    [Math.max(at, startedAt), count + 1],
  ];
  return next.filter(([each]) => each + wakesPeriodMs >= now).sort(([a], [b]) => a - b);
}

export interface Budget {
  readonly left: number;
  /** When more will be left. */
  readonly growsAt: number;
}

/** `running` holds the start of each attempt that is not yet in `spent`. */
export function budgetOf(spent: Spent, running: Iterable<number>, now: number, pacing: Pacing): Budget {
  const budget = { left: pacing.wakesMax, growsAt: Number.POSITIVE_INFINITY };
  for (const [at, count] of [...spent, ...Array.from(running, (each) => [each, 1] as const)]) {
    if (at + pacing.wakesPeriodMs < now) continue;
    budget.left -= count;
    budget.growsAt = Math.min(budget.growsAt, at + pacing.wakesPeriodMs + 1);
  }
  return budget;
}
