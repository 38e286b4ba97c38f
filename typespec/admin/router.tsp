namespace Admin;

model Subscriber {
  `namespace`: string;
  app_id: string;
  agent_name: string;
}

model StoredRule {
  query_id: QueryId;
  operations: Operation[];
  subscriber: Subscriber;
  subscription_incarnation: string;
  topic_name: string;
}

model SqlError {
  code: string;
  message: string;
  since: Time;
}

model SqlStatus {
  state: "starting" | "ok" | "failing" | "standby";

  /** This and the next two are of the last read that succeeded. */
  rows: Count | null;

  last_read_at: Time | null;
  read_ms: float64 | null;
  error: SqlError | null;
}

/** What the router holds for one agent. */
model Inbox {
  agent: AgentName;
  topic_name: string;
  rules: Count;
  is_retired: boolean;

  /** Deliveries in its outbox, and those `unread`. */
  backlog: Count;

  backlog_bytes: Count;

  /** Deliveries in the broker. Null on Dapr, which cannot say. */
  unread: Count | null = null;

  oldest_at: Time | null;
  last_error: string | null;
  dead_letters: Count;
  evicted_dead_letters: Count;
}

model RouterStatus {
  router_id: string;
  now: Time;
  is_replica: boolean;
  queries: Count;
  failing_queries: {
    query_id: QueryId;
    ...SqlError;
  }[] = #[];
  rules: Count;
  unknown_before: Time;
  packed_event_dead_letters: Count;
  inbox_count: Count;
  inboxes: Inbox[];
}

model ListedInbox {
  ...Inbox;

  /** The first 20 queries for which it has a rule. */
  query_ids: QueryId[];
}

model RouterQuery {
  query_id: QueryId;

  /** False if its file is gone and its rules stay. */
  in_catalog: boolean;

  title: string | null;
  key: string[] | null;
  allow: string[] | null;
  rules: Count;
  last_event_at: Time | null;
  sql: SqlStatus | null = null;

  /** Whether it has a source of current rows. */
  has_rows: boolean = false;

  history: {
    keep_ms: Count;
    bytes_max: Count;
  } | null = null;
}

model Listener {
  agent: AgentName;
  operations: Operation[];
}

/** None holds a row's values. Which fields it has depends on its kind. */
model Decision {
  number: Count;
  at: Time;
  kind: string;
  query_id?: string;
  agent?: AgentName;
  sequence?: string;
  changes?: Count;
  inboxes?: Count;
  deliveries?: Count;
  operations?: Operation[];
  reason?: string;
}

model RoutedChange {
  at: Time;
  event_id: string;
  `op`: Operation;
  reason: RouterReason;
  detail: string;
}

alias RowAtRouter = {
  query_id: QueryId;
  reason: RouterReason;
  detail: string;

  /** The latest 20, oldest first. */
  changes: RoutedChange[];

  unknown_before: Time;
  dropped_events: Count;
  gaps: Count;
  query_error?: SqlError;
  is_replica: boolean;
  has_history: boolean = false;
};

model RouterExplanation {
  agent: AgentName;
  ...RowAtRouter;
  is_retired: boolean;
  operations_now: Operation[];
}

/** Its own reasons are the furthest that each change got with any agent's rule. */
model ExplanationForAll {
  ...RowAtRouter;

  /** The first 1,000, by name. */
  agents: RouterExplanation[];

  agent_count: Count;
}

/** Part of a query's result, in no useful order. */
model RowPage {
  rows: JsonText[];

  /** In the whole result. */
  row_count: Count;

  /** Send it as `after`. Null on the last page. */
  next: string | null;

  /** When the result was read. */
  at: Time;
}

/** Changes routed in the ten seconds from `at`. */
model ChangeBucket {
  at: Time;
  changes: Count;
}

interface RouterApi extends DeadLetterRoutes, HistoryRoutes {
  /** Agents with an outbox come first, then those that have had a dead letter. */
  @get("/admin/status", "view")
  status(agent?: AgentName, limit?: Count): RouterStatus;

  /** Every agent that the router knows of, by name. */
  @get("/admin/inboxes", "view")
  inboxes(agent?: AgentName, after?: string, limit?: Count): {
    inboxes: ListedInbox[];
    next: string | null;
  };

  /** The agents that a short name could mean. */
  @get("/admin/agents", "view")
  agentsNamed(name: string): {
    agents: AgentName[];
  };

  @get("/admin/queries", "view")
  queries(): {
    queries: RouterQuery[];
    unknown_before: Time;
  };

  /** The agents that have a rule for a query, by name. */
  @get("/admin/listeners", "view")
  listeners(query_id: QueryId, offset?: Count, limit?: Count): {
    listeners: Listener[];
    listener_count: Count;
  };

  /** This process's last hour. A bucket with no change is left out. */
  @get("/admin/activity", "view")
  activity(): {
    buckets: ChangeBucket[];
  };

  /** The latest, or those from a number on. `query_id` leaves out what is about other queries, or none. */
  @get("/admin/decisions", "view")
  decisions(from?: Count, limit?: Count, query_id?: QueryId): {
    decisions: Decision[];
    next: Count;
    record_id: string;
  };

  /** A POST, so that the key stays out of access logs. */
  @post("/admin/explain", "view")
  explain(query_id: QueryId, agent: AgentName, key: RowKey): RouterExplanation;

  /** For every agent that has or had a rule, or else for those in `agents`. */
  @post("/admin/explain", "view")
  explainForAll(query_id: QueryId, key: RowKey, agents?: AgentName[]): ExplanationForAll;

  /** A page of a query's current rows, or with `key` that one row. 409 `no_rows` if it has no source of them. */
  @post("/admin/rows", "rows")
  rows(query_id: QueryId, key?: RowKey, after?: string, limit?: Count): RowPage;

  @get("/admin/rules", "view")
  rules(query_id?: QueryId, `namespace`?: string, app_id?: string, agent_name?: string): {
    router_id: string;
    view: "routing_snapshot";
    rules: StoredRule[];
  };

  @post("/admin/rules/remove", "protocol")
  removeRule(query_id: QueryId, subscriber: Subscriber): {
    removed: boolean;
  };

  @post("/admin/subscribers/remove-rules", "protocol")
  removeRules(subscriber: Subscriber): {
    removed_count: Count;
  };

  @post("/admin/subscribers/retire", "act")
  retire(agent: AgentName, dry_run?: boolean): {
    removed_count: Count;
    purged_count?: Count;
  };

  @post("/admin/subscribers/allow", "act")
  allow(agent: AgentName): {
    was_retired: boolean;
  };

  /** The Python router's document. */
  @get("/admin/export", "view")
  exportRules(): {
    format_version: Count;
    router_id: string;
    rules: StoredRule[];
  };

  @post("/admin/import", "act")
  importRules(document: unknown, dry_run?: boolean): {
    results: {
      ...Imported;
      agent: AgentName;
    }[];
  };
}
