import { callerOf, type Disposition, jsonResponse, type Route, type Subscription } from "@drasi-agent-router/runtime";
import { type IntakeOptions, readPackedEvent, resultsTopic } from "../../intake/intake.ts";
import type { PackedEvent } from "../../intake/packed-event.ts";
import { intakeLimits, type Refusal, tooLarge, unknownQuery } from "../../intake/refusal.ts";

/** What became of one message on a query's topic. */
export type Outcome =
  | { readonly kind: "handled" }
  /** It may succeed if it is sent again. */
  | { readonly kind: "deferred"; readonly reason: string }
  | Refusal;

const dispositions: Record<Outcome["kind"], Disposition> = { handled: "accept", deferred: "retry", refused: "reject" };

const eventRoutePrefix = "/_drasi/events/";

export function eventRoute(queryId: string): string {
  return eventRoutePrefix + encodeURIComponent(queryId);
}

export interface QuerySubscriptionOptions {
  readonly queryId: string;
  readonly broker: string | undefined;
  readonly deadLetterTopic: string | undefined;
  /** What the query's file says now, or nothing once it has been removed. */
  config(): IntakeOptions | undefined;
  onEvent(event: PackedEvent): Promise<Outcome>;
  /** Runs before the broker is answered. `body` is missing for a message that was too long to hold. */
  onRefusal(refused: Refusal, body: Buffer | undefined): void | Promise<void>;
}

/** Takes in one query's packed events. Their outcomes become answers to the broker here alone. */
export function querySubscription(options: QuerySubscriptionOptions): Subscription {
  const { queryId, broker, deadLetterTopic } = options;
  return {
    broker,
    deadLetterTopic,
    topic: resultsTopic(queryId),
    route: eventRoute(queryId),
    bodyBytesMax: intakeLimits.eventBytesMax,
    onOversize: () => void options.onRefusal(tooLarge, undefined),
    async handle({ body }) {
      const config = options.config();
      const event = config ? readPackedEvent(body, queryId, config) : unknownQuery;
      const outcome = event.kind === "refused" ? event : await options.onEvent(event);
      if (outcome.kind === "refused") await options.onRefusal(outcome, body);
      return dispositions[outcome.kind];
    },
  };
}

/** Drops an event for a query that the reaction does not have. A sidecar would take a 404 as leave to lose it. */
export function unknownQueryRoute(onRefusal: (refused: Refusal, body: Buffer) => void | Promise<void>): Route {
  return {
    method: "POST",
    path: `${eventRoutePrefix}*`,
    bodyBytesMax: intakeLimits.eventBytesMax,
    async handle(request) {
      // What another app sent must not become a dead letter, which an operator might redrive.
      if (callerOf(request) === undefined) await onRefusal(unknownQuery, request.body);
      return jsonResponse(200, { status: "DROP" });
    },
  };
}
