import type { Query } from "@drasi-agent-router/contracts";
import { randomToken, sleep, StorageError } from "@drasi-agent-router/runtime";
import type { AgentContext } from "../context.ts";
import { SubscriptionError } from "../subscription-error.ts";
import { type Answer, beginSubscribe, beginUnsubscribe, type Intent, type Wish } from "./intent.ts";
import { type IntentStore, intentOf, putIntent, type StoredIntents } from "./intent-store.ts";
import { Reconciler } from "./reconciler.ts";
import { RouterLink } from "./router-link.ts";

/** A sidecar takes a moment to route calls after its app starts listening. */
const catalogRetryDelaysMs = [100, 200, 400, 800, 1_500];

/** The commands that change what an agent is subscribed to. Each stores its intent before it calls the router. */
export class Subscriptions {
  readonly #context: AgentContext;
  readonly #store: IntentStore;
  readonly #link: RouterLink;
  readonly #reconciler: Reconciler;

  constructor(context: AgentContext, store: IntentStore) {
    this.#context = context;
    this.#store = store;
    this.#link = new RouterLink(context);
    this.#reconciler = new Reconciler(context, store, this.#link);
  }

  /** Rejects on a wrong catalog. With the router out of reach it resolves, and leaves recovery to `run`. */
  async recover(): Promise<void> {
    try {
      await this.#reconciler.recover(await this.#catalog());
    } catch (error) {
      if (!isUnreachable(error)) throw error;
      this.#context.log.warn({ error: error.message }, "Started without the router. Will keep trying to reach it.");
    }
  }

  run(stopping: AbortSignal): Promise<void> {
    return this.#reconciler.run(stopping);
  }

  async queries(): Promise<Query[]> {
    return (await this.#catalog()).queries;
  }

  subscribe(wish: Wish): Promise<Intent> {
    const { queryId } = wish;
    return this.#reconciler.inTurn(queryId, async () => {
      const queries = await this.queries();
      const query = queries.find(({ query_id }) => query_id === queryId);
      if (!query) throw unknownQuery(queries);
      const incarnation = randomToken(this.#context.backend.random);
      const intent = await this.#begin(queryId, (draft) =>
        putIntent(draft, beginSubscribe(intentOf(draft, queryId), wish, query, incarnation)),
      );
      expectConfirmed(queryId, await this.#reconciler.assert(intent));
      return { ...intent, status: "active" };
    });
  }

  /** Resolves with whether there was a subscription. */
  unsubscribe(queryId: string): Promise<boolean> {
    return this.#reconciler.inTurn(queryId, async () => {
      const intent = await this.#begin(queryId, (draft) => {
        const current = intentOf(draft, queryId);
        return current && putIntent(draft, beginUnsubscribe(current));
      });
      if (intent) expectConfirmed(queryId, await this.#reconciler.assert(intent));
      return intent !== undefined;
    });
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
        if (!isUnreachable(error) || clock.now() >= giveUpAt) throw error;
        await sleep(clock, delayMs);
      }
    }
    return this.#link.catalog();
  }
}

/** It does not repeat the ID that was asked for, which a model may have taken from a row. */
function unknownQuery(queries: readonly Query[]): SubscriptionError {
  const ids = queries.slice(0, 20).map(({ query_id }) => JSON.stringify(query_id));
  const offered = ids.length === 0 ? "none" : ids.join(", ") + (queries.length > ids.length ? " and more" : "");
  return new SubscriptionError("unknown_query", `The router has no such query. It has ${offered}.`);
}

function isUnreachable(error: unknown): error is SubscriptionError {
  return error instanceof SubscriptionError && error.code === "router_unreachable";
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
