// Generated from typespec/ by `npm run generate`. Do not edit.
/** Milliseconds since the Unix epoch. */
export type Time = number;

export type Count = number;

/** `<namespace>/<app-id>/<agent-name>`. */
export type AgentName = string;

export type QueryId = string;

/** JSON as text, so that every digit is kept. Show it as it is: `JSON.parse` rounds long numbers. */
export type JsonText = string;

/**
 * What a route needs.
 * - `public`: nothing.
 * - `view`: any token, and none where none is set. It shows no row and changes nothing.
 * - `rows`: the admin token. It shows rows, or text that may quote them.
 * - `act`: the admin token. It changes something.
 * - `protocol`: as `view`, though it changes something. The Python router has it, with no token.
 */
export type Access = "public" | "view" | "rows" | "act" | "protocol";

/** What happened to a row: insert, update or delete. */
export type Operation = "i" | "u" | "d";

/** What the router did with a change, as far as one agent is concerned. */
export type RouterReason = "never_received" | "no_rule" | "not_allowed" | "operation_not_subscribed" | "deferred" | "in_outbox" | "dead_letter" | "stale_incarnation" | "published";

/** What an agent did with a change, or why it waits. */
export type AgentReason = "never_received" | "stale_incarnation" | "operation_not_subscribed" | "filtered" | "duplicate" | "merged" | "stale" | "followed" | "waits_only" | "open_wait" | "open_approval" | "waiting_for_budget" | "paused" | "suspended" | "outage" | "waiting" | "running" | "expired" | "dropped" | "handler_failed" | "dead_letter" | "replay_cancelled" | "done";

export type Reason = RouterReason | AgentReason;

/** How far a change is known to have come. `broker` means that it was published, and no agent has said more. */
export type Stage = "router" | "broker" | "agent";

/** `redriven` and `discarded` remove the letter. The others leave it where it is. */
export type LetterResult = "redriven" | "discarded" | "incarnation_ended" | "not_redrivable" | "failed";

export type SubscriptionState = "pending_subscribe" | "pending_update" | "active" | "pending_unsubscribe" | "unavailable";

/** `attention` needs a person, but nothing is broken. */
export type Health = "ok" | "attention" | "trouble";

/** Which side keeps some dead letters. */
export type Keeper = "router" | "agent";

/** A value for each key column. 101 and "101" are the same. */
export type RowKey = Readonly<Record<string, string | number | boolean>>;

/** The body of any answer but a 200. */
export type Refusal = {
  readonly code: string;
  readonly message: string;
  /** `route` if the path is unknown. */
  readonly missing?: string | undefined;
};

export type Usage = {
  readonly tokens?: number | undefined;
  readonly cost?: number | undefined;
};

export type Imported = {
  readonly query_id: QueryId;
  readonly result: "created" | "updated" | "unchanged" | "active" | "refused" | "failed";
  readonly detail?: string | undefined;
};

export type LetterSummary = {
  readonly id: string;
  readonly at: Time;
  /** Null for a packed event, which has no recipient. */
  readonly agent: AgentName | null;
  readonly query_id: string | null;
  readonly event_id: string | null;
  readonly reason: string;
  readonly detail: string | null;
  readonly bytes: Count;
};

export type Letter = {
  readonly id: string;
  readonly at: Time;
  /** Null for a packed event, which has no recipient. */
  readonly agent: AgentName | null;
  readonly query_id: string | null;
  readonly event_id: string | null;
  readonly reason: string;
  readonly detail: string | null;
  readonly bytes: Count;
  /** The message, rows and all. Empty if it was too large to keep. */
  readonly original: string;
};

export type LetterPage = {
  readonly dead_letters: ReadonlyArray<LetterSummary>;
  /** Send it as `after`. Null on the last page. */
  readonly next: string | null;
};

export type SettledLetter = {
  readonly id: string;
  readonly at: Time;
  /** Null for a packed event, which has no recipient. */
  readonly agent: AgentName | null;
  readonly query_id: string | null;
  readonly event_id: string | null;
  readonly reason: string;
  readonly detail: string | null;
  readonly bytes: Count;
  readonly result: LetterResult;
};

export type SettledPage = {
  readonly results: ReadonlyArray<SettledLetter>;
  readonly next: string | null;
};

export type HistoryChange = {
  /** Resumes after this change. */
  readonly cursor: string;
  /** When it was kept. */
  readonly at: Time;
  readonly sequence: string;
  readonly source_time_ms: Time;
  readonly op: Operation;
  /** The row's index, as in its delivery's event ID. */
  readonly position: Count;
  readonly before?: JsonText | undefined;
  readonly after?: JsonText | undefined;
};

/** Up to 1,000 changes or 1 MiB. It may be empty while `is_last` is false. */
export type HistoryPage = {
  readonly changes: ReadonlyArray<HistoryChange>;
  /** Send it as `after`. */
  readonly cursor: string;
  readonly is_last: boolean;
  /** Changes before this page's are missing. */
  readonly has_gap: boolean;
  readonly kept_since: Time;
};

export type Subscriber = {
  readonly namespace: string;
  readonly app_id: string;
  readonly agent_name: string;
};

export type StoredRule = {
  readonly query_id: QueryId;
  readonly operations: ReadonlyArray<Operation>;
  readonly subscriber: Subscriber;
  readonly subscription_incarnation: string;
  readonly topic_name: string;
};

export type SqlError = {
  readonly code: string;
  readonly message: string;
  readonly since: Time;
};

export type SqlStatus = {
  readonly state: "starting" | "ok" | "failing" | "standby";
  /** This and the next two are of the last read that succeeded. */
  readonly rows: Count | null;
  readonly last_read_at: Time | null;
  readonly read_ms: number | null;
  readonly error: SqlError | null;
};

/** What the router holds for one agent. */
export type Inbox = {
  readonly agent: AgentName;
  readonly topic_name: string;
  readonly rules: Count;
  readonly is_retired: boolean;
  /** Deliveries in its outbox, and those `unread`. */
  readonly backlog: Count;
  readonly backlog_bytes: Count;
  /** Deliveries in the broker. Null on Dapr, which cannot say. */
  readonly unread: Count | null;
  readonly oldest_at: Time | null;
  readonly last_error: string | null;
  readonly dead_letters: Count;
  readonly evicted_dead_letters: Count;
};

