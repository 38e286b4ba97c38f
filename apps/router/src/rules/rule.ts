import type { Subscriber } from "@drasi-agent-router/contracts";
import { type Operation, operations } from "@drasi-agent-router/reaction";
import { CodedError } from "@drasi-agent-router/runtime";

/** Immutable. A change makes a new object, so a rule can be the key of a cache. */
export interface Rule {
  readonly queryId: string;
  readonly subscriber: Subscriber;
  /** Letters of "iud", in that order. */
  readonly operations: string;
  readonly incarnation: string;
}

export interface RuleLimits {
  readonly rulesMax: number;
  readonly rulesPerSubscriberMax: number;
  /** For each of a subscriber's three names, and for an incarnation, in UTF-8. */
  readonly fieldBytesMax: number;
}

export const ruleLimits: RuleLimits = { rulesMax: 250_000, rulesPerSubscriberMax: 1_000, fieldBytesMax: 512 };

/** A refused or failed request. The message never echoes an argument. */
export class RuleError extends CodedError<
  "invalid_arguments" | "unknown_query" | "incarnation_conflict" | "state_unavailable"
> {}

export function packOperations(wanted: readonly Operation[]): string {
  return operations.filter((operation) => wanted.includes(operation)).join("");
}

export function unpackOperations(letters: string): Operation[] {
  return operations.filter((operation) => letters.includes(operation));
}

/** Unambiguous, since a namespace and an app ID hold no slash. Buckets are chosen by it, so it can never change. */
export function subscriberKey({ namespace, app_id, agent_name }: Subscriber): string {
  return `${namespace}/${app_id}/${agent_name}`;
}
