import type { Backoff } from "@drasi-agent-router/runtime";

export interface Pacing {
  /** Wakes that run at once, over all replicas. */
  readonly concurrency: number;
  /** Changes in one wake. */
  readonly batchSize: number;
  /** How long a batch that is not full waits for more. */
  readonly batchWaitMs: number;
  /** A change that is larger than this alone is a wake of its own. */
  readonly batchBytesMax: number;
  /** Calls of the handler in any `wakesPeriodMs`, retries included, over all replicas and restarts. */
  readonly wakesMax: number;
  readonly wakesPeriodMs: number;
  /** What becomes of changes while the budget is spent. */
  readonly overBudget: "wait" | "drop";
}

export interface Retry extends Backoff {
  /** A wake that fails this often is halved or, if it has one change, becomes a dead letter. */
  readonly attemptsMax: number;
  /**
   * For how long nothing becomes a dead letter while a subscription's handler fails whatever it is given. 0 turns that
   * off. The default is six hours, or 0 if `attemptsMax` is set.
   */
  readonly outageMsMax: number;
}