export type RouterStatus = {
  readonly router_id: string;
  readonly now: Time;
  readonly is_replica: boolean;
  readonly queries: Count;
  readonly failing_queries: ReadonlyArray<{
    readonly query_id: QueryId;
    readonly code: string;
    readonly message: string;
    readonly since: Time;
  }>;
  readonly rules: Count;
  readonly unknown_before: Time;
  readonly packed_event_dead_letters: Count;
  readonly inbox_count: Count;
  readonly inboxes: ReadonlyArray<Inbox>;
};

export type ListedInbox = {
  readonly agent: AgentName;
  readonly topic_name: string;
  readonly rules: Count;
  readonly is_retired: boolean;
  /** Deliveries in its outbox, and those `unread`. */
  readonly backlog: Count;
  readonly backlog_bytes: Count;
  /** Deliveries in the broker. Null on Dapr, which cannot say. */
  readonly unread: Count | null;
  readonly oldest_at: Time | null;
  readonly last_error: string | null;
  readonly dead_letters: Count;
  readonly evicted_dead_letters: Count;
  /** The first 20 queries for which it has a rule. */
  readonly query_ids: ReadonlyArray<QueryId>;
};

export type RouterQuery = {
  readonly query_id: QueryId;
  /** False if its file is gone and its rules stay. */
  readonly in_catalog: boolean;
  readonly title: string | null;
  readonly key: ReadonlyArray<string> | null;
  readonly allow: ReadonlyArray<string> | null;
  readonly rules: Count;
  readonly last_event_at: Time | null;
  readonly sql: SqlStatus | null;
  /** Whether it has a source of current rows. */
  readonly has_rows: boolean;
  readonly history: {
    readonly keep_ms: Count;
    readonly bytes_max: Count;
  } | null;
};

export type Listener = {
  readonly agent: AgentName;
  readonly operations: ReadonlyArray<Operation>;
};

/** None holds a row's values. Which fields it has depends on its kind. */
export type Decision = {
  readonly number: Count;
  readonly at: Time;
  readonly kind: string;
  readonly query_id?: string | undefined;
  readonly agent?: AgentName | undefined;
  readonly sequence?: string | undefined;
  readonly changes?: Count | undefined;
  readonly inboxes?: Count | undefined;
  readonly deliveries?: Count | undefined;
  readonly operations?: ReadonlyArray<Operation> | undefined;
  readonly reason?: string | undefined;
};

export type RoutedChange = {
  readonly at: Time;
  readonly event_id: string;
  readonly op: Operation;
  readonly reason: RouterReason;
  readonly detail: string;
};

export type RouterExplanation = {
  readonly agent: AgentName;
  readonly query_id: QueryId;
  readonly reason: RouterReason;
  readonly detail: string;
  /** The latest 20, oldest first. */
  readonly changes: ReadonlyArray<RoutedChange>;
  readonly unknown_before: Time;
  readonly dropped_events: Count;
  readonly gaps: Count;
  readonly query_error?: SqlError | undefined;
  readonly is_replica: boolean;
  readonly has_history: boolean;
  readonly is_retired: boolean;
  readonly operations_now: ReadonlyArray<Operation>;
};

/** Its own reasons are the furthest that each change got with any agent's rule. */
export type ExplanationForAll = {
  readonly query_id: QueryId;
  readonly reason: RouterReason;
  readonly detail: string;
  /** The latest 20, oldest first. */
  readonly changes: ReadonlyArray<RoutedChange>;
  readonly unknown_before: Time;
  readonly dropped_events: Count;
  readonly gaps: Count;
  readonly query_error?: SqlError | undefined;
  readonly is_replica: boolean;
  readonly has_history: boolean;
  /** The first 1,000, by name. */
  readonly agents: ReadonlyArray<RouterExplanation>;
  readonly agent_count: Count;
};

/** Part of a query's result, in no useful order. */
export type RowPage = {
  readonly rows: ReadonlyArray<JsonText>;
  /** In the whole result. */
  readonly row_count: Count;
  /** Send it as `after`. Null on the last page. */
  readonly next: string | null;
  /** When the result was read. */
  readonly at: Time;
};

/** Changes routed in the ten seconds from `at`. */
export type ChangeBucket = {
  readonly at: Time;
  readonly changes: Count;
};

export type SpendStatus = {
  /** In the period, with the reserves of running calls. */
  readonly used: Usage;
  /** For each unit that has a cap. */
  readonly left: Usage;
};

/** One subscription's share of an agent. */
export type Lane = {
  readonly query_id: QueryId;
  readonly state: "ready" | "outage" | "over_budget" | "suspended";
  /** Why it is suspended. */
  readonly cause?: "subscription_pending" | "code_missing" | "loading_rows" | "query_missing" | "subscription_refused" | undefined;
  /** When the outage began. */
  readonly since?: Time | undefined;
  /** When its next probe is due, or its budget next grows. */
  readonly until?: Time | undefined;
  /** The unit of `spend` that it is short of. */
  readonly limit?: "tokens" | "cost" | undefined;
  readonly spend?: SpendStatus | undefined;
  readonly capped_keys: Count;
  readonly capped_groups?: Count | undefined;
  readonly loaded_rows?: Count | undefined;
};

/** Both are text, since they may pass 2^53. */
export type SourcePosition = {
  readonly sequence: string;
  readonly source_time_ms: string;
};

/** Deliveries that the router sent between `since` and `until`, and that never came. */
export type Gap = {
  readonly query_id: QueryId;
  readonly missed: Count;
  readonly since: Time;
  readonly until: Time;
  readonly previous: SourcePosition | null;
  readonly next: SourcePosition;
  readonly reported_at: Time;
  readonly id?: Count | undefined;
  /** The body of the replay that fills it. */
  readonly replay?: {
    readonly query_id: QueryId;
    readonly gap: Count;
  } | undefined;
};

export type SubscriptionStatus = {
  readonly query_id: QueryId;
  readonly operations: ReadonlyArray<Operation>;
  readonly status: SubscriptionState;
  readonly fixed: boolean;
  readonly key: ReadonlyArray<string> | null;
  readonly changed: ReadonlyArray<string> | null;
  readonly has_where: boolean;
  /** Null without the admin token, since it may quote a row. */
  readonly where: string | null;
  /** The part of `where` that a model set. */
  readonly model_where?: string | null | undefined;
  readonly expires_at?: Time | undefined;
};

