import type { Subscriber } from "@drasi-agent-router/contracts";
import type { Operation } from "@drasi-agent-router/reaction";
import { RecentRemovals } from "./recent-removals.ts";
import { type Rule, subscriberKey } from "./rule.ts";
import { type Bucket, type SubscriberEntry, subscriberOf } from "./rule-format.ts";

/** The rules as last seen in the store, indexed for routing. */
export class RuleTable {
  /** What has lately left the table. */
  readonly removals: RecentRemovals = new RecentRemovals();
  /** A rule that is altered is removed, and then added. */
  onChange: ((kind: "rule_added" | "rule_removed", rule: Rule) => void) | undefined;
  /** By bucket, then by subscriber key. */
  readonly #buckets = new Map<number, Map<string, readonly Rule[]>>();
  /** By query, then by set of operations, of which there are seven. */
  readonly #queries = new Map<string, Map<string, Set<Rule>>>();
  /** By subscriber key. */
  readonly #retired = new Map<string, { readonly subscriber: Subscriber; readonly atMs: number }>();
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

  countOf(queryId: string): number {
    return [...(this.#queries.get(queryId)?.values() ?? [])].reduce((sum, rules) => sum + rules.size, 0);
  }

  queryIds(): string[] {
    return [...this.#queries.keys()];
  }

  rulesOf(index: number, subscriber: Subscriber): readonly Rule[] {
    return this.#buckets.get(index)?.get(subscriberKey(subscriber)) ?? [];
  }

  isRetired(subscriber: Subscriber): boolean {
    return this.#retired.has(subscriberKey(subscriber));
  }

  /** Those that have a rule or are retired, each with its key. */
  subscribers(): [string, Subscriber][] {
    const entries = [...this.#buckets.values()].flatMap((bucket) => [...bucket]);
    return entries.map(([key, [rule]]) => [
      key,
      rule?.subscriber ?? (this.#retired.get(key)?.subscriber as Subscriber),
    ]);
  }

  /** One bucket's subscribers, in the form in which they are stored. */
  entriesOf(index: number): SubscriberEntry[] {
    return Array.from(this.#buckets.get(index) ?? [], ([key, rules]) => {
      const retired = this.#retired.get(key);
      const subscriber = rules[0]?.subscriber ?? retired?.subscriber;
      const { namespace, app_id, agent_name } = subscriber as Subscriber;
      return {
        id: [namespace, app_id, agent_name],
        rules: rules.map(({ queryId, operations, incarnation }) => [queryId, operations, incarnation]),
        ...(retired && { retired_at_ms: retired.atMs }),
      };
    });
  }

  /** Makes the table agree with a bucket. A rule that has not changed stays the same object. */
  replaceBucket(index: number, bucket: Bucket): void {
    const previous = this.#buckets.get(index);
    const next = new Map<string, readonly Rule[]>();
    for (const entry of bucket.subscribers) {
      const key = subscriberKey(subscriberOf(entry));
      const held = previous?.get(key) ?? [];
      previous?.delete(key);
      if (entry.retired_at_ms === undefined) this.#endRetirement(key);
      else this.#retired.set(key, { subscriber: subscriberOf(entry), atMs: entry.retired_at_ms });
      next.set(key, isSame(held, entry) ? held : this.#replaceRules(held, entry));
    }
    for (const [key, gone] of previous ?? []) {
      this.#endRetirement(key);
      for (const rule of gone) this.#remove(rule);
    }
    this.#buckets.set(index, next);
  }

  #endRetirement(key: string): void {
    const retired = this.#retired.get(key);
    if (retired) this.removals.add(key, retired.atMs);
    this.#retired.delete(key);
  }

  #replaceRules(held: readonly Rule[], entry: SubscriberEntry): Rule[] {
    const subscriber = held[0]?.subscriber ?? subscriberOf(entry);
    const stale = new Map(held.map((rule) => [rule.queryId, rule]));
    const rules = entry.rules.map(([queryId, operations, incarnation]) => {
      const old = stale.get(queryId);
      stale.delete(queryId);
      if (old?.operations === operations && old.incarnation === incarnation) return old;
      if (old) this.#remove(old);
      return this.#add({ queryId, subscriber, operations, incarnation });
    });
    for (const rule of stale.values()) this.#remove(rule);
    return rules;
  }

  #add(rule: Rule): Rule {
    const groups = this.#queries.get(rule.queryId) ?? new Map<string, Set<Rule>>();
    groups.set(rule.operations, (groups.get(rule.operations) ?? new Set<Rule>()).add(rule));
    this.#queries.set(rule.queryId, groups);
    this.#size++;
    this.onChange?.("rule_added", rule);
    return rule;
  }

  #remove(rule: Rule): void {
    const groups = this.#queries.get(rule.queryId);
    const group = groups?.get(rule.operations);
    group?.delete(rule);
    if (group?.size === 0) groups?.delete(rule.operations);
    if (groups?.size === 0) this.#queries.delete(rule.queryId);
    this.#size--;
    this.removals.add(subscriberKey(rule.subscriber), [rule.queryId, rule.operations, rule.incarnation]);
    this.onChange?.("rule_removed", rule);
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
