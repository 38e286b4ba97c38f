import { type Backoff, backoffMs, type Random } from "../ports/clock.ts";
import type { Disposition } from "../ports/messaging.ts";
import type { Sink } from "./service-host.ts";

/** How often a closed sink is asked whether it has opened. */
export const healthPollMs = 100;
export const retryBackoff: Backoff = { initialMs: 100, maxMs: 10_000 };
const attemptsMax = 10;

export type Fate =
  | { readonly kind: "remove" }
  /** It keeps its place in the topic, and has used no attempt. */
  | { readonly kind: "put-back" }
  | { readonly kind: "redeliver"; readonly delayMs: number }
  | { readonly kind: "dead-letter"; readonly topic: string };

/** What a broker of our own does with a message. With no dead-letter topic, it retries for ever. */
export function fateOf(disposition: Disposition, attempts: number, sink: Sink, random: Random): Fate {
  // The service filled up or stopped while this message was in flight, which is no fault of the message.
  if (disposition === "retry" && !sink.isOpen()) return { kind: "put-back" };
  const topic = sink.subscription.deadLetterTopic;
  if (disposition === "retry" && (attempts < attemptsMax || topic === undefined)) {
    return { kind: "redeliver", delayMs: backoffMs(retryBackoff, attempts, random) };
  }
  return disposition === "accept" || topic === undefined ? { kind: "remove" } : { kind: "dead-letter", topic };
}
