import type { Subscriber } from "@drasi-agent-router/contracts";
import type { Operation } from "@drasi-agent-router/reaction";
import { type Rule, subscriberKey } from "./rule.ts";
import { type Bucket, type SubscriberEntry, subscriberOf } from "./rule-format.ts";

/** The rules as last seen in the store, indexed for routing. */
export class RuleTable {
  /** By bucket, then by subscriber key. */
  readonly #buckets = new Map<number, Map<string, readonly Rule[]>>();
  /** By query, then by set of operations, of which there are seven. */
  readonly #queries = new Map<string, Map<string, Set<Rule>>>();
  #size = 0;

  get size(): number {
    return this.#size;
  }

  /** The rules of a query that want any of the operations, each once. Costs nothing for any other rule. */
  match(queryId: string, operations: readonly Operation[]): Rule[] {
    const matched: Rule[] = [];
    for (const [letters, rules] of this.#queries.get(queryId) ?? []) {
      if (operations.some((operation) => letters.includes(operation))) for (const rule of rules) matched.push(rule);
    }
    return matched;
  }

  queryIds(): string[] {
    return [...this.#queries.keys()];
  }

  rulesOf(index: number, subscriber: Subscriber): readonly Rule[] {
    return this.#buckets.get(index)?.get(subscriberKey(subscriber)) ?? [];
  }

  /** Makes the table agree with a bucket. A rule that has not changed stays the same object. */
  replaceBucket(index: number, bucket: Bucket): void {
    const previous = this.#buckets.get(index);
    const next = new Map<string, readonly Rule[]>();
    for (const entry of bucket.subscribers) {
      const key = subscriberKey(subscriberOf(entry));
      const held = previous?.get(key) ?? [];
      previous?.delete(key);
      next.set(key, isSame(held, entry) ? held : this.#replaceRules(held, entry));
    }
    for (const gone of previous?.values() ?? []) for (const rule of gone) this.#remove(rule);
    this.#buckets.set(index, next);
  }

  #replaceRules(held: readonly Rule[], entry: SubscriberEntry): Rule[] {
    const subscriber = held[0]?.subscriber ?? subscriberOf(entry);
    const stale = new Map(held.map((rule) => [rule.queryId, rule]));
    const rules = entry.rules.map(([queryId, operations, incarnation]) => {
      const old = stale.get(queryId);
      if (old?.operations !== operations || old.incarnation !== incarnation) {
        return this.#add({ queryId, subscriber, operations, incarnation });
      }
      stale.delete(queryId);
      return old;
    });
    for (const rule of stale.values()) this.#remove(rule);
    return rules;
  }

  #add(rule: Rule): Rule {
    const groups = this.#queries.get(rule.queryId) ?? new Map<string, Set<Rule>>();
    groups.set(rule.operations, (groups.get(rule.operations) ?? new Set<Rule>()).add(rule));
    this.#queries.set(rule.queryId, groups);
    this.#size++;
    return rule;
  }

  #remove(rule: Rule): void {
    const groups = this.#queries.get(rule.queryId);
    const group = groups?.get(rule.operations);
    group?.delete(rule);
    if (group?.size === 0) groups?.delete(rule.operations);
    if (groups?.size === 0) this.#queries.delete(rule.queryId);
    this.#size--;
  }
}

function isSame(held: readonly Rule[], { rules }: SubscriberEntry): boolean {
  return (
    held.length === rules.length &&
    rules.every((stored, index) => {
      const rule = held[index];
      return rule?.queryId === stored[0] && rule.operations === stored[1] && rule.incarnation === stored[2];
    })
  );
}
