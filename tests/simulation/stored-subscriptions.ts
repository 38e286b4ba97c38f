import { agentsByInbox } from "./names.ts";

const contentOf = (text) => text && JSON.parse(text).content;

/** An intent whose query is missing still holds: the agent did not choose to end it. */
function isLive({ status, lastOutcome }) {
  if (status !== "unavailable") return status !== "pending_unsubscribe";
  return lastOutcome.operation === "subscribe" && lastOutcome.category === "unknown_query";
}

/** The rules and intents, as the store has them. */
export class StoredSubscriptions {
  #buckets = new Map();
  #intents = new Map();

  /** Returns whether the key holds rules or intents. `value` is missing if the key now is. */
  note(key, value) {
    if (/:rules:\w+:\d+$/.test(key)) this.#buckets.set(key, contentOf(value)?.subscribers ?? []);
    else if (key.endsWith(":intents"))
      this.#intents.set(agentsByInbox.get(key.split(":")[1]), contentOf(value) ?? { intents: [], ended: [] });
    else return false;
    return true;
  }

  intentsOf(agent) {
    return this.#intents.get(agent)?.intents ?? [];
  }

  /** Those of the intents, and those that are noted as ended. */
  namedIncarnations() {
    const all = [...this.#intents.values()].flatMap(({ intents, ended }) => [...intents, ...ended]);
    return new Set(all.map(({ incarnation }) => incarnation));
  }

  liveIntent(agent, queryId) {
    return this.intentsOf(agent).find((intent) => intent.queryId === queryId && isLive(intent));
  }

  rule(agent, queryId) {
    const entry = [...this.#buckets.values()].flat().find(({ id }) => id[2] === agent);
    const [, operations, incarnation] = entry?.rules.find(([id]) => id === queryId) ?? [];
    return incarnation && { incarnation, operations: operations.split("") };
  }
}