export type AgentStatus = {
  readonly agent: AgentName;
  readonly router_id: string;
  readonly topic_name: string;
  readonly now: Time;
  /** Changes and resumes ever put in the journal. Each is `waiting`, or in one of the `counts`. */
  readonly admitted: Count;
  readonly waiting: Count;
  readonly paused: boolean;
  readonly running: Count;
  readonly spend?: SpendStatus | undefined;
  readonly waits: Count;
  readonly approvals: Count;
  readonly counts: Readonly<Record<string, Count>>;
  readonly oldest_at: Time | null;
  readonly wakes_left: Count;
  readonly dead_letters: Count;
  readonly gaps: {
    readonly count: Count;
    readonly missed: Count;
    /** The latest 20, oldest first. */
    readonly latest: ReadonlyArray<Gap>;
  };
  readonly subscriptions: ReadonlyArray<SubscriptionStatus>;
  readonly lanes: ReadonlyArray<Lane>;
};

export type AgentChange = {
  readonly at: Time;
  readonly event_id: string;
  readonly reason: AgentReason;
  readonly detail: string;
  /** A replayed change is a further entry with the same `event_id`. */
  readonly is_replay?: boolean | undefined;
};

export type AgentExplanation = {
  readonly query_id: QueryId;
  readonly agent: AgentName;
  readonly reason: AgentReason;
  readonly detail: string;
  readonly changes: ReadonlyArray<AgentChange>;
  readonly unknown_before: Time;
  readonly gaps: ReadonlyArray<Gap>;
};

export type Approval = {
  readonly id: string;
  readonly query_id: QueryId;
  readonly action: JsonText;
  readonly note: JsonText | null;
  /** `{ op, before?, after? }`. Null if its rows were too long to keep. */
  readonly change: JsonText | null;
  readonly asked_at: Time;
  readonly expires_at: Time;
};

export type ApprovalOutcome = {
  readonly id: string;
  readonly outcome: "approved" | "rejected";
};

/** As in `createAgent`. */
export type Pacing = {
  readonly concurrency: Count;
  readonly batchSize: Count;
  readonly batchWaitMs: Count;
  readonly batchBytesMax: Count;
  readonly wakesMax: Count;
  readonly wakesPeriodMs: Count;
  readonly overBudget: "wait" | "drop";
};

/** As in `createAgent`. */
export type SpendOptions = {
  readonly tokensMax?: number | undefined;
  readonly costMax?: number | undefined;
  readonly periodMs?: Count | undefined;
  readonly reserve?: Usage | undefined;
};

/** Named and written as in `subscribe`, such as `operations`, `where` and `coalesce`. */
export type SubscriptionOptions = Readonly<Record<string, unknown>>;

export type SubscriptionTerms = {
  readonly query_id: QueryId;
  /** Declared in `createAgent`, made by a call of `subscribe`, or made by a model's tool call. */
  readonly made_by: "code" | "runtime" | "model";
  /** Null without the admin token. */
  readonly instructions: string | null;
  /** Null without the admin token. */
  readonly options: SubscriptionOptions | null;
};

/** A wake that is running, or that waits for its next attempt. */
export type LiveWake = {
  readonly key: string;
  readonly query_id: string;
  readonly state: "running" | "waiting" | "failed";
  readonly changes: Count;
  /** Those that have failed. */
  readonly attempts: Count;
  /** When its first change arrived. */
  readonly arrived_at: Time | null;
  /** When it is next tried. Null if as soon as it can be. */
  readonly next_at: Time | null;
  /** Set aside for its running call. */
  readonly reserved: Usage | null;
};

/** One call of a handler that has ended, or a person's decision. */
export type Attempt = {
  readonly at: Time;
  /** Every attempt at a wake has the same. */
  readonly key: string;
  readonly query_id: string;
  readonly result: "finished" | "failed" | "postponed" | "aborted" | "approved" | "rejected";
  readonly changes: Count;
  readonly duration_ms: number | null;
  readonly spend: Usage | null;
};

export type Wakes = {
  /** The first 50, those running first. */
  readonly live: ReadonlyArray<LiveWake>;
  readonly live_count: Count;
  /** The latest 50, newest first. */
  readonly attempts: ReadonlyArray<Attempt>;
};

/** Calls of a handler that began in the ten seconds from `at`, and have ended. */
export type WakeBucket = {
  readonly at: Time;
  readonly wakes: Count;
  readonly failed: Count;
  readonly tokens: number;
  readonly cost: number;
};

/** What a forecast needs to know of one subscription. */
export type AgentSettings = {
  readonly query_id: QueryId;
  readonly subscription: SubscriptionOptions;
  readonly pacing: Pacing;
  readonly spend: SpendOptions | null;
  readonly model_where: string | null;
  /** Options that are code, which a forecast cannot run. */
  readonly functions: ReadonlyArray<string>;
  readonly other_subscriptions: Count;
  /** Means over the subscription's latest wakes. */
  readonly recent: {
    readonly wakes: Count;
    readonly duration_ms: number | null;
    readonly tokens: number | null;
    readonly cost: number | null;
  };
};

/** A dry run has `preview`, and any other `replay`. */
export type ReplayAnswer = {
  readonly preview?: ReplayPreview | undefined;
  readonly replay?: Replay | undefined;
};

export type ReplayPreview = {
  readonly query_id: QueryId;
  readonly count: Count;
  readonly is_count_partial: boolean;
  readonly skipped: Count;
  readonly is_truncated: boolean;
  readonly kept_since: Time | null;
  readonly warnings: ReadonlyArray<string>;
};

export type Replay = {
  readonly id: string;
  readonly query_id: QueryId;
  readonly state: "running" | "done" | "cancelled" | "failed";
  readonly waiting_for: "paused" | "suspended" | "budget" | "outage" | null;
  readonly since: Time | null;
  readonly until: Time;
  readonly gap: Count | null;
  readonly has_where: boolean;
  /** Null without the admin token, as `key` is, since it may quote a row. */
  readonly where: string | null;
  readonly has_key: boolean;
  readonly key: Readonly<Record<string, string>> | null;
  readonly started_at: Time;
  readonly ended_at: Time | null;
  /** Changes put in the journal so far. */
  readonly count: Count;
  readonly waiting: Count;
  readonly handled: Count;
  readonly dead_letters: Count;
  readonly skipped: Count;
  readonly is_truncated: boolean;
  readonly kept_since: Time | null;
  /** Sentences for a person. A failed replay's cause is among them. */
  readonly warnings: ReadonlyArray<string>;
};

