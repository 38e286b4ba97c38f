import type { Subscriber } from "@drasi-agent-router/contracts";
import { operations } from "@drasi-agent-router/reaction";
import { type Logger, StorageError } from "@drasi-agent-router/runtime";
import { RuleSyncBarrier } from "./rule-sync-barrier.ts";
import { type Rule, RuleError, type RuleLimits, ruleLimits, subscriberKey } from "./rule.ts";
import { RuleBuckets, type RuleBucketsOptions } from "./rule-buckets.ts";
import type { SubscriberEntry } from "./rule-format.ts";
import type { RuleTable } from "./rule-table.ts";

/** What may be done to rules. A change is durable before it resolves, and a failure is a `RuleError`. */
export class RuleBook {
  /** Among replicas, where an event waits until the table has every change that was confirmed before it came. */
  readonly syncBarrier: RuleSyncBarrier | undefined;
  readonly #log: Logger;
  readonly #options: RuleBucketsOptions;
  readonly #limits: RuleLimits;
  /** New rules on their way to the store, which count against the limit so that a burst cannot pass it. */
  readonly #creating = new Set<Rule>();
  #buckets: RuleBuckets | undefined;

  constructor(options: RuleBucketsOptions, limits: RuleLimits = ruleLimits) {
    this.#log = options.log;
    this.#options = options;
    this.#limits = limits;
    const catchUp = (): Promise<void> => this.#opened().catchUp();
    this.syncBarrier = options.replicas ? new RuleSyncBarrier({ ...options, catchUp }) : undefined;
  }

  /** Loads every rule, or rejects with a `StorageError`. */
  async open(): Promise<void> {
    this.#buckets = await RuleBuckets.open(this.#options);
  }

  async close(): Promise<void> {
    const buckets = this.#buckets;
    this.#buckets = undefined;
    await buckets?.close();
  }

  get table(): RuleTable {
    return this.#opened().table;
  }

  /** The store went back, and may still lack rules that the table has. */
  get isRecovering(): boolean {
    return this.#buckets?.isRecovering ?? false;
  }

  /** Like `list`, with every change that any replica has confirmed. */
  async listConfirmed(filter: Parameters<RuleBook["list"]>[0]): Promise<Rule[]> {
    try {
      await this.#opened().catchUp();
    } catch (error) {
      if (!(error instanceof StorageError)) throw error;
      this.#log.error({ cause: error.message }, "Could not list the rules.");
      throw new RuleError("state_unavailable", "The state store failed, so other replicas' rules cannot be read.");
    }
    return this.list(filter);
  }

