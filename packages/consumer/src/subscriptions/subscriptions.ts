import type { Query } from "@drasi-agent-router/contracts";
import { describeIssue, monotonicMs, randomToken, sleep, StorageError } from "@drasi-agent-router/runtime";
import type { AgentContext } from "../context.ts";
import type { Declared, Policies } from "./policy.ts";
import { type CheckedSubscribeOptions, subscribeOptionsSchema } from "./subscription-options.ts";
import { SubscriptionError } from "../subscription-error.ts";
import {
  awaitsItsQuery,
  beginSubscribe,
  beginUnsubscribe,
  type Intent,
  isPending,
  desiredOf,
  desiresTheSame,
  hasExpired,
  narrowed,
  type NarrowingRequest,
  rowNeedsOf,
  type StoredIntents,
  wasLeaving,
  withRowNeeds,
  type DesiredSubscription,
} from "./intent.ts";
import { type IntentStore, intentOf, putIntent } from "./intent-store.ts";
import { FixedSubscriptions } from "./fixed-subscriptions.ts";
import { Reconciler } from "./reconciler.ts";
import { expectConfirmed, hasCode, unknownQuery, unlessRefused } from "./refusals.ts";
import { RouterLink } from "./router-link.ts";
import { RouterRows } from "./router-rows.ts";

/** A sidecar takes a moment to route calls after its app starts listening. */
const catalogRetryDelaysMs = [100, 200, 400, 800, 1_500];

interface SubscribeMode {
  /** Only the operations and instructions of a subscription that exists are changed. */
  readonly keepsHandling?: boolean;
  /** A model's filter, which has been checked, and its expiry. Without this, `keepsHandling` keeps those too. */
  readonly narrowing?: NarrowingRequest;
  /** For an import: a new subscription gets it, and one that exists must have it. */
  readonly incarnation?: string;
  /** Stops short of storing anything. */
  readonly isDryRun?: boolean;
}

/** The commands that change what an agent is subscribed to. Each stores its intent before it calls the router. */
export class Subscriptions {
  readonly #context: AgentContext;
  readonly #store: IntentStore;
  readonly #policies: Policies;
  readonly #declared: Declared;
  readonly #fixed: FixedSubscriptions;
  /** Queries with options in code, until they have been looked for in a catalog. */
  readonly #unchecked: string[];
  readonly #link: RouterLink;
  readonly #reconciler: Reconciler;

