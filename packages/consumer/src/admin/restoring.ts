import { StorageError } from "@drasi-agent-router/runtime";
import { type Intent, wasLeaving } from "../subscriptions/intent.ts";
import type { Subscriptions } from "../subscriptions/subscriptions.ts";
import type { IntentStore } from "../subscriptions/intent-store.ts";
import { SubscriptionError } from "../subscription-error.ts";

interface Parts {
  readonly intents: IntentStore;
  readonly subscriptions: Subscriptions;
}

export interface Restored {
  readonly queryId: string;
  /** `failed` may work if it is tried again. `refused` will not, until its cause is mended. */
  readonly result: "created" | "updated" | "unchanged" | "active" | "refused" | "failed";
  readonly detail?: string;
}

/** Asks the router again for each subscription that the agent has not itself ended. */
export async function resubscribe({ intents, subscriptions }: Parts): Promise<Restored[]> {
  const results: Restored[] = [];
  for (const { queryId } of [...(await intents.fresh()).values()].filter((intent) => !wasLeaving(intent))) {
    results.push(await reported(queryId, () => subscriptions.renew(queryId).then(() => "active")));
  }
  return results;
}

/** Keeps each incarnation, so that a rule which the router has already is the imported intent's own. */
export async function importIntents(parts: Parts, wanted: readonly Intent[], isDryRun: boolean): Promise<Restored[]> {
  const results: Restored[] = [];
  for (const intent of wanted)
    results.push(await reported(intent.queryId, () => importIntent(parts, intent, isDryRun)));
  return results;
}

async function importIntent(
  { intents, subscriptions }: Parts,
  intent: Intent,
  isDryRun: boolean,
): Promise<Restored["result"]> {
  const { queryId, operations, instructions, incarnation, status } = intent;
  const current = (await intents.fresh()).get(queryId);
  const gist = (each: Intent): string =>
    JSON.stringify([each.incarnation, each.status, each.operations, each.instructions]);
  if (current && gist(current) === gist(intent)) return "unchanged";
  if (status === "unavailable" || status === "pending_unsubscribe") {
    throw new SubscriptionError("unavailable", `It is ${status} in the document, so there is nothing to subscribe to.`);
  }
  await subscriptions.subscribe(queryId, { operations, instructions }, { keepsHandling: true, incarnation, isDryRun });
  return current ? "updated" : "created";
}

async function reported(queryId: string, command: () => Promise<Restored["result"]>): Promise<Restored> {
  try {
    return { queryId, result: await command() };
  } catch (error) {
    if (!(error instanceof SubscriptionError || error instanceof StorageError)) throw error;
    const mayPass =
      error instanceof StorageError || ["uncertain", "pending", "router_unreachable"].includes(error.code);
    return { queryId, result: mayPass ? "failed" : "refused", detail: error.message };
  }
}
