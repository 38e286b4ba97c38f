namespace Admin;

model Session {
  /** Null until signed in. With no token set, everyone on loopback is `admin`. */
  role: "admin" | "viewer" | null;

  needs_token: boolean;

  /** Only then can a test change be sent. */
  is_embedded: boolean;
}

/** Why a router or an agent gave no answer. What is shown of it is from before `since`. */
model Fault {
  code: string;
  message: string;
  since: Time;
}

/** `attention` needs a person, but nothing is broken. */
union Health {
  "ok",
  "attention",
  "trouble",
}

/** One thing that is wrong. Its cause is in `agent` or else in `query_id`, or on the screen "Needs you". */
model Trouble {
  kind:
    | "router_down"
    | "agent_down"
    | "agent_stopped"
    | "query_failing"
    | "query_missing"
    | "outbox_stuck"
    | "retired"
    | "rules_missing"
    | "paused"
    | "outage"
    | "suspended"
    | "over_budget"
    | "keys_capped"
    | "dead_letters"
    | "gaps"
    | "approvals";
  health: "attention" | "trouble";

  /** One sentence, which names neither the agent nor the query. */
  text: string;

  agent?: AgentName;
  query_id?: string;
  since?: Time;
}

model AgentSummary {
  agent: AgentName;
  health: Health;

  /**
   * `unreachable` has a `fault`. `unknown` means that only the router knows of the agent, or on embedded that it last
   * ran on a release that left no note.
   */
  presence: "running" | "stopped" | "unreachable" | "unknown";

  fault: Fault | null;

  /** The worst five. */
  troubles: Trouble[];

  /** The first 20 that it listens to. */
  query_ids: string[];

  query_count: Count;
  paused: boolean;

  /** Changes in its journal, its inbox and its outbox. */
  waiting: Count;

  running: Count;
  approvals: Count;

  /** Its own, and the router's for it. */
  dead_letters: Count;

  /** Reported in the last day. */
  gaps: Count;

  /** This and the next two are of the last hour. */
  wakes: Count;

  tokens: float64;
  cost: float64;
}

model QuerySummary {
  ...RouterQuery;
  health: Health;
}

model SeriesPoint {
  at: Time;
  changes: Count;
  wakes: Count;
  failed: Count;
  tokens: float64;
  cost: float64;
}

/** Every list has trouble first. */
model Overview {
  now: Time;

  /** False while agents that have been found are yet to be read. */
  is_complete: boolean;

  router_id: string | null;
  router_fault: Fault | null;
  totals: {
    rules: Count;
    waiting: Count;
    running: Count;
    approvals: Count;
    dead_letters: Count;
    gaps: Count;
  };

  /** The first 20. */
  troubles: Trouble[];

  trouble_count: Count;

  /** The first 20. */
  queries: QuerySummary[];

  query_count: Count;

  /** The first 20. */
  agents: AgentSummary[];

  agent_count: Count;

  /** 90 points, oldest first. The last is still filling. */
  series: SeriesPoint[];

  step_ms: Count;
}

model QueryView {
  query: QuerySummary;
  router_fault: Fault | null;

  /** By name. */
  listeners: {
    ...Listener;
    health: Health;
    presence: AgentSummary.presence;
    waiting: Count;
  }[];

  listener_count: Count;

  /** The router's latest 20 decisions about the query, newest first. They need no history, and hold no rows. */
  decisions: Decision[];
}

/** Which side keeps some dead letters. */
union Keeper {
  "router",
  "agent",
}

/** Send it as it is to `applyRemedy`. */
model RemedyAction {
  kind: "resume" | "resubscribe" | "allow" | "resync" | "redrive" | "replay";
  agent: AgentName;
  query_id?: QueryId;

  /** For `redrive`. */
  keeper?: Keeper;

  letter_id?: string;

  /** For `replay`. */
  key?: RowKey;

  since?: Time;
  gap?: Count;
}

model Remedy {
  /** What to do, in a sentence or two. */
  text: string;

  /** If one call does it. `label` goes on the button. */
  button?: {
    label: string;
    action: RemedyAction;
  };

  /** The screen on which to go on, for this agent and query. */
  screen?: "query" | "agent" | "needs_you" | "what_if";
}