/** Laid over others, option by option. Null removes an option. */
export type ForecastSettings = {
  readonly subscription?: SubscriptionOptions | undefined;
  readonly pacing?: Readonly<Record<string, unknown>> | undefined;
  readonly spend?: Readonly<Record<string, unknown>> | undefined;
};

export type ForecastOutcome = {
  /** As they were run. */
  readonly settings: {
    readonly subscription: SubscriptionOptions;
    readonly pacing: Pacing;
    readonly spend?: SpendOptions | undefined;
  };
  /** The sum of the next five. */
  readonly changes: Count;
  readonly handled: Count;
  readonly filtered: Count;
  readonly merged: Count;
  readonly skipped: Count;
  readonly waiting: Count;
  readonly reasons: Readonly<Record<string, Count>>;
  readonly wakes: Count;
  /** In the buckets of the timeline. */
  readonly wakesByBucket: ReadonlyArray<Count>;
  readonly longestWaitMs: number;
  readonly backlogMax: Count;
  readonly finishedAt: Time | null;
  readonly budgetRunsOut: {
    readonly at: Time;
    readonly limit: "wakes" | "tokens" | "cost";
  } | null;
  readonly tokens: number | null;
  readonly cost: number | null;
  readonly handlerMs: number;
};

export type Forecast = {
  readonly queryId: QueryId | null;
  readonly changes: Count;
  readonly firstAt: Time | null;
  readonly lastAt: Time | null;
  readonly perWake: {
    readonly durationMs: number;
    readonly tokens: number | null;
    readonly cost: number | null;
  };
  readonly timeline: {
    readonly startAt: Time;
    readonly bucketMs: number;
    /** At most 120 buckets. */
    readonly changes: ReadonlyArray<Count>;
  };
  readonly present: ForecastOutcome;
  readonly proposed?: ForecastOutcome | undefined;
  readonly notes: ReadonlyArray<{
    readonly code: string;
    readonly message: string;
  }>;
};

export type Session = {
  /** Null until signed in. With no token set, everyone on loopback is `admin`. */
  readonly role: "admin" | "viewer" | null;
  readonly needs_token: boolean;
  /** Only then can a test change be sent. */
  readonly is_embedded: boolean;
};

/** Why a router or an agent gave no answer. What is shown of it is from before `since`. */
export type Fault = {
  readonly code: string;
  readonly message: string;
  readonly since: Time;
};

/** One thing that is wrong. Its cause is in `agent` or else in `query_id`, or on the screen "Needs you". */
export type Trouble = {
  readonly kind: "router_down" | "agent_down" | "agent_stopped" | "query_failing" | "query_missing" | "outbox_stuck" | "retired" | "rules_missing" | "paused" | "outage" | "suspended" | "over_budget" | "keys_capped" | "dead_letters" | "gaps" | "approvals";
  readonly health: "attention" | "trouble";
  /** One sentence, which names neither the agent nor the query. */
  readonly text: string;
  readonly agent?: AgentName | undefined;
  readonly query_id?: string | undefined;
  readonly since?: Time | undefined;
};

export type AgentSummary = {
  readonly agent: AgentName;
  readonly health: Health;
  /**
   * `unreachable` has a `fault`. `unknown` means that only the router knows of the agent, or on embedded that it last
   * ran on a release that left no note.
   */
  readonly presence: "running" | "stopped" | "unreachable" | "unknown";
  readonly fault: Fault | null;
  /** The worst five. */
  readonly troubles: ReadonlyArray<Trouble>;
  /** The first 20 that it listens to. */
  readonly query_ids: ReadonlyArray<string>;
  readonly query_count: Count;
  readonly paused: boolean;
  /** Changes in its journal, its inbox and its outbox. */
  readonly waiting: Count;
  readonly running: Count;
  readonly approvals: Count;
  /** Its own, and the router's for it. */
  readonly dead_letters: Count;
  /** Reported in the last day. */
  readonly gaps: Count;
  /** This and the next two are of the last hour. */
  readonly wakes: Count;
  readonly tokens: number;
  readonly cost: number;
};

export type QuerySummary = {
  readonly query_id: QueryId;
  /** False if its file is gone and its rules stay. */
  readonly in_catalog: boolean;
  readonly title: string | null;
  readonly key: ReadonlyArray<string> | null;
  readonly allow: ReadonlyArray<string> | null;
  readonly rules: Count;
  readonly last_event_at: Time | null;
  readonly sql: SqlStatus | null;
  /** Whether it has a source of current rows. */
  readonly has_rows: boolean;
  readonly history: {
    readonly keep_ms: Count;
    readonly bytes_max: Count;
  } | null;
  readonly health: Health;
};

export type SeriesPoint = {
  readonly at: Time;
  readonly changes: Count;
  readonly wakes: Count;
  readonly failed: Count;
  readonly tokens: number;
  readonly cost: number;
};

/** Every list has trouble first. */
export type Overview = {
  readonly now: Time;
  /** False while agents that have been found are yet to be read. */
  readonly is_complete: boolean;
  readonly router_id: string | null;
  readonly router_fault: Fault | null;
  readonly totals: {
    readonly rules: Count;
    readonly waiting: Count;
    readonly running: Count;
    readonly approvals: Count;
    readonly dead_letters: Count;
    readonly gaps: Count;
  };
  /** The first 20. */
  readonly troubles: ReadonlyArray<Trouble>;
  readonly trouble_count: Count;
  /** The first 20. */
  readonly queries: ReadonlyArray<QuerySummary>;
  readonly query_count: Count;
  /** The first 20. */
  readonly agents: ReadonlyArray<AgentSummary>;
  readonly agent_count: Count;
  /** 90 points, oldest first. The last is still filling. */
  readonly series: ReadonlyArray<SeriesPoint>;
  readonly step_ms: Count;
};

export type QueryView = {
  readonly query: QuerySummary;
  readonly router_fault: Fault | null;
  /** By name. */
  readonly listeners: ReadonlyArray<{
    readonly agent: AgentName;
    readonly operations: ReadonlyArray<Operation>;
    readonly health: Health;
    readonly presence: "running" | "stopped" | "unreachable" | "unknown";
    readonly waiting: Count;
  }>;
  readonly listener_count: Count;
  /** The router's latest 20 decisions about the query, newest first. They need no history, and hold no rows. */
  readonly decisions: ReadonlyArray<Decision>;
};

