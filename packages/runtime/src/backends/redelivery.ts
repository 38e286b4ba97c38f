import { backoffMs, type Random } from "../ports/clock.ts";
import type { Disposition, Subscription } from "../ports/messaging.ts";

/** Per subscription and process. Handlers are called in the topic's order, and may finish in any. */
export const messagesInFlightMax = 16;
export const attemptsMax = 10;
const backoff = { initialMs: 100, maxMs: 10_000 };

export type Fate =
  | { readonly kind: "remove" }
  | { readonly kind: "redeliver"; readonly delayMs: number }
  | { readonly kind: "dead-letter"; readonly topic: string };

/** What a broker of our own does with a message. With nowhere to put it, it never gives up on a `retry`. */
export function fateOf(disposition: Disposition, attempts: number, subscription: Subscription, random: Random): Fate {
  const topic = subscription.deadLetterTopic;
  if (disposition === "retry" && (attempts < attemptsMax || topic === undefined)) {
    return { kind: "redeliver", delayMs: backoffMs(backoff, attempts, random) };
  }
  return disposition === "accept" || topic === undefined ? { kind: "remove" } : { kind: "dead-letter", topic };
}