/** A change at the furthest stage that it is known to have reached. */
model StoryStep {
  at: Time;
  event_id: string;
  stage: Stage;
  reason: Reason;

  /** The reason in a few plain words. */
  title: string;

  detail: string;
  is_replay?: boolean;
}

/** `stage`, `reason`, `title` and `detail` are of the step that settles the matter. */
model Verdict {
  stage: Stage;
  reason: Reason;
  title: string;
  detail: string;
  health: Health;
  remedy: Remedy;
}

model AgentStory {
  agent: AgentName;

  /** Null if neither the router nor the agent answered. */
  verdict: Verdict | null;

  /** Oldest first. Each belongs to the source's change with the same `event_id`, if that is known. */
  steps: StoryStep[];

  gaps: Gap[];
  fault: Fault | null;
}

/** `before` and `after` need history and the admin token. */
model SourceChange {
  at: Time;
  event_id: string;
  `op`: Operation;
  before?: JsonText;
  after?: JsonText;
}

model Story {
  query_id: QueryId;

  /** Whether the row is in the query's result now. Null if that cannot be known, or without the admin token. */
  is_in_result: boolean | null;

  current: JsonText | null;
  has_history: boolean;

  /** The latest 20, oldest first. */
  changes: SourceChange[];

  /** The router knows nothing of the time before this. */
  unknown_before: Time | null;

  query_error: SqlError | null;
  router_fault: Fault | null;

  /** Set if no agent listens to the query. */
  verdict: Verdict | null;

  agents: AgentStory[];
  agent_count: Count;
}

model SubscriptionView {
  ...SubscriptionStatus;
  made_by: SubscriptionTerms.made_by | null;

  /** Null without the admin token. */
  instructions: string | null;

  options: SubscriptionOptions | null;
  lane: Lane | null;

  /** What its lane waits for, in plain words. Null if it is ready. */
  waits_for: string | null;
}

/** All but `summary` and `inbox` is null or empty if the agent gives no answer. */
model AgentView {
  now: Time;
  summary: AgentSummary;
  inbox: Inbox | null;
  status: {
    waiting: Count;
    oldest_at: Time | null;
    waits: Count;
    wakes_left: Count;
    spend: SpendStatus | null;
    counts: Record<Count>;
  } | null;
  pacing: Pacing | null;
  spend: SpendOptions | null;

  /** Those that wait for something come first. */
  subscriptions: SubscriptionView[];

  subscription_count: Count;
  wakes: Wakes | null;
  replays: Replay[];
}

model OpenApproval {
  agent: AgentName;
  id: string;
  query_id: QueryId;

  /** This and the next two are null without the admin token. */
  action: JsonText | null;

  note: JsonText | null;
  change: JsonText | null;
  asked_at: Time;
  expires_at: Time;
}

/** To act on the group, send its `keeper`, `agent`, `query_id` and `reason`, and `last_at` as `until`. */
model LetterGroup {
  keeper: Keeper;
  agent: AgentName | null;
  query_id: string | null;
  reason: string;

  /** The reason in plain words. */
  title: string;

  /** Of its latest letter. */
  detail: string | null;

  count: Count;

  /** Only the keeper's first 1,000 letters were counted. A dry run counts them all. */
  is_partial: boolean;

  first_at: Time;
  last_at: Time;
}

/** Each list has at most 50, and its count is of all. */
model NeedsYou {
  now: Time;

  /** Those that expire soonest come first. */
  approvals: OpenApproval[];

  approval_count: Count;

  /** The largest first. */
  letter_groups: LetterGroup[];

  letter_count: Count;

  /** Those of the last day, newest first. */
  gaps: {
    agent: AgentName;
    ...Gap;
    remedy: Remedy;
  }[];

  gap_count: Count;

  /** Whatever gave no answer, and so may need you too. `agent` is null for the router. */
  faults: {
    agent: AgentName | null;
    ...Fault;
  }[];
}

model Settlement {
  /** How many were redriven or discarded or, in a dry run, would be. */
  count: Count;

  /** Those that stay, and why. */
  kept: {
    result: LetterResult;
    count: Count;
    detail: string | null;
  }[];

  /** If it is not null, send it as `after` to do the rest. */
  next: string | null;
}
