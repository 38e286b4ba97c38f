namespace Admin;

// Names here are camelCase, since options are written exactly as in code.

/** Laid over others, option by option. Null removes an option. */
model ForecastSettings {
  subscription?: SubscriptionOptions;
  pacing?: Record<unknown>;
  spend?: Record<unknown>;
}

model ForecastOutcome {
  /** As they were run. */
  settings: {
    subscription: SubscriptionOptions;
    pacing: Pacing;
    spend?: SpendOptions;
  };

  /** The sum of the next five. */
  changes: Count;

  handled: Count;
  filtered: Count;
  merged: Count;
  skipped: Count;
  waiting: Count;
  reasons: Record<Count>;
  wakes: Count;

  /** In the buckets of the timeline. */
  wakesByBucket: Count[];

  longestWaitMs: float64;
  backlogMax: Count;
  finishedAt: Time | null;
  budgetRunsOut: {
    at: Time;
    limit: "wakes" | "tokens" | "cost";
  } | null;
  tokens: float64 | null;
  cost: float64 | null;
  handlerMs: float64;
}

model Forecast {
  queryId: QueryId | null;
  changes: Count;
  firstAt: Time | null;
  lastAt: Time | null;
  perWake: {
    durationMs: float64;
    tokens: float64 | null;
    cost: float64 | null;
  };
  timeline: {
    startAt: Time;
    bucketMs: float64;

    /** At most 120 buckets. */
    changes: Count[];
  };
  present: ForecastOutcome;
  proposed?: ForecastOutcome;
  notes: {
    code: string;
    message: string;
  }[];
}
