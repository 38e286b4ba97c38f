namespace Admin;

model SpendStatus {
  /** In the period, with the reserves of running calls. */
  used: Usage;

  /** For each unit that has a cap. */
  left: Usage;
}

/** One subscription's share of an agent. */
model Lane {
  query_id: QueryId;
  state: "ready" | "outage" | "over_budget" | "suspended";

  /** Why it is suspended. */
  cause?: "subscription_pending" | "code_missing" | "loading_rows" | "query_missing" | "subscription_refused";

  /** When the outage began. */
  since?: Time;

  /** When its next probe is due, or its budget next grows. */
  until?: Time;

  /** The unit of `spend` that it is short of. */
  limit?: "tokens" | "cost";

  spend?: SpendStatus;
  capped_keys: Count;
  capped_groups?: Count;
  loaded_rows?: Count;
}

/** Both are text, since they may pass 2^53. */
model SourcePosition {
  sequence: string;
  source_time_ms: string;
}

/** Deliveries that the router sent between `since` and `until`, and that never came. */
model Gap {
  query_id: QueryId;
  missed: Count;
  since: Time;
  until: Time;
  previous: SourcePosition | null;
  next: SourcePosition;
  reported_at: Time;
  id?: Count;

  /** The body of the replay that fills it. */
  replay?: {
    query_id: QueryId;
    gap: Count;
  };
}

union SubscriptionState {
  "pending_subscribe",
  "pending_update",
  "active",
  "pending_unsubscribe",
  "unavailable",
}

model SubscriptionStatus {
  query_id: QueryId;
  operations: Operation[];
  status: SubscriptionState;
  fixed: boolean;
  key: string[] | null;
  changed: string[] | null;
  has_where: boolean;

  /** Null without the admin token, since it may quote a row. */
  where: string | null;

  /** The part of `where` that a model set. */
  model_where?: string | null;

  expires_at?: Time;
}

model AgentStatus {
  agent: AgentName;
  router_id: string;
  topic_name: string;
  now: Time;

  /** Changes and resumes ever put in the journal. Each is `waiting`, or in one of the `counts`. */
  admitted: Count;

  waiting: Count;
  paused: boolean;
  running: Count;
  spend?: SpendStatus;
  waits: Count = 0;
  approvals: Count = 0;
  counts: Record<Count>;
  oldest_at: Time | null;
  wakes_left: Count;
  dead_letters: Count;
  gaps: {
    count: Count;
    missed: Count;

    /** The latest 20, oldest first. */
    latest: Gap[];
  } = #{ count: 0, missed: 0, latest: #[] };
  subscriptions: SubscriptionStatus[];
  lanes: Lane[] = #[];
}

model AgentChange {
  at: Time;
  event_id: string;
  reason: AgentReason;
  detail: string;

  /** A replayed change is a further entry with the same `event_id`. */
  is_replay?: boolean;
}

model AgentExplanation {
  query_id: QueryId;
  agent: AgentName;
  reason: AgentReason;
  detail: string;
  changes: AgentChange[];
  unknown_before: Time;
  gaps: Gap[] = #[];
}

model Approval {
  id: string;
  query_id: QueryId;
  action: JsonText;
  note: JsonText | null;

  /** `{ op, before?, after? }`. Null if its rows were too long to keep. */
  change: JsonText | null;

  asked_at: Time;
  expires_at: Time;
}

model ApprovalOutcome {
  id: string;
  outcome: "approved" | "rejected";
}

/** As in `createAgent`. */
model Pacing {
  concurrency: Count;
  batchSize: Count;
  batchWaitMs: Count;
  batchBytesMax: Count;
  wakesMax: Count;
  wakesPeriodMs: Count;
  overBudget: "wait" | "drop";
}

/** As in `createAgent`. */
model SpendOptions {
  tokensMax?: float64;
  costMax?: float64;
  periodMs?: Count;
  reserve?: Usage;
}