/** Send it as it is to `applyRemedy`. */
export type RemedyAction = {
  readonly kind: "resume" | "resubscribe" | "allow" | "resync" | "redrive" | "replay";
  readonly agent: AgentName;
  readonly query_id?: QueryId | undefined;
  /** For `redrive`. */
  readonly keeper?: Keeper | undefined;
  readonly letter_id?: string | undefined;
  /** For `replay`. */
  readonly key?: RowKey | undefined;
  readonly since?: Time | undefined;
  readonly gap?: Count | undefined;
};

export type Remedy = {
  /** What to do, in a sentence or two. */
  readonly text: string;
  /** If one call does it. `label` goes on the button. */
  readonly button?: {
    readonly label: string;
    readonly action: RemedyAction;
  } | undefined;
  /** The screen on which to go on, for this agent and query. */
  readonly screen?: "query" | "agent" | "needs_you" | "what_if" | undefined;
};

/** A change at the furthest stage that it is known to have reached. */
export type StoryStep = {
  readonly at: Time;
  readonly event_id: string;
  readonly stage: Stage;
  readonly reason: Reason;
  /** The reason in a few plain words. */
  readonly title: string;
  readonly detail: string;
  readonly is_replay?: boolean | undefined;
};

/** `stage`, `reason`, `title` and `detail` are of the step that settles the matter. */
export type Verdict = {
  readonly stage: Stage;
  readonly reason: Reason;
  readonly title: string;
  readonly detail: string;
  readonly health: Health;
  readonly remedy: Remedy;
};

export type AgentStory = {
  readonly agent: AgentName;
  /** Null if neither the router nor the agent answered. */
  readonly verdict: Verdict | null;
  /** Oldest first. Each belongs to the source's change with the same `event_id`, if that is known. */
  readonly steps: ReadonlyArray<StoryStep>;
  readonly gaps: ReadonlyArray<Gap>;
  readonly fault: Fault | null;
};

/** `before` and `after` need history and the admin token. */
export type SourceChange = {
  readonly at: Time;
  readonly event_id: string;
  readonly op: Operation;
  readonly before?: JsonText | undefined;
  readonly after?: JsonText | undefined;
};

export type Story = {
  readonly query_id: QueryId;
  /** Whether the row is in the query's result now. Null if that cannot be known, or without the admin token. */
  readonly is_in_result: boolean | null;
  readonly current: JsonText | null;
  readonly has_history: boolean;
  /** The latest 20, oldest first. */
  readonly changes: ReadonlyArray<SourceChange>;
  /** The router knows nothing of the time before this. */
  readonly unknown_before: Time | null;
  readonly query_error: SqlError | null;
  readonly router_fault: Fault | null;
  /** Set if no agent listens to the query. */
  readonly verdict: Verdict | null;
  readonly agents: ReadonlyArray<AgentStory>;
  readonly agent_count: Count;
};

export type SubscriptionView = {
  readonly query_id: QueryId;
  readonly operations: ReadonlyArray<Operation>;
  readonly status: SubscriptionState;
  readonly fixed: boolean;
  readonly key: ReadonlyArray<string> | null;
  readonly changed: ReadonlyArray<string> | null;
  readonly has_where: boolean;
  /** Null without the admin token, since it may quote a row. */
  readonly where: string | null;
  /** The part of `where` that a model set. */
  readonly model_where?: string | null | undefined;
  readonly expires_at?: Time | undefined;
  readonly made_by: "code" | "runtime" | "model" | null;
  /** Null without the admin token. */
  readonly instructions: string | null;
  readonly options: SubscriptionOptions | null;
  readonly lane: Lane | null;
  /** What its lane waits for, in plain words. Null if it is ready. */
  readonly waits_for: string | null;
};

/** All but `summary` and `inbox` is null or empty if the agent gives no answer. */
export type AgentView = {
  readonly now: Time;
  readonly summary: AgentSummary;
  readonly inbox: Inbox | null;
  readonly status: {
    readonly waiting: Count;
    readonly oldest_at: Time | null;
    readonly waits: Count;
    readonly wakes_left: Count;
    readonly spend: SpendStatus | null;
    readonly counts: Readonly<Record<string, Count>>;
  } | null;
  readonly pacing: Pacing | null;
  readonly spend: SpendOptions | null;
  /** Those that wait for something come first. */
  readonly subscriptions: ReadonlyArray<SubscriptionView>;
  readonly subscription_count: Count;
  readonly wakes: Wakes | null;
  readonly replays: ReadonlyArray<Replay>;
};

export type OpenApproval = {
  readonly agent: AgentName;
  readonly id: string;
  readonly query_id: QueryId;
  /** This and the next two are null without the admin token. */
  readonly action: JsonText | null;
  readonly note: JsonText | null;
  readonly change: JsonText | null;
  readonly asked_at: Time;
  readonly expires_at: Time;
};

/** To act on the group, send its `keeper`, `agent`, `query_id` and `reason`, and `last_at` as `until`. */
export type LetterGroup = {
  readonly keeper: Keeper;
  readonly agent: AgentName | null;
  readonly query_id: string | null;
  readonly reason: string;
  /** The reason in plain words. */
  readonly title: string;
  /** Of its latest letter. */
  readonly detail: string | null;
  readonly count: Count;
  /** Only the keeper's first 1,000 letters were counted. A dry run counts them all. */
  readonly is_partial: boolean;
  readonly first_at: Time;
  readonly last_at: Time;
};

/** Each list has at most 50, and its count is of all. */
export type NeedsYou = {
  readonly now: Time;
  /** Those that expire soonest come first. */
  readonly approvals: ReadonlyArray<OpenApproval>;
  readonly approval_count: Count;
  /** The largest first. */
  readonly letter_groups: ReadonlyArray<LetterGroup>;
  readonly letter_count: Count;
  /** Those of the last day, newest first. */
  readonly gaps: ReadonlyArray<{
    readonly agent: AgentName;
    readonly query_id: QueryId;
    readonly missed: Count;
    readonly since: Time;
    readonly until: Time;
    readonly previous: SourcePosition | null;
    readonly next: SourcePosition;
    readonly reported_at: Time;
    readonly id?: Count | undefined;
    /** The body of the replay that fills it. */
    readonly replay?: {
      readonly query_id: QueryId;
      readonly gap: Count;
    } | undefined;
    readonly remedy: Remedy;
  }>;
  readonly gap_count: Count;
  /** Whatever gave no answer, and so may need you too. `agent` is null for the router. */
  readonly faults: ReadonlyArray<{
    readonly agent: AgentName | null;
    readonly code: string;
    readonly message: string;
    readonly since: Time;
  }>;
};

