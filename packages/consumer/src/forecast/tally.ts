import type { Fate, Outcome } from "../journal/outcomes.ts";
import type { ForecastOutcome } from "./result.ts";

type Count = "handled" | "filtered" | "merged" | "skipped";

const countOf = (fate: Fate): Count =>
  fate === "handled" || fate === "filtered" || fate === "merged" ? fate : "skipped";

/** What has happened in one simulation so far. */
export class Tally {
  readonly counts: Record<Count, number> = { handled: 0, filtered: 0, merged: 0, skipped: 0 };
  readonly reasons: Record<string, number> = {};
  readonly wakeTimes: number[] = [];
  readonly warnings: Set<string> = new Set();
  deadLetters = 0;
  longestWaitMs = 0;
  backlogMax = 0;
  finishedAt: number | null = null;
  budgetRunsOut: ForecastOutcome["budgetRunsOut"] = null;

  finished({ fate, reason }: Outcome, count: number, at: number): void {
    this.counts[countOf(fate)] += count;
    if (fate !== "handled") this.reasons[reason] = (this.reasons[reason] ?? 0) + count;
    if (fate === "dead") this.deadLetters += count;
    this.finishedAt = at;
  }

  /** `arrivedAt` is that of the wake's earliest change. */
  woken(at: number, arrivedAt: number): void {
    this.wakeTimes.push(at);
    this.longestWaitMs = Math.max(this.longestWaitMs, at - arrivedAt);
  }
}
