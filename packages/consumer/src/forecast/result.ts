import type { Pacing } from "../schedule/options.ts";
import type { SpendOptions } from "../subscriptions/spend-options.ts";
import type { SubscribeOptions } from "../subscriptions/subscription-options.ts";

/** It is plain JSON, and holds no row. Times are in milliseconds since the Unix epoch. */
export interface Forecast {
  /** Null only if none was named and the history was empty. */
  readonly queryId: string | null;
  readonly changes: number;
  /** When the first and the last change came. */
  readonly firstAt: number | null;
  readonly lastAt: number | null;
  /** What each wake was taken to need. */
  readonly perWake: PerWake;
  readonly timeline: Timeline;
  readonly present: ForecastOutcome;
  readonly proposed?: ForecastOutcome;
  /** What the forecast assumed or left out, and what looks like a mistake. */
  readonly notes: readonly ForecastNote[];
}

export interface PerWake {
  readonly durationMs: number;
  readonly tokens: number | null;
  readonly cost: number | null;
}

/** Equal spans of time, from the first change to the last change or wake. */
export interface Timeline {
  readonly startAt: number;
  readonly bucketMs: number;
  readonly changes: readonly number[];
}

export interface ForecastNote {
  readonly code: string;
  readonly message: string;
}

/** What one set of options makes of the history. */
export interface ForecastOutcome {
  /** As they were run, less instructions and functions. */
  readonly settings: {
    readonly subscription: SubscribeOptions;
    readonly pacing: Pacing;
    readonly spend?: SpendOptions | undefined;
  };
  /** The sum of the next five. */
  readonly changes: number;
  readonly handled: number;
  readonly filtered: number;
  readonly merged: number;
  /** Too old, dropped over the budget, repeated, or made dead letters. */
  readonly skipped: number;
  /** Still waiting a year after the last change. */
  readonly waiting: number;
  /** The filtered, merged and skipped changes, by the reason that `explain` would give. */
  readonly reasons: Readonly<Record<string, number>>;
  readonly wakes: number;
  /** For each of the timeline's buckets. */
  readonly wakesByBucket: readonly number[];
  /** From a change's arrival to the start of its wake. */
  readonly longestWaitMs: number;
  /** The most changes that were unfinished at once. */
  readonly backlogMax: number;
  /** When the last change was finished. */
  readonly finishedAt: number | null;
  /** The first time that a wake took the last of `wakesMax`, `tokensMax` or `costMax`. */
  readonly budgetRunsOut: { readonly at: number; readonly limit: "wakes" | "tokens" | "cost" } | null;
  /** These three are `wakes` times `perWake`. */
  readonly tokens: number | null;
  readonly cost: number | null;
  readonly handlerMs: number;
}