export type Settlement = {
  /** How many were redriven or discarded or, in a dry run, would be. */
  readonly count: Count;
  /** Those that stay, and why. */
  readonly kept: ReadonlyArray<{
    readonly result: LetterResult;
    readonly count: Count;
    readonly detail: string | null;
  }>;
  /** If it is not null, send it as `after` to do the rest. */
  readonly next: string | null;
};

export type RouterApi = {
  listLetters: {
    request: {
      readonly agent?: AgentName | undefined;
      readonly query_id?: QueryId | undefined;
      /** Only the letters that name no agent, no query, or neither. */
      readonly lacks?: "agent" | "query" | "both" | undefined;
      readonly reason?: string | undefined;
      readonly since?: Time | undefined;
      readonly until?: Time | undefined;
      readonly after?: string | undefined;
      readonly limit?: Count | undefined;
    };
    answer: LetterPage;
  };
  showLetter: {
    request: {
      readonly id: string;
    };
    answer: Letter;
  };
  redriveLetters: {
    request: {
      readonly agent?: AgentName | undefined;
      readonly query_id?: QueryId | undefined;
      /** Only the letters that name no agent, no query, or neither. */
      readonly lacks?: "agent" | "query" | "both" | undefined;
      readonly reason?: string | undefined;
      readonly since?: Time | undefined;
      readonly until?: Time | undefined;
      readonly after?: string | undefined;
      readonly ids?: ReadonlyArray<string> | undefined;
      readonly dry_run?: boolean | undefined;
      readonly per_second?: Count | undefined;
    };
    answer: SettledPage;
  };
  discardLetters: {
    request: {
      readonly agent?: AgentName | undefined;
      readonly query_id?: QueryId | undefined;
      /** Only the letters that name no agent, no query, or neither. */
      readonly lacks?: "agent" | "query" | "both" | undefined;
      readonly reason?: string | undefined;
      readonly since?: Time | undefined;
      readonly until?: Time | undefined;
      readonly after?: string | undefined;
      readonly ids?: ReadonlyArray<string> | undefined;
      readonly dry_run?: boolean | undefined;
    };
    answer: SettledPage;
  };
  history: {
    request: {
      readonly query_id: QueryId;
      readonly since?: Time | undefined;
      readonly until?: Time | undefined;
      readonly after?: string | undefined;
      readonly key?: RowKey | undefined;
      readonly limit?: Count | undefined;
      readonly newest_first?: boolean | undefined;
    };
    answer: HistoryPage;
  };
  /** Unless `all_matching` is set, `key` must have each of the query's key columns. */
  forgetHistory: {
    request: {
      readonly query_id: QueryId;
      readonly key: RowKey;
      readonly all_matching?: boolean | undefined;
    };
    answer: {
      readonly forgotten_count: Count;
    };
  };
  /** Agents with an outbox come first, then those that have had a dead letter. */
  status: {
    request: {
      readonly agent?: AgentName | undefined;
      readonly limit?: Count | undefined;
    };
    answer: RouterStatus;
  };
  /** Every agent that the router knows of, by name. */
  inboxes: {
    request: {
      readonly agent?: AgentName | undefined;
      readonly after?: string | undefined;
      readonly limit?: Count | undefined;
    };
    answer: {
      readonly inboxes: ReadonlyArray<ListedInbox>;
      readonly next: string | null;
    };
  };
  /** The agents that a short name could mean. */
  agentsNamed: {
    request: {
      readonly name: string;
    };
    answer: {
      readonly agents: ReadonlyArray<AgentName>;
    };
  };
  queries: {
    request: Record<string, never>;
    answer: {
      readonly queries: ReadonlyArray<RouterQuery>;
      readonly unknown_before: Time;
    };
  };
  /** The agents that have a rule for a query, by name. */
  listeners: {
    request: {
      readonly query_id: QueryId;
      readonly offset?: Count | undefined;
      readonly limit?: Count | undefined;
    };
    answer: {
      readonly listeners: ReadonlyArray<Listener>;
      readonly listener_count: Count;
    };
  };
  /** This process's last hour. A bucket with no change is left out. */
  activity: {
    request: Record<string, never>;
    answer: {
      readonly buckets: ReadonlyArray<ChangeBucket>;
    };
  };
  /** The latest, or those from a number on. `query_id` leaves out what is about other queries, or none. */
  decisions: {
    request: {
      readonly from?: Count | undefined;
      readonly limit?: Count | undefined;
      readonly query_id?: QueryId | undefined;
    };
    answer: {
      readonly decisions: ReadonlyArray<Decision>;
      readonly next: Count;
      readonly record_id: string;
    };
  };
  /** A POST, so that the key stays out of access logs. */
  explain: {
    request: {
      readonly query_id: QueryId;
      readonly agent: AgentName;
      readonly key: RowKey;
    };
    answer: RouterExplanation;
  };
  /** For every agent that has or had a rule, or else for those in `agents`. */
  explainForAll: {
    request: {
      readonly query_id: QueryId;
      readonly key: RowKey;
      readonly agents?: ReadonlyArray<AgentName> | undefined;
    };
    answer: ExplanationForAll;
  };
  /** A page of a query's current rows, or with `key` that one row. 409 `no_rows` if it has no source of them. */
  rows: {
    request: {
      readonly query_id: QueryId;
      readonly key?: RowKey | undefined;
      readonly after?: string | undefined;
      readonly limit?: Count | undefined;
    };
    answer: RowPage;
  };
  rules: {
    request: {
      readonly query_id?: QueryId | undefined;
      readonly namespace?: string | undefined;
      readonly app_id?: string | undefined;
      readonly agent_name?: string | undefined;
    };
    answer: {
      readonly router_id: string;
      readonly view: "routing_snapshot";
      readonly rules: ReadonlyArray<StoredRule>;
    };
  };
  removeRule: {
    request: {
      readonly query_id: QueryId;
      readonly subscriber: Subscriber;
    };
    answer: {
      readonly removed: boolean;
    };
  };
  removeRules: {
    request: {
      readonly subscriber: Subscriber;
    };
    answer: {
      readonly removed_count: Count;
    };
  };
  retire: {
    request: {
      readonly agent: AgentName;
      readonly dry_run?: boolean | undefined;
    };
    answer: {
      readonly removed_count: Count;
      readonly purged_count?: Count | undefined;
    };
  };
  allow: {
    request: {
      readonly agent: AgentName;
    };
    answer: {
      readonly was_retired: boolean;
    };
  };
  /** The Python router's document. */
  exportRules: {
    request: Record<string, never>;
    answer: {
      readonly format_version: Count;
      readonly router_id: string;
      readonly rules: ReadonlyArray<StoredRule>;
    };
  };
  importRules: {
    request: {
      readonly document: unknown;
      readonly dry_run?: boolean | undefined;
    };
    answer: {
      readonly results: ReadonlyArray<{
        readonly query_id: QueryId;
        readonly result: "created" | "updated" | "unchanged" | "active" | "refused" | "failed";
        readonly detail?: string | undefined;
        readonly agent: AgentName;
      }>;
    };
  };
};

