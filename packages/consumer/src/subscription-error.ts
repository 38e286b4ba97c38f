import { CodedError } from "@drasi-agent-router/runtime";

/**
 * - `invalid_arguments`, `unknown_query`, `incarnation_conflict`: refused, by the router or before it was asked.
 * - `uncertain`: the router did not confirm. The intent stays pending and is retried in the background.
 * - `pending`: a different command for this query has yet to settle.
 * - `unavailable`: the router once refused this subscription. Unsubscribe to clear it.
 * - `router_unreachable`, `bad_catalog`: the catalog could not be had, or is not the configured router's.
 * - `no_rows`: the router serves no current rows, or none of this query.
 * - `no_history`: the router keeps no history, or none of this query.
 * - `locked`: the subscription is fixed in code.
 * - `not_running`: the agent has not been started, or has been stopped.
 */
export type SubscriptionErrorCode =
  | "invalid_arguments"
  | "unknown_query"
  | "incarnation_conflict"
  | "uncertain"
  | "pending"
  | "unavailable"
  | "router_unreachable"
  | "bad_catalog"
  | "no_rows"
  | "no_history"
  | "locked"
  | "not_running";

export class SubscriptionError extends CodedError<SubscriptionErrorCode> {}