/** Named and written as in `subscribe`, such as `operations`, `where` and `coalesce`. */
model SubscriptionOptions is Record<unknown>;

model SubscriptionTerms {
  query_id: QueryId;

  /** Declared in `createAgent`, made by a call of `subscribe`, or made by a model's tool call. */
  made_by: "code" | "runtime" | "model";

  /** Null without the admin token. */
  instructions: string | null;

  /** Null without the admin token. */
  options: SubscriptionOptions | null;
}

/** A wake that is running, or that waits for its next attempt. */
model LiveWake {
  key: string;
  query_id: string;
  state: "running" | "waiting" | "failed";
  changes: Count;

  /** Those that have failed. */
  attempts: Count;

  /** When its first change arrived. */
  arrived_at: Time | null;

  /** When it is next tried. Null if as soon as it can be. */
  next_at: Time | null;

  /** Set aside for its running call. */
  reserved: Usage | null;
}

/** One call of a handler that has ended, or a person's decision. */
model Attempt {
  at: Time;

  /** Every attempt at a wake has the same. */
  key: string;

  query_id: string;
  result: "finished" | "failed" | "postponed" | "aborted" | "approved" | "rejected";
  changes: Count;
  duration_ms: float64 | null;
  spend: Usage | null;
}

model Wakes {
  /** The first 50, those running first. */
  live: LiveWake[];

  live_count: Count;

  /** The latest 50, newest first. */
  attempts: Attempt[];
}

/** Calls of a handler that began in the ten seconds from `at`, and have ended. */
model WakeBucket {
  at: Time;
  wakes: Count;
  failed: Count;
  tokens: float64;
  cost: float64;
}

/** What a forecast needs to know of one subscription. */
model AgentSettings {
  query_id: QueryId;
  subscription: SubscriptionOptions;
  pacing: Pacing;
  spend: SpendOptions | null;
  model_where: string | null;

  /** Options that are code, which a forecast cannot run. */
  functions: string[];

  other_subscriptions: Count;

  /** Means over the subscription's latest wakes. */
  recent: {
    wakes: Count;
    duration_ms: float64 | null;
    tokens: float64 | null;
    cost: float64 | null;
  };
}

interface AgentApi extends DeadLetterRoutes, ReplayRoutes {
  @get("/admin/status", "view")
  status(): AgentStatus;

  @post("/admin/explain", "view")
  explain(query_id: QueryId, key?: RowKey, event_ids?: string[]): AgentExplanation;

  @get("/admin/wakes", "view")
  wakes(): Wakes;

  /** The last hour. A bucket with no call is left out. */
  @get("/admin/activity", "view")
  activity(): {
    buckets: WakeBucket[];
  };

  /** The agent's budgets, and who made each subscription. */
  @get("/admin/subscriptions", "view")
  subscriptions(): {
    pacing: Pacing;
    spend: SpendOptions | null;
    subscriptions: SubscriptionTerms[];
  };

  @get("/admin/settings", "rows")
  settings(query_id: QueryId): AgentSettings;

  /** Oldest first. */
  @get("/admin/approvals", "rows")
  approvals(limit?: Count, id?: string): {
    approvals: Approval[];
    has_more: boolean;
  };

  @post("/admin/approvals/decide", "act")
  decide(id: string, approved: boolean, by?: string): ApprovalOutcome;

  @post("/admin/pause", "act")
  pause(): {
    paused: boolean;
  };

  @post("/admin/resume", "act")
  resume(): {
    paused: boolean;
  };

  @post("/admin/resubscribe", "act")
  resubscribe(): {
    results: Imported[];
  };

  @post("/admin/resync", "act")
  resync(query_id: QueryId): {
    query_id: QueryId;
  };

  /** The Python agent's document. */
  @get("/admin/export", "rows")
  exportIntents(): {
    format_version: Count;
    scope: Record<unknown>;
    intents: Record<unknown>;
  };

  @post("/admin/import", "act")
  importIntents(document: unknown, dry_run?: boolean): {
    results: Imported[];
  };
}
