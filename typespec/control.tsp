using JsonSchema;

namespace AgentRouter;

/** A continuous query that agents may subscribe to. */
model Query {
  query_id: NonEmptyString;
  title: NonEmptyString;
  description: NonEmptyString;
  usage?: NonEmptyString;
}

/** Asks for the catalog. */
model ListQueriesRequest {}

/** The catalog. No query ID appears twice. */
model ListQueriesResponse {
  protocol_version: 1;
  router_id: RouterId;
  queries: Query[];
}

alias Selection = {
  query_id: NonEmptyString;

  /** A set: its order means nothing. */
  @minItems(1)
  @maxItems(3)
  @uniqueItems
  operations: Operation[];
};

/** Creates a rule, or replaces the operations of the rule with this incarnation. */
model SubscribeRequest {
  ...Selection;
  subscriber: Subscriber;
  subscription_incarnation: NonEmptyString;
}

/** The rule as stored, and the inbox that its deliveries go to. */
model SubscribeResponse {
  ...Selection;
  subscription_incarnation: NonEmptyString;
  topic_name: NonEmptyString;
  status: "created" | "updated";
}

/** Removes the rule with this incarnation. */
model UnsubscribeRequest {
  query_id: NonEmptyString;
  subscriber: Subscriber;
  subscription_incarnation: NonEmptyString;
}

/** The rule is gone. `removed` is false if there was none. */
model UnsubscribeResponse {
  query_id: NonEmptyString;
  removed: boolean;
}

/** Why a tool call failed. After `state_unavailable` the change may or may not have been made. */
model ToolError {
  code: "invalid_arguments" | "unknown_query" | "incarnation_conflict" | "state_unavailable";
  message: NonEmptyString;
}