export type AgentApi = {
  listLetters: {
    request: {
      readonly agent?: AgentName | undefined;
      readonly query_id?: QueryId | undefined;
      /** Only the letters that name no agent, no query, or neither. */
      readonly lacks?: "agent" | "query" | "both" | undefined;
      readonly reason?: string | undefined;
      readonly since?: Time | undefined;
      readonly until?: Time | undefined;
      readonly after?: string | undefined;
      readonly limit?: Count | undefined;
    };
    answer: LetterPage;
  };
  showLetter: {
    request: {
      readonly id: string;
    };
    answer: Letter;
  };
  redriveLetters: {
    request: {
      readonly agent?: AgentName | undefined;
      readonly query_id?: QueryId | undefined;
      /** Only the letters that name no agent, no query, or neither. */
      readonly lacks?: "agent" | "query" | "both" | undefined;
      readonly reason?: string | undefined;
      readonly since?: Time | undefined;
      readonly until?: Time | undefined;
      readonly after?: string | undefined;
      readonly ids?: ReadonlyArray<string> | undefined;
      readonly dry_run?: boolean | undefined;
      readonly per_second?: Count | undefined;
    };
    answer: SettledPage;
  };
  discardLetters: {
    request: {
      readonly agent?: AgentName | undefined;
      readonly query_id?: QueryId | undefined;
      /** Only the letters that name no agent, no query, or neither. */
      readonly lacks?: "agent" | "query" | "both" | undefined;
      readonly reason?: string | undefined;
      readonly since?: Time | undefined;
      readonly until?: Time | undefined;
      readonly after?: string | undefined;
      readonly ids?: ReadonlyArray<string> | undefined;
      readonly dry_run?: boolean | undefined;
    };
    answer: SettledPage;
  };
  /** A dry run needs the token too, since its count can probe rows. */
  replay: {
    request: {
      readonly query_id: QueryId;
      readonly since?: Time | undefined;
      readonly until?: Time | undefined;
      readonly where?: string | undefined;
      readonly key?: RowKey | undefined;
      /** A gap's `id`, to send only what it lacks. Not with the four above. */
      readonly gap?: Count | undefined;
      readonly dry_run?: boolean | undefined;
    };
    answer: ReplayAnswer;
  };
  /** Oldest first. */
  replays: {
    request: Record<string, never>;
    answer: {
      readonly now: Time;
      readonly replays: ReadonlyArray<Replay>;
    };
  };
  cancelReplay: {
    request: {
      readonly id: string;
    };
    answer: {
      readonly replay: Replay;
    };
  };
  status: {
    request: Record<string, never>;
    answer: AgentStatus;
  };
  explain: {
    request: {
      readonly query_id: QueryId;
      readonly key?: RowKey | undefined;
      readonly event_ids?: ReadonlyArray<string> | undefined;
    };
    answer: AgentExplanation;
  };
  wakes: {
    request: Record<string, never>;
    answer: Wakes;
  };
  /** The last hour. A bucket with no call is left out. */
  activity: {
    request: Record<string, never>;
    answer: {
      readonly buckets: ReadonlyArray<WakeBucket>;
    };
  };
  /** The agent's budgets, and who made each subscription. */
  subscriptions: {
    request: Record<string, never>;
    answer: {
      readonly pacing: Pacing;
      readonly spend: SpendOptions | null;
      readonly subscriptions: ReadonlyArray<SubscriptionTerms>;
    };
  };
  settings: {
    request: {
      readonly query_id: QueryId;
    };
    answer: AgentSettings;
  };
  /** Oldest first. */
  approvals: {
    request: {
      readonly limit?: Count | undefined;
      readonly id?: string | undefined;
    };
    answer: {
      readonly approvals: ReadonlyArray<Approval>;
      readonly has_more: boolean;
    };
  };
  decide: {
    request: {
      readonly id: string;
      readonly approved: boolean;
      readonly by?: string | undefined;
    };
    answer: ApprovalOutcome;
  };
  pause: {
    request: Record<string, never>;
    answer: {
      readonly paused: boolean;
    };
  };
  resume: {
    request: Record<string, never>;
    answer: {
      readonly paused: boolean;
    };
  };
  resubscribe: {
    request: Record<string, never>;
    answer: {
      readonly results: ReadonlyArray<Imported>;
    };
  };
  resync: {
    request: {
      readonly query_id: QueryId;
    };
    answer: {
      readonly query_id: QueryId;
    };
  };
  /** The Python agent's document. */
  exportIntents: {
    request: Record<string, never>;
    answer: {
      readonly format_version: Count;
      readonly scope: Readonly<Record<string, unknown>>;
      readonly intents: Readonly<Record<string, unknown>>;
    };
  };
  importIntents: {
    request: {
      readonly document: unknown;
      readonly dry_run?: boolean | undefined;
    };
    answer: {
      readonly results: ReadonlyArray<Imported>;
    };
  };
};

/**
 * Paths are relative to the page. Without a session a route answers 401 `unauthorized`, and with the view-only token a
 * `rows` or `act` route answers 403 `forbidden`. A router or agent that is down gives 502 `unreachable`, unless the
 * answer has a place for a `Fault`. Other refusals pass through with their own codes.
 */
