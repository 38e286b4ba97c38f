namespace Admin;

/** What the router did with a change, as far as one agent is concerned. */
union RouterReason {
  "never_received",
  "no_rule",
  "not_allowed",
  "operation_not_subscribed",
  "deferred",
  "in_outbox",
  "dead_letter",
  "stale_incarnation",
  "published",
}

/** What an agent did with a change, or why it waits. */
union AgentReason {
  "never_received",
  "stale_incarnation",
  "operation_not_subscribed",
  "filtered",
  "duplicate",
  "merged",
  "stale",
  "followed",
  "waits_only",
  "open_wait",
  "open_approval",
  "waiting_for_budget",
  "paused",
  "suspended",
  "outage",
  "waiting",
  "running",
  "expired",
  "dropped",
  "handler_failed",
  "dead_letter",
  "replay_cancelled",
  "done",
}

union Reason {
  RouterReason,
  AgentReason,
}

/** How far a change is known to have come. `broker` means that it was published, and no agent has said more. */
union Stage {
  "router",
  "broker",
  "agent",
}