  list(filter: { queryId?: string | undefined; subscriber?: Subscriber | undefined }): Rule[] {
    const { queryId, subscriber } = filter;
    const { table } = this;
    if (subscriber) {
      const rules = table.rulesOf(this.#opened().indexOf(subscriber), subscriber);
      return rules.filter((rule) => queryId === undefined || rule.queryId === queryId);
    }
    return (queryId === undefined ? table.queryIds() : [queryId]).flatMap((id) => table.match(id, operations));
  }

  /** A subscriber's rules, from a read of the store begun after this call. Rejects with a `StorageError`. */
  async fresh(subscriber: Subscriber): Promise<readonly Rule[]> {
    const buckets = this.#buckets;
    if (!buckets) throw new StorageError("unavailable", "The rules are not loaded.");
    const index = buckets.indexOf(subscriber);
    await buckets.reload(index);
    return buckets.table.rulesOf(index, subscriber);
  }

  async put(rule: Rule): Promise<"created" | "updated"> {
    const { queryId, subscriber, incarnation } = rule;
    try {
      const status = await this.#change(subscriber, (entry) => {
        if (entry.retired_at_ms !== undefined) throw retired();
        const held = entry.rules.find(([id]) => id === queryId);
        if (held) {
          requireIncarnation(held[2], incarnation);
          held[1] = rule.operations;
          return "updated";
        }
        this.#makeRoom(rule, entry);
        entry.rules.push([queryId, rule.operations, incarnation]);
        return "created";
      });
      const fields = { queryId, subscriber: subscriberKey(subscriber), operations: rule.operations };
      this.#log.info(fields, `Rule ${status}.`);
      return status;
    } finally {
      this.#creating.delete(rule);
    }
  }

  refuseIfRetired(subscriber: Subscriber): void {
    if (this.table.isRetired(subscriber)) throw retired();
  }

  /** What `put` would answer, judged from the table in memory. It ignores limits and writes nothing. */
  preview(rule: Rule): "created" | "updated" {
    this.refuseIfRetired(rule.subscriber);
    const [held] = this.list(rule);
    if (held) requireIncarnation(held.incarnation, rule.incarnation);
    return held ? "updated" : "created";
  }

  /** Without an incarnation, removes the rule whichever it has. */
  async remove(rule: { queryId: string; subscriber: Subscriber; incarnation?: string }): Promise<boolean> {
    const { queryId, subscriber, incarnation } = rule;
    const removed = await this.#change(subscriber, (entry) => {
      const held = entry.rules.find(([id]) => id === queryId);
      if (!held) return false;
      if (incarnation !== undefined) requireIncarnation(held[2], incarnation);
      entry.rules.splice(entry.rules.indexOf(held), 1);
      return true;
    });
    if (removed) this.#log.info({ queryId, subscriber: subscriberKey(subscriber) }, "Rule removed.");
    return removed;
  }

  async removeAll(subscriber: Subscriber): Promise<number> {
    const count = await this.#change(subscriber, (entry) => entry.rules.splice(0).length);
    if (count > 0) this.#log.info({ subscriber: subscriberKey(subscriber), count }, "Subscriber's rules removed.");
    return count;
  }

  /** Removes a subscriber's rules and refuses new ones, in one write. Resolves with how many there were. */
  retire(subscriber: Subscriber, nowMs: number): Promise<number> {
    return this.#change(subscriber, (entry) => {
      entry.retired_at_ms ??= nowMs;
      return entry.rules.splice(0).length;
    });
  }

  /** Resolves with whether it was retired. */
  allow(subscriber: Subscriber): Promise<boolean> {
    return this.#change(subscriber, (entry) => entry.retired_at_ms !== undefined && delete entry.retired_at_ms);
  }

  #makeRoom(rule: Rule, entry: SubscriberEntry): void {
    const { rulesMax, rulesPerSubscriberMax, fieldBytesMax } = this.#limits;
    for (const [name, value] of Object.entries({ ...rule.subscriber, subscription_incarnation: rule.incarnation })) {
      if (Buffer.byteLength(value) > fieldBytesMax) throw overLimit(`${name} is over ${fieldBytesMax} bytes.`);
    }
    if (entry.rules.length >= rulesPerSubscriberMax) {
      throw overLimit(`This subscriber is at the limit of ${rulesPerSubscriberMax} rules. Remove one first.`);
    }
    this.#creating.delete(rule);
    if (this.table.size + this.#creating.size >= rulesMax) {
      throw overLimit(`This router is at the limit of ${rulesMax} rules. An operator can remove unused ones.`);
    }
    this.#creating.add(rule);
  }

  async #change<Result>(subscriber: Subscriber, change: (entry: SubscriberEntry) => Result): Promise<Result> {
    try {
      return await this.#opened().change(subscriber, change);
    } catch (error) {
      if (!(error instanceof StorageError)) throw error;
      this.#log.error({ cause: error.message }, "Could not change a rule.");
      if (error.code === "too_large") throw overLimit("There is no room to store another rule for this subscriber.");
      throw new RuleError("state_unavailable", "The state store failed, so the change may or may not have been made.");
    }
  }

  #opened(): RuleBuckets {
    if (!this.#buckets) throw new RuleError("state_unavailable", "The router is not ready.");
    return this.#buckets;
  }
}

function requireIncarnation(held: string, given: string): void {
  if (held === given) return;
  const remedy = 'Unsubscribe with that incarnation, or have an operator run "drasi-agent-router rules remove".';
  throw new RuleError("incarnation_conflict", `The rule belongs to another incarnation. ${remedy}`);
}

function retired(): RuleError {
  return new RuleError("invalid_arguments", "An operator has retired this agent, and must allow it again first.");
}

function overLimit(message: string): RuleError {
  return new RuleError("invalid_arguments", message);
}
