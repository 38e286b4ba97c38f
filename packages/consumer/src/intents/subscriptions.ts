import type { Query } from "@drasi-agent-router/contracts";
import { randomToken, sleep, StorageError } from "@drasi-agent-router/runtime";
import type { AgentContext } from "../context.ts";
import type { Policies } from "../policies/policy.ts";
import { type CheckedSubscribeOptions, defined, subscribeOptionsSchema } from "../policies/subscription-options.ts";
import { describeIssue, type Settings } from "../settings.ts";
import type { ShiftParts } from "../wakes/shift.ts";
import { SubscriptionError } from "../subscription-error.ts";
import {
  type Answer,
  beginSubscribe,
  beginUnsubscribe,
  type Intent,
  isPending,
  sameWish,
  type Wish,
} from "./intent.ts";
import { type IntentStore, intentOf, putIntent, type StoredIntents } from "./intent-store.ts";
import { Reconciler } from "./reconciler.ts";
import { RouterLink } from "./router-link.ts";

/** A sidecar takes a moment to route calls after its app starts listening. */
const catalogRetryDelaysMs = [100, 200, 400, 800, 1_500];

/** The commands that change what an agent is subscribed to. Each stores its intent before it calls the router. */
export class Subscriptions {
  readonly #context: AgentContext;
  readonly #store: IntentStore;
  readonly #policies: Policies;
  readonly #fixed: Settings["subscriptions"];
  readonly #link: RouterLink;
  readonly #reconciler: Reconciler;

  constructor({
    context,
    intents: store,
    policies,
    settings,
  }: Pick<ShiftParts, "context" | "intents" | "policies" | "settings">) {
    this.#policies = policies;
    this.#fixed = settings.subscriptions;
    this.#context = context;
    this.#store = store;
    this.#link = new RouterLink(context);
    this.#reconciler = new Reconciler(context, store, this.#link, {
      afterRecovery: ({ queries }) => this.#declareFixed(queries),
      regularly: () => this.#endExpired(),
    });
  }

  /** Rejects on a wrong catalog. With the router out of reach it resolves, and leaves recovery to `run`. */
  async recover(): Promise<void> {
    for (const [queryId, options] of this.#fixed) await this.#policies.check(queryId, options);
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

  /** With `keepsHandling`, only the operations and instructions of a subscription that exists are changed. */
  async subscribe(
    queryId: string,
    given: unknown,
    { keepsHandling = false }: { keepsHandling?: boolean } = {},
  ): Promise<Intent> {
    const { data: options, error } = subscribeOptionsSchema.safeParse(given);
    if (!options) throw new SubscriptionError("invalid_arguments", describeIssue(error));
    if (this.#hasExpired(options.expiresAt))
      throw new SubscriptionError("invalid_arguments", "expiresAt: is in the past.");
    // Handling that is kept has been checked, and may hold the only handler that the query has.
    if (!keepsHandling || !(await this.#store.fresh()).has(queryId)) await this.#policies.check(queryId, options);
    const wish = wishOf(queryId, options, false);
    return this.#subscribe(
      queryId,
      undefined,
      (current) => {
        this.#expectUnlocked(queryId, current);
        if (current && keepsHandling)
          return { ...current, operations: wish.operations, instructions: wish.instructions };
        return wish;
      },
      keepsHandling ? undefined : options,
    );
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
    catalog: readonly Query[] | undefined,
    wishFor: (current: Intent | undefined) => Wish,
    code?: CheckedSubscribeOptions,
  ): Promise<Intent> {
    return this.#reconciler.inTurn(queryId, async () => {
      // What is stored already needs its code whether or not the router can be reached.
      const stored = code && (await this.#store.fresh()).get(queryId);
      const giveCode = (): void =>
        code && this.#policies.setCode(queryId, { schema: code.schema, onWake: code.onWake });
      if (stored && sameWish(stored, wishFor(stored))) giveCode();
      const queries = catalog ?? (await this.queries());
      const query = queries.find(({ query_id }) => query_id === queryId);
      if (!query) throw unknownQuery(queries);
      const incarnation = randomToken(this.#context.backend.random);
      const intent = await this.#begin(queryId, (draft) => {
        const current = intentOf(draft, queryId);
        const next = beginSubscribe(current, wishFor(current), query, incarnation);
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
        const wish = wishOf(queryId, options, true);
        if (!isOffered(queryId) || (intent?.status === "active" && sameWish(intent, wish))) return;
        await this.#unsubscribe(queryId, ({ status }) => status === "unavailable");
        await this.#subscribe(queryId, queries, () => wish);
      });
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

/** By default it does not repeat the ID that was asked for, which a model may have taken from a row. */
function unknownQuery(queries: readonly Query[], what = "such query"): SubscriptionError {
  const ids = queries.slice(0, 20).map(({ query_id }) => JSON.stringify(query_id));
  const offered = ids.length === 0 ? "none" : ids.join(", ") + (queries.length > ids.length ? " and more" : "");
  return new SubscriptionError("unknown_query", `The router has no ${what}. It has ${offered}.`);
}

function wishOf(queryId: string, options: CheckedSubscribeOptions, isFixed: boolean): Wish {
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

function hasCode(error: unknown, ...codes: SubscriptionError["code"][]): error is SubscriptionError {
  return error instanceof SubscriptionError && codes.includes(error.code);
}

function expectConfirmed(queryId: string, answer: Answer): void {
  if (answer.outcome === "confirmed") return;
  if (answer.outcome === "uncertain") {
    const message = `The router did not confirm the change to "${queryId}" (${answer.category}). It will be retried.`;
    throw new SubscriptionError("uncertain", message);
  }
  const advice =
    answer.category === "incarnation_conflict"
      ? " This happens when an agent's store is replaced. Once the rule is removed, unsubscribe and subscribe again."
      : "";
  throw new SubscriptionError(
    answer.category,
    `The router refused the change to "${queryId}": ${answer.message}${advice}`,
  );
}
