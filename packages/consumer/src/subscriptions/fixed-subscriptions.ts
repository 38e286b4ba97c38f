import type { Query } from "@drasi-agent-router/contracts";
import type { AgentContext } from "../context.ts";
import { SubscriptionError } from "../subscription-error.ts";
import {
  type DesiredSubscription,
  desiredOf,
  desiresTheSame,
  hasExpired,
  type Intent,
  isSubscribing,
  wasLeaving,
} from "./intent.ts";
import type { IntentStore } from "./intent-store.ts";
import type { Declared } from "./policy.ts";
import { hasCode, unknownQuery, unlessRefused } from "./refusals.ts";
import { RouterRows } from "./router-rows.ts";

export interface FixedCommands {
  subscribe(desired: DesiredSubscription, catalog: readonly Query[]): Promise<unknown>;
  unsubscribe(queryId: string, applies: (current: Intent) => boolean): Promise<unknown>;
}

/**
 * Makes the stored fixed subscriptions those that the code declares. Each is declared once in a process's life, so that
 * two versions in a rollout do not keep undoing each other.
 */
export class FixedSubscriptions {
  readonly #context: AgentContext;
  readonly #store: IntentStore;
  readonly #commands: FixedCommands;
  readonly #desired: ReadonlyMap<string, DesiredSubscription>;
  /** Left once the router's catalog has the query, and the router has answered. */
  readonly #undeclared: Set<string>;
  /** Those that `start()` could not make. Left when that is logged as made. */
  readonly #late = new Set<string>();

  constructor(context: AgentContext, store: IntentStore, agent: Declared, commands: FixedCommands) {
    this.#context = context;
    this.#store = store;
    this.#commands = commands;
    this.#desired = new Map(
      Array.from(agent.subscriptions, ([queryId, options]) => [
        queryId,
        desiredOf(queryId, options, { isFixed: true, agent }),
      ]),
    );
    this.#undeclared = new Set(agent.subscriptions.keys());
  }

  has(queryId: string): boolean {
    return this.#desired.has(queryId);
  }

  get isAnyUndeclared(): boolean {
    return this.#undeclared.size > 0;
  }

  get isAnyUnmade(): boolean {
    return [...this.#desired.values()].some((desired) => this.#isUnmade(desired));
  }

  /**
   * Throws for a query that neither the router nor the store knows, which is most likely misspelt, and for a new
   * subscription that starts from rows which the router does not serve.
   */
  async expectOffered(queries: readonly Query[]): Promise<void> {
    if (this.#desired.size === 0) return;
    const stored = await this.#store.fresh();
    const [unknown] = this.#unknown(stored, queries);
    if (unknown !== undefined) throw unknownQuery(queries, `query ${JSON.stringify(unknown)}`);
    for (const [queryId, desired] of this.#desired) {
      if (!desired.startsFromCurrent || stored.has(queryId)) continue;
      if (hasExpired(desired, this.#context.backend.clock.now())) continue;
      await new RouterRows(this.#context).expectRows(queryId).catch((error: unknown) => {
        // Rows that are out of reach for now must not hold up the other subscriptions.
        if (hasCode(error, "router_unreachable")) return;
        if (!(error instanceof SubscriptionError)) throw error;
        throw new SubscriptionError(error.code, `subscriptions.${queryId} has from: "current". ${error.message}`);
      });
    }
  }

  /** Also ends the stored ones that the code no longer declares. */
  async declareAll(queries: readonly Query[]): Promise<void> {
    const { log } = this.#context;
    const stored = await this.#store.fresh();
    for (const { queryId, isFixed } of stored.values()) {
      if (isFixed && !this.has(queryId)) await unlessRefused(log, queryId, () => this.#end(queryId));
    }
    await this.declareRest(queries);
    for (const queryId of this.#unknown(stored, queries)) {
      log.error({ queryId }, "The router lacks the query of a fixed subscription. Will keep trying. Is it misspelt?");
    }
  }

  /** Declares those whose query was missing until now. */
  async declareRest(queries: readonly Query[]): Promise<void> {
    const { backend, log } = this.#context;
    for (const [queryId, desired] of this.#desired) {
      const isExpired = hasExpired(desired, backend.clock.now());
      if (!this.#undeclared.has(queryId) || !(isExpired || isOffered(queries, queryId))) continue;
      await unlessRefused(log, queryId, () => (isExpired ? this.#end(queryId) : this.#declare(desired, queries)));
      this.#undeclared.delete(queryId);
    }
  }

  noteLate(): void {
    for (const [queryId, desired] of this.#desired) if (this.#isUnmade(desired)) this.#late.add(queryId);
  }

  reportMade(): void {
    for (const queryId of this.#late) {
      if (this.#undeclared.has(queryId) || this.#store.latest.get(queryId)?.status !== "active") continue;
      this.#late.delete(queryId);
      this.#context.log.warn({ queryId }, "The subscription is now made. Changes before now may have woken nobody.");
    }
  }

  async #declare(desired: DesiredSubscription, queries: readonly Query[]): Promise<void> {
    const intent = this.#store.latest.get(desired.queryId);
    if (intent?.status === "active" && desiresTheSame(intent, desired)) return;
    // Only a subscription that the agent itself was ending gets a new incarnation.
    if (intent && wasLeaving(intent)) await this.#commands.unsubscribe(desired.queryId, wasLeaving);
    await this.#commands.subscribe(desired, queries);
  }

  #end(queryId: string): Promise<unknown> {
    return this.#commands.unsubscribe(queryId, ({ isFixed }) => isFixed);
  }

  #isUnmade(desired: DesiredSubscription): boolean {
    const intent = this.#store.latest.get(desired.queryId);
    if (intent?.status === "unavailable" || hasExpired(desired, this.#context.backend.clock.now())) return false;
    if (intent && isSubscribing(intent)) return true;
    return this.#undeclared.has(desired.queryId) && !(intent?.status === "active" && desiresTheSame(intent, desired));
  }

  #unknown(stored: ReadonlyMap<string, Intent>, queries: readonly Query[]): string[] {
    return [...this.#desired.keys()].filter((queryId) => !stored.has(queryId) && !isOffered(queries, queryId));
  }
}

function isOffered(queries: readonly Query[], queryId: string): boolean {
  return queries.some(({ query_id }) => query_id === queryId);
}