  constructor({
    context,
    intents: store,
    policies,
    settings,
  }: { context: AgentContext; intents: IntentStore; policies: Policies; settings: Declared }) {
    this.#policies = policies;
    this.#declared = settings;
    this.#unchecked = [...settings.queries.keys()];
    this.#context = context;
    this.#store = store;
    this.#link = new RouterLink(context);
    this.#fixed = new FixedSubscriptions(context, store, settings, {
      subscribe: (desired, catalog) => this.#subscribe(desired.queryId, () => desired, { catalog }),
      unsubscribe: (queryId, applies) => this.#unsubscribe(queryId, applies),
    });
    this.#reconciler = new Reconciler(context, store, this.#link, {
      afterRecovery: async ({ queries }) => {
        this.#warnOfUnknown(queries);
        await this.#updateRowNeeds();
        await this.#fixed.declareAll(queries);
        await this.#resume(queries);
      },
      regularly: async () => {
        await this.#endExpired();
        await this.#lookForMissingQueries();
      },
      afterPass: () => this.#fixed.reportMade(),
      isUrgent: () => this.#fixed.isAnyUnmade,
    });
  }

  /** Rejects on a wrong catalog. With the router out of reach it resolves, and leaves recovery to `run`. */
  async recover(): Promise<void> {
    await this.#policies.checkDeclared();
    try {
      const catalog = await this.#catalog();
      await this.#fixed.expectOffered(catalog.queries);
      await this.#reconciler.recover(catalog);
    } catch (error) {
      if (!hasCode(error, "router_unreachable", "uncertain", "pending")) throw error;
      this.#reconciler.reportFailure(error, "Started without the router. Will keep trying to reach it.");
      this.#fixed.noteLate();
    }
  }

  run(stopping: AbortSignal): Promise<void> {
    return this.#reconciler.run(stopping);
  }

  async queries(): Promise<Query[]> {
    return (await this.#catalog()).queries;
  }

  async subscribe(
    queryId: string,
    given: unknown,
    { keepsHandling = false, narrowing, ...mode }: SubscribeMode = {},
  ): Promise<Intent> {
    const { data: options, error } = subscribeOptionsSchema.safeParse(given);
    if (!options) throw new SubscriptionError("invalid_arguments", describeIssue(error));
    if (hasExpired(options, this.#context.backend.clock.now()))
      throw new SubscriptionError("invalid_arguments", "expiresAt: is in the past.");
    // Handling that is kept has been checked, and may hold the only handler that the query has.
    if (!keepsHandling || !(await this.#store.fresh()).has(queryId)) await this.#policies.check(queryId, options);
    const desired = desiredOf(queryId, options, { isFixed: false, agent: this.#declared });
    return this.#subscribe(
      queryId,
      (current) => {
        this.#expectUnlocked(queryId, current);
        if (current && (mode.incarnation ?? current.incarnation) !== current.incarnation) {
          throw new SubscriptionError("incarnation_conflict", "The agent has another subscription to this query.");
        }
        const { operations, instructions } = desired;
        const kept = current && keepsHandling && { ...current, ...rowNeedsOf(current, this.#declared) };
        const next = kept ? { ...kept, operations, instructions } : desired;
        return narrowing ? narrowed(current ? next : { ...next, isByModel: true }, narrowing) : next;
      },
      { ...mode, code: keepsHandling ? undefined : options },
    );
  }

  /** Asks the router for the stored subscription again, even one that it refused before. The incarnation stays. */
  async renew(queryId: string): Promise<void> {
    if (!(await this.#renew(queryId))) throw new SubscriptionError("unavailable", "The agent has unsubscribed.");
  }

  async expectUnlocked(queryId: string): Promise<void> {
    this.#expectUnlocked(queryId, (await this.#store.fresh()).get(queryId));
  }

  /** Resolves with whether there was a subscription. */
  unsubscribe(queryId: string): Promise<boolean> {
    return this.#unsubscribe(queryId, (current) => (this.#expectUnlocked(queryId, current), true));
  }

  #subscribe(
    queryId: string,
    desiredFor: (current: Intent | undefined) => DesiredSubscription,
    {
      catalog,
      code,
      ...mode
    }: SubscribeMode & { catalog?: readonly Query[]; code?: CheckedSubscribeOptions | undefined },
  ): Promise<Intent> {
    return this.#reconciler.inTurn(queryId, async () => {
      // What is stored already needs its code whether or not the router can be reached.
      const stored = code && (await this.#store.fresh()).get(queryId);
      const giveCode = (): void =>
        code && this.#policies.setCode(queryId, { schema: code.schema, onWake: code.onWake });
      if (stored && desiresTheSame(stored, desiredFor(stored))) giveCode();
      const queries = catalog ?? (await this.queries());
      const query = queries.find(({ query_id }) => query_id === queryId);
      if (!query) throw unknownQuery(queries);
      const isNew = !this.#store.latest.has(queryId);
      if (isNew && desiredFor(undefined).startsFromCurrent) await new RouterRows(this.#context).expectRows(queryId);
      const incarnation = mode.incarnation ?? randomToken(this.#context.backend.random);
      const nextOf = (current: Intent | undefined): Intent =>
        beginSubscribe(current, desiredFor(current), query, incarnation);
      if (mode.isDryRun) return nextOf((await this.#store.fresh()).get(queryId));
      const intent = await this.#begin(queryId, (draft) => {
        const next = nextOf(intentOf(draft, queryId));
        // An import can bring back an incarnation that had ended, whose rule must then not be withdrawn.
        draft.ended = draft.ended.filter((each) => each.queryId !== queryId || each.incarnation !== incarnation);
        giveCode();
        return putIntent(draft, next);
      });
      expectConfirmed(queryId, await this.#reconciler.assert(intent));
      return { ...intent, status: "active" };
    });
  }

  #unsubscribe(queryId: string, applies: (current: Intent) => boolean): Promise<boolean> {
    return this.#reconciler.inTurn(queryId, async () => {
      const intent = await this.#begin(queryId, (draft) => {
        const current = intentOf(draft, queryId);
        return current && applies(current) ? putIntent(draft, beginUnsubscribe(current)) : undefined;
      });
      if (intent) expectConfirmed(queryId, await this.#reconciler.assert(intent));
      return intent !== undefined;
    });
  }

  /** Resolves with false if the agent has unsubscribed. */
  #renew(queryId: string): Promise<boolean> {
    return this.#reconciler.inTurn(queryId, async () => {
      const intent = await this.#begin(queryId, (draft) => {
        const current = intentOf(draft, queryId);
        if (!current || wasLeaving(current)) return undefined;
        return current.status === "unavailable"
          ? putIntent(draft, { ...current, status: "pending_subscribe" })
          : current;
      });
      if (intent) expectConfirmed(queryId, await this.#reconciler.assert(intent));
      return intent !== undefined;
    });
  }

  /** Once in a process's life, so that two versions in a rollout do not keep undoing each other. */
  async #updateRowNeeds(): Promise<void> {
    const updated = (intent: Intent): Intent =>
      intent.isFixed && !this.#fixed.has(intent.queryId) ? intent : withRowNeeds(intent, this.#declared);
    for (const { queryId } of [...(await this.#store.fresh()).values()].filter((each) => updated(each) !== each)) {
      await this.#reconciler.inTurn(queryId, async () => {
        const intent = await this.#begin(queryId, (draft) => {
          const current = intentOf(draft, queryId);
          return current && putIntent(draft, updated(current));
        });
        if (intent && isPending(intent)) await this.#reconciler.assert(intent);
      });
    }
  }

  async #lookForMissingQueries(): Promise<void> {
    if (!this.#fixed.isAnyUndeclared && ![...this.#store.latest.values()].some(awaitsItsQuery)) return;
    const { queries } = await this.#link.catalog();
    await this.#fixed.declareRest(queries);
    await this.#resume(queries);
  }

  /** Asks again for each subscription whose query was missing, and is now among these. */
  async #resume(queries: readonly Query[]): Promise<void> {
    for (const intent of this.#store.latest.values()) {
      const { queryId } = intent;
      if (!awaitsItsQuery(intent) || !queries.some(({ query_id }) => query_id === queryId)) continue;
      await unlessRefused(this.#context.log, queryId, () => this.#renew(queryId));
    }
  }

  #warnOfUnknown(queries: readonly Query[]): void {
    for (const queryId of this.#unchecked.splice(0)) {
      if (queries.some(({ query_id }) => query_id === queryId)) continue;
      this.#context.log.warn({ queryId }, "The queries option names a query that the router lacks. Is it misspelt?");
    }
  }

  async #endExpired(): Promise<void> {
    const { backend, log } = this.#context;
    const isOver = (intent: Intent): boolean =>
      !wasLeaving(intent) && !isPending(intent) && hasExpired(intent, backend.clock.now());
    for (const { queryId } of [...this.#store.latest.values()].filter(isOver)) {
      await unlessRefused(log, queryId, () => this.#unsubscribe(queryId, isOver));
    }
  }

  #expectUnlocked(queryId: string, current: Intent | undefined): void {
    if (!current?.isFixed && !this.#fixed.has(queryId)) return;
    throw new SubscriptionError("locked", `The subscription to "${queryId}" is fixed in the agent's code.`);
  }

  async #begin<Result>(queryId: string, change: (draft: StoredIntents) => Result): Promise<Result> {
    try {
      return await this.#store.update(change);
    } catch (error) {
      if (error instanceof StorageError && error.code === "unavailable") this.#reconciler.doubt(queryId);
      throw error;
    }
  }

  async #catalog(): ReturnType<RouterLink["catalog"]> {
    const { clock } = this.#context.backend;
    const giveUpAt = monotonicMs(clock) + 3_000;
    for (const delayMs of catalogRetryDelaysMs) {
      try {
        return await this.#link.catalog();
      } catch (error) {
        if (!hasCode(error, "router_unreachable") || monotonicMs(clock) >= giveUpAt) throw error;
        await sleep(clock, delayMs);
      }
    }
    return this.#link.catalog();
  }
}
