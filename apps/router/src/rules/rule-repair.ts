import type { RecentRemovals } from "./recent-removals.ts";
import { subscriberKey } from "./rule.ts";
import { type Bucket, type SubscriberEntry, subscriberOf } from "./rule-format.ts";

/**
 * Puts what a router knew back into a bucket that has gone back. A single router restores all of it. A replica passes
 * its `removals` and keeps rules that it has never seen, which another may have confirmed after the rollback.
 */
export function repairBucket(stored: Bucket, known: Bucket, removals: RecentRemovals | undefined): void {
  const keyOf = (entry: SubscriberEntry): string => subscriberKey(subscriberOf(entry));
  const entries = new Map(structuredClone(known.subscribers).map((entry) => [keyOf(entry), entry]));
  for (const found of stored.subscribers) {
    if (!removals) break;
    const key = keyOf(found);
    const entry = entries.get(key) ?? { id: found.id, rules: [] };
    const unseen = found.rules.filter((rule) => !removals.has(key, rule));
    entry.rules = [...new Map([...entry.rules, ...unseen].map((rule) => [rule[0], rule])).values()];
    if (found.retired_at_ms !== undefined && !removals.has(key, found.retired_at_ms)) {
      entry.retired_at_ms = found.retired_at_ms;
    }
    if (entry.retired_at_ms !== undefined) entry.rules = [];
    if (entry.rules.length > 0 || entry.retired_at_ms !== undefined) entries.set(key, entry);
  }
  stored.subscribers = [...entries.values()];
  stored.fence = Math.max(stored.fence, known.fence);
}
