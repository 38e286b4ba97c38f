import type { Query } from "@drasi-agent-router/contracts";
import type { Logger } from "@drasi-agent-router/runtime";
import { SubscriptionError } from "../subscription-error.ts";
import type { Answer, Intent } from "./intent.ts";
import type { Intents } from "./intent-store.ts";

/** By default it does not repeat the ID that was asked for, which a model may have taken from a row. */
export function unknownQuery(queries: readonly Query[], what = "such query"): SubscriptionError {
  const ids = queries.slice(0, 20).map(({ query_id }) => JSON.stringify(query_id));
  const offered = ids.length === 0 ? "none" : ids.join(", ") + (queries.length > ids.length ? " and more" : "");
  return new SubscriptionError("unknown_query", `The router has no ${what}. It has ${offered}.`);
}

/** Throws unless the agent has an active subscription to the query, which `command` needs. */
export function activeIntentOf(intents: Intents, queryId: string, command: string): Intent {
  const intent = intents.get(queryId);
  if (intent?.status === "active") return intent;
  const active = [...intents.values()].filter(({ status }) => status === "active");
  const listed = active.map((each) => JSON.stringify(each.queryId)).join(", ") || "none";
  throw new SubscriptionError(
    "unavailable",
    `${command} needs an active subscription to the query. The agent has: ${listed}.`,
  );
}

export function hasCode(error: unknown, ...codes: SubscriptionError["code"][]): error is SubscriptionError {
  return error instanceof SubscriptionError && codes.includes(error.code);
}

/** For a command that the agent gives itself. One that the router refuses is logged, and stops no other. */
export async function unlessRefused(log: Logger, queryId: string, command: () => Promise<unknown>): Promise<void> {
  try {
    await command();
  } catch (error) {
    if (!hasCode(error, "invalid_arguments", "unknown_query", "incarnation_conflict", "no_rows")) throw error;
    log.error({ queryId, error: error.message }, "A subscription is unavailable.");
  }
}

export function expectConfirmed(queryId: string, answer: Answer): void {
  if (answer.outcome === "confirmed") return;
  if (answer.outcome === "uncertain") {
    const message = `The router did not confirm the change to "${queryId}" (${answer.category}). It will be retried.`;
    throw new SubscriptionError("uncertain", message);
  }
  const advice =
    answer.category === "incarnation_conflict"
      ? " This happens when an agent's store is replaced. Once the rule is removed, subscribe again."
      : "";
  throw new SubscriptionError(
    answer.category,
    `The router refused the change to "${queryId}": ${answer.message}${advice}`,
  );
}