export type ConsoleApi = {
  session: {
    request: Record<string, never>;
    answer: Session;
  };
  /** Exchanges either token for a cookie. */
  signIn: {
    request: {
      readonly token: string;
    };
    answer: Session;
  };
  signOut: {
    request: Record<string, never>;
    answer: Session;
  };
  /** `span` is the length of the series. The default is `15m`. */
  overview: {
    request: {
      readonly span?: "15m" | "1h" | undefined;
    };
    answer: Overview;
  };
  /** Trouble first. `search` is any part of the name. */
  agents: {
    request: {
      readonly search?: string | undefined;
      readonly offset?: Count | undefined;
      readonly limit?: number | undefined;
    };
    answer: {
      readonly agents: ReadonlyArray<AgentSummary>;
      readonly agent_count: Count;
    };
  };
  /** Trouble first. `search` is any part of the ID or title. */
  queries: {
    request: {
      readonly search?: string | undefined;
      readonly offset?: Count | undefined;
      readonly limit?: number | undefined;
    };
    answer: {
      readonly queries: ReadonlyArray<QuerySummary>;
      readonly query_count: Count;
    };
  };
  /** The page is of its listeners, 20 by default. */
  query: {
    request: {
      readonly query_id: QueryId;
      readonly offset?: Count | undefined;
      readonly limit?: number | undefined;
    };
    answer: QueryView;
  };
  /** 409 `no_rows` if the query has no source of current rows. */
  queryRows: {
    request: {
      readonly query_id: QueryId;
      readonly after?: string | undefined;
      readonly limit?: number | undefined;
    };
    answer: RowPage;
  };
  /** Newest first. 409 `no_history` if the query keeps none. */
  queryChanges: {
    request: {
      readonly query_id: QueryId;
      readonly after?: string | undefined;
      readonly limit?: number | undefined;
    };
    answer: HistoryPage;
  };
  /** On embedded only. `after` alone is an insert, `before` alone a delete, and both an update. */
  sendTestChange: {
    request: {
      readonly query_id: QueryId;
      readonly before?: JsonText | undefined;
      readonly after?: JsonText | undefined;
    };
    answer: {
      readonly event_id: string;
    };
  };
  /** For one agent, or for a page of the query's listeners, 5 by default. */
  story: {
    request: {
      readonly query_id: QueryId;
      readonly key: RowKey;
      readonly agent?: AgentName | undefined;
      readonly offset?: Count | undefined;
      readonly limit?: number | undefined;
    };
    answer: Story;
  };
  applyRemedy: {
    request: {
      readonly kind: "resume" | "resubscribe" | "allow" | "resync" | "redrive" | "replay";
      readonly agent: AgentName;
      readonly query_id?: QueryId | undefined;
      /** For `redrive`. */
      readonly keeper?: Keeper | undefined;
      readonly letter_id?: string | undefined;
      /** For `replay`. */
      readonly key?: RowKey | undefined;
      readonly since?: Time | undefined;
      readonly gap?: Count | undefined;
    };
    answer: {
      readonly message: string;
    };
  };
  /** The page is of its subscriptions, 20 by default. */
  agent: {
    request: {
      readonly agent: AgentName;
      readonly offset?: Count | undefined;
      readonly limit?: number | undefined;
    };
    answer: AgentView;
  };
  pause: {
    request: {
      readonly agent: AgentName;
    };
    answer: {
      readonly paused: boolean;
    };
  };
  resume: {
    request: {
      readonly agent: AgentName;
    };
    answer: {
      readonly paused: boolean;
    };
  };
  resubscribe: {
    request: {
      readonly agent: AgentName;
    };
    answer: {
      readonly results: ReadonlyArray<Imported>;
    };
  };
  replay: {
    request: {
      readonly agent: AgentName;
      readonly query_id: QueryId;
      readonly since?: Time | undefined;
      readonly until?: Time | undefined;
      readonly where?: string | undefined;
      readonly key?: RowKey | undefined;
      /** A gap's `id`, to send only what it lacks. Not with the four above. */
      readonly gap?: Count | undefined;
      readonly dry_run?: boolean | undefined;
    };
    answer: ReplayAnswer;
  };
  cancelReplay: {
    request: {
      readonly agent: AgentName;
      readonly id: string;
    };
    answer: {
      readonly replay: Replay;
    };
  };
  /** What a forecast starts from. */
  settings: {
    request: {
      readonly agent: AgentName;
      readonly query_id: QueryId;
    };
    answer: AgentSettings;
  };
  /** Sets `proposed` beside the agent's present settings. It needs history. */
  forecast: {
    request: {
      readonly agent: AgentName;
      readonly query_id: QueryId;
      readonly since?: Time | undefined;
      readonly until?: Time | undefined;
      readonly proposed?: ForecastSettings | undefined;
      readonly per_wake?: {
        readonly durationMs?: number | undefined;
        readonly tokens?: number | undefined;
        readonly cost?: number | undefined;
      } | undefined;
    };
    answer: Forecast;
  };
  needsYou: {
    request: Record<string, never>;
    answer: NeedsYou;
  };
  /** 404 `not_found` if it is no longer open. */
  decide: {
    request: {
      readonly agent: AgentName;
      readonly id: string;
      readonly approved: boolean;
      readonly by?: string | undefined;
    };
    answer: ApprovalOutcome;
  };
  listLetters: {
    request: {
      readonly keeper: Keeper;
      readonly agent?: AgentName | null | undefined;
      readonly query_id?: string | null | undefined;
      readonly reason?: string | undefined;
      readonly until?: Time | undefined;
      readonly after?: string | undefined;
      readonly limit?: number | undefined;
    };
    answer: LetterPage;
  };
  showLetter: {
    request: {
      readonly keeper: Keeper;
      readonly agent?: AgentName | null | undefined;
      readonly id: string;
    };
    answer: Letter;
  };
  redriveLetters: {
    request: {
      readonly keeper: Keeper;
      readonly agent?: AgentName | null | undefined;
      readonly query_id?: string | null | undefined;
      readonly reason?: string | undefined;
      readonly until?: Time | undefined;
      readonly after?: string | undefined;
      readonly ids?: ReadonlyArray<string> | undefined;
      readonly dry_run?: boolean | undefined;
    };
    answer: Settlement;
  };
  discardLetters: {
    request: {
      readonly keeper: Keeper;
      readonly agent?: AgentName | null | undefined;
      readonly query_id?: string | null | undefined;
      readonly reason?: string | undefined;
      readonly until?: Time | undefined;
      readonly after?: string | undefined;
      readonly ids?: ReadonlyArray<string> | undefined;
      readonly dry_run?: boolean | undefined;
    };
    answer: Settlement;
  };
};
