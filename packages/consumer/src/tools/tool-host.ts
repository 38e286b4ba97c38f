import type { AgentContext } from "../context.ts";
import type { IntentStore } from "../subscriptions/intent-store.ts";
import { RouterRows } from "../subscriptions/router-rows.ts";
import { subscriptionOf } from "../subscriptions/subscription.ts";
import type { Subscriptions } from "../subscriptions/subscriptions.ts";
import type { ToolHost } from "./model-commands.ts";

interface ToolHostSources {
  readonly context: AgentContext;
  readonly intents: IntentStore;
  readonly subscriptions: Subscriptions;
  readonly lifecycle: { whileRunning<Result>(work: () => Promise<Result>): Promise<Result> };
}

export function toolHostOf({ context, intents, subscriptions, lifecycle }: ToolHostSources): ToolHost {
  return {
    listQueries: () => lifecycle.whileRunning(() => subscriptions.queries()),
    columns: () => lifecycle.whileRunning(() => new RouterRows(context).columns()),
    listSubscriptions: async () => [...(await intents.fresh()).values()].map(subscriptionOf),
    subscribe: (queryId, { where, expiresInMs, ...options }) =>
      lifecycle.whileRunning(async () => {
        const expiresAt = expiresInMs === undefined ? undefined : context.backend.clock.now() + expiresInMs;
        const mode = { keepsHandling: true, narrowing: { where, expiresAt } };
        return subscriptionOf(await subscriptions.subscribe(queryId, options, mode));
      }),
    unsubscribe: (queryId) => lifecycle.whileRunning(() => subscriptions.unsubscribe(queryId)),
    expectUnlocked: (queryId) => lifecycle.whileRunning(() => subscriptions.expectUnlocked(queryId)),
  };
}
