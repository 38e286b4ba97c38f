import { hash } from "node:crypto";
import type { EventContext } from "@drasi-agent-router/reaction";
import { parseStoredItem } from "@drasi-agent-router/runtime";
import { isAllowed } from "../access.ts";
import type { QueryConfig } from "../catalog.ts";
import { type Rule, subscriberKey } from "../rules/rule.ts";

/** An agent's rule for a query, as it stood when an event came. */
export interface Listener {
  /** Letters of "iud". */
  readonly operations: string;
  readonly isAllowed: boolean;
}

/** Every agent that had a rule for a query when an event came, by subscriber key. */
export type Audience = ReadonlyMap<string, Listener>;

type StoredListener = [agent: string, operations: string, isAllowed: boolean];

export function listenerOf({ operations, subscriber }: Rule, config: QueryConfig | undefined): Listener {
  return { operations, isAllowed: isAllowed(config, subscriber.app_id) };
}

/** Sorted, so that replicas with the same rules give the same text. */
export function encodeAudience(rules: readonly Rule[], config: QueryConfig | undefined): EventContext {
  const listeners = rules.map((rule): StoredListener => {
    return [subscriberKey(rule.subscriber), rule.operations, listenerOf(rule, config).isAllowed];
  });
  const text = JSON.stringify(listeners.sort(([a], [b]) => (a < b ? -1 : 1)));
  return { id: hash("sha256", text, "base64url").slice(0, 16), text };
}

export function decodeAudience(text: string): Audience {
  const listeners = parseStoredItem<StoredListener[]>("history", text);
  return new Map(listeners.map(([agent, operations, allowed]) => [agent, { operations, isAllowed: allowed }]));
}
