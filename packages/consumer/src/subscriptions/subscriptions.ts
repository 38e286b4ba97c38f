import type { Query } from "@drasi-agent-router/contracts";
import { describeIssue, randomToken, sleep, StorageError } from "@drasi-agent-router/runtime";
import type { AgentContext } from "../context.ts";
import type { Declared, Policies } from "./policy.ts";
import { type CheckedSubscribeOptions, defined, subscribeOptionsSchema } from "./subscription-options.ts";
import { SubscriptionError } from "../subscription-error.ts";
import {
  beginSubscribe,
  beginUnsubscribe,
  type Intent,
  isPending,
  desiresTheSame,
  wasLeaving,
  type DesiredSubscription,
} from "./intent.ts";
import { type IntentStore, intentOf, putIntent, type StoredIntents } from "./intent-store.ts";
import { Reconciler } from "./reconciler.ts";
import { expectConfirmed, hasCode, unknownQuery } from "./refusals.ts";
import { RouterLink } from "./router-link.ts";

/** A sidecar takes a moment to route calls after its app starts listening. */
const catalogRetryDelaysMs = [100, 200, 400, 800, 1_500];

interface SubscribeMode {
  /** Only the operations and instructions of a subscription that exists are changed. */
  readonly keepsHandling?: boolean;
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
  readonly #fixed: Declared["subscriptions"];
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
    this.#fixed = settings.subscriptions;
    this.#unchecked = [...settings.queries.keys()];
    this.#context = context;
    this.#store = store;
    this.#link = new RouterLink(context);
    this.#reconciler = new Reconciler(context, store, this.#link, {
      afterRecovery: ({ queries }) => {
        this.#warnOfUnknown(queries);
        return this.#declareFixed(queries);
      },
      regularly: () => this.#endExpired(),
    });
  }

  /** Rejects on a wrong catalog. With the router out of reach it resolves, and leaves recovery to `run`. */
  async recover(): Promise<void> {
    await this.#policies.checkDeclared();
    try {
      await this.#reconciler.recover(await this.#catalog());
    } catch (error) {
      if (!hasCode(error, "router_unreachable", "uncertain", "pending")) throw error;
      this.#context.log.warn({ error: error.message }, "Started without the router. Will keep trying to reach it.");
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
    { keepsHandling = false, ...mode }: SubscribeMode = {},
  ): Promise<Intent> {
    const { data: options, error } = subscribeOptionsSchema.safeParse(given);
    if (!options) throw new SubscriptionError("invalid_arguments", describeIssue(error));
    if (this.#hasExpired(options.expiresAt))
      throw new SubscriptionError("invalid_arguments", "expiresAt: is in the past.");
    // Handling that is kept has been checked, and may hold the only handler that the query has.
    if (!keepsHandling || !(await this.#store.fresh()).has(queryId)) await this.#policies.check(queryId, options);
    const desired = desiredOf(queryId, options, false);
    return this.#subscribe(
      queryId,
      (current) => {
        this.#expectUnlocked(queryId, current);
        if (current && (mode.incarnation ?? current.incarnation) !== current.incarnation) {
          throw new SubscriptionError("incarnation_conflict", "The agent has another subscription to this query.");
        }
        if (current && keepsHandling)
          return { ...current, operations: desired.operations, instructions: desired.instructions };
        return desired;
      },
      { ...mode, code: keepsHandling ? undefined : options },
    );
  }

  /** Asks the router for the stored subscription again, even one that it refused before. The incarnation stays. */
  renew(queryId: string): Promise<void> {
    return this.#reconciler.inTurn(queryId, async () => {
      const intent = await this.#begin(queryId, (draft) => {
        const current = intentOf(draft, queryId);
        if (!current || wasLeaving(current)) throw new SubscriptionError("unavailable", "The agent has unsubscribed.");
        return current.status === "unavailable"
          ? putIntent(draft, { ...current, status: "pending_subscribe" })
          : current;
      });
      expectConfirmed(queryId, await this.#reconciler.assert(intent));
    });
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

  /** Makes the stored fixed subscriptions those that the code declares. One that the router refuses stops no other. */
  async #declareFixed(queries: readonly Query[]): Promise<void> {
    const stored = await this.#store.fresh();
    const isOffered = (queryId: string): boolean => queries.some(({ query_id }) => query_id === queryId);
    for (const queryId of this.#fixed.keys())
      if (!stored.has(queryId) && !isOffered(queryId)) throw unknownQuery(queries, `query ${JSON.stringify(queryId)}`);
    for (const queryId of new Set([...stored.keys(), ...this.#fixed.keys()])) {
      const options = this.#fixed.get(queryId);
      const intent = stored.get(queryId);
      await this.#unlessRefused(queryId, async () => {
        if (!options || this.#hasExpired(options.expiresAt)) {
          if (intent?.isFixed) await this.#unsubscribe(queryId, ({ isFixed }) => isFixed);
          return;
        }
        const desired = desiredOf(queryId, options, true);
        if (!isOffered(queryId) || (intent?.status === "active" && desiresTheSame(intent, desired))) return;
        await this.#unsubscribe(queryId, ({ status }) => status === "unavailable");
        await this.#subscribe(queryId, () => desired, { catalog: queries });
      });
    }
  }

  #warnOfUnknown(queries: readonly Query[]): void {
    for (const queryId of this.#unchecked.splice(0)) {
      if (queries.some(({ query_id }) => query_id === queryId)) continue;
      this.#context.log.warn({ queryId }, "The queries option names a query that the router lacks. Is it misspelt?");
    }
  }

  async #endExpired(): Promise<void> {
    const isOver = (intent: Intent): boolean =>
      intent.status !== "unavailable" && !isPending(intent) && this.#hasExpired(intent.expiresAt);
    for (const { queryId } of [...(await this.#store.recent()).values()].filter(isOver)) {
      await this.#unlessRefused(queryId, () => this.#unsubscribe(queryId, isOver));
    }
  }

  async #unlessRefused(queryId: string, command: () => Promise<unknown>): Promise<void> {
    try {
      await command();
    } catch (error) {
      if (!hasCode(error, "invalid_arguments", "unknown_query", "incarnation_conflict")) throw error;
      this.#context.log.error({ queryId, error: error.message }, "A subscription is unavailable.");
    }
  }

  #hasExpired(expiresAt: number | null | undefined): boolean {
    return typeof expiresAt === "number" && expiresAt <= this.#context.backend.clock.now();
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
    const giveUpAt = clock.now() + 3_000;
    for (const delayMs of catalogRetryDelaysMs) {
      try {
        return await this.#link.catalog();
      } catch (error) {
        if (!hasCode(error, "router_unreachable") || clock.now() >= giveUpAt) throw error;
        await sleep(clock, delayMs);
      }
    }
    return this.#link.catalog();
  }
}

function desiredOf(queryId: string, options: CheckedSubscribeOptions, isFixed: boolean): DesiredSubscription {
  const { operations, instructions, expiresAt = null, schema, onWake, ...handling } = options;
  return {
    queryId,
    operations,
    instructions,
    expiresAt,
    isFixed,
    handling: defined(handling),
    hasCode: !!(schema ?? onWake),
  };
}
