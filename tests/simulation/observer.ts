import { createHash } from "node:crypto";
import { agentInboxTopic } from "@drasi-agent-router/contracts";
import { agentNames, queryIds, routerId, subscriberOf } from "./cast.ts";
import { NothingLost, OneAtATime, OwnIncarnation, Violation, WithinBudget } from "./checkers.ts";

const agentsByInbox = new Map(agentNames.map((name) => [agentInboxTopic(routerId, subscriberOf(name)), name]));
export const inboxes = [...agentsByInbox.keys()];
const rowOf = ({ before, after }) => after ?? before;
const isLive = ({ status }) => status !== "unavailable" && status !== "pending_unsubscribe";
const numbersIn = (text) => Array.from(text.matchAll(/"n":(\d+)/g), ([, n]) => Number(n));

/** Tells the checkers what happens, and keeps the first violation, since the product would swallow a throw. */
export class Observer {
  violation = undefined;
  loss = new NothingLost();
  #incarnations = new OwnIncarnation();
  #keys = new OneAtATime();
  #buckets = new Map();
  #intents = new Map();
  #trace = createHash("sha256");

  constructor({ clock, world, counts, pacing }) {
    Object.assign(this, { clock, world, counts });
    this.budget = new WithinBudget(pacing);
  }

  /** Of every write, publish and wake, with its time. Two runs of one seed have the same. */
  digest() {
    return this.#trace.digest("hex");
  }

  /** Call for what has really reached the store or the broker. */
  landed({ kind, key, value = "" }) {
    if (kind === "get") return;
    this.#trace.update(`${this.clock.now()} ${kind} ${key} ${value.length}\n`);
    if (kind === "publish") {
      const { subscriptionIncarnation, event } = JSON.parse(value).data;
      this.#incarnations.published(rowOf(event.payload).n, subscriptionIncarnation);
    } else if (/:rules:\w+:\d+$/.test(key)) {
      this.#buckets.set(key, JSON.parse(value).content.subscribers);
      for (const agent of agentNames)
        for (const id of queryIds) this.loss.stored("rule", `${agent} ${id}`, this.#rule(agent, id));
    } else if (key.endsWith(":intents")) {
      const [agent, { intents }] = [agentsByInbox.get(key.split(":")[1]), JSON.parse(value).content];
      this.#intents.set(agent, intents);
      for (const intent of intents) this.#incarnations.intentStored(intent);
      for (const id of queryIds) {
        this.loss.stored(
          "intent",
          `${agent} ${id}`,
          intents.find((intent) => intent.queryId === id && isLive(intent)),
        );
      }
    }
  }

  ruleConfirmed({ query_id, subscriber: { agent_name }, operations, subscription_incarnation: incarnation }) {
    const subscription = `${agent_name} ${query_id}`;
    this.loss.ruleConfirmed(subscription, { incarnation, operations });
    // A later change may have landed while the answer was on its way.
    this.loss.stored("rule", subscription, this.#rule(agent_name, query_id));
  }

  accepted(queryId, changes) {
    for (const agent of agentNames) for (const change of changes) this.loss.accepted(`${agent} ${queryId}`, change);
  }

  wakeBegan(agent, { queryId, changes, instructions, idempotencyKey }) {
    this.counts.add("wake");
    this.#trace.update(`${this.clock.now()} wake ${idempotencyKey}\n`);
    try {
      for (const change of changes) this.#incarnations.woke(rowOf(change).n, instructions);
      this.budget.woke(agent, this.clock.now());
      return this.#keys.began([...new Set(changes.map((change) => `${agent} ${queryId} ${rowOf(change).id}`))]);
    } catch (error) {
      this.violation ??= error;
      return () => {};
    }
  }

  wakeFinished(agent, { queryId, changes }) {
    for (const change of changes) this.loss.settled(`${agent} ${queryId}`, rowOf(change).n);
  }

  /** Asks as an operator would. A packed event that is a dead letter has no one recipient. */
  async readDeadLetters(cast) {
    const settle = (agents, { queryId, original }) => {
      this.counts.add("dead letter");
      for (const agent of agents) for (const n of numbersIn(original)) this.loss.settled(`${agent} ${queryId}`, n);
    };
    for (const agent of agentNames) {
      for await (const letter of cast.up(agent)[0].service.deadLetters()) settle([agent], letter);
    }
    const get = async (url) => JSON.parse((await cast.up("router")[0].backend.request({ method: "GET", url })).body);
    for (const { id } of (await get("/admin/dead-letters?limit=1000")).dead_letters) {
      const { agent, query_id, original } = await get(`/admin/dead-letters/show?id=${id}`);
      settle(agent ? [agent.split("/")[2]] : agentNames, { queryId: query_id, original });
    }
  }

  /** Resolves with what has yet to come to rest, if anything. */
  async unrest(cast) {
    for (const key of this.world.state.keys().filter((each) => /:outbox:\w+:[\w-]+$|:journal$/.test(each))) {
      const { items } = JSON.parse((await this.world.state.get(key)).value).content;
      if (items > 0) return new Violation("queues", `${key} still holds ${items}`);
    }
    const intents: string[] = agentNames.flatMap((agent) =>
      (this.#intents.get(agent) ?? []).flatMap(({ queryId, incarnation, operations, status }) =>
        status === "active" ? `${queryId} ${agent} ${incarnation} ${operations}` : `${queryId} ${agent} is ${status}`,
      ),
    );
    for (const { backend } of cast.up("router")) {
      const { rules } = JSON.parse((await backend.request({ method: "GET", url: "/admin/rules" })).body);
      const held = rules.map(
        (rule) => `${rule.query_id} ${rule.subscriber.agent_name} ${rule.subscription_incarnation} ${rule.operations}`,
      );
      if (held.join() !== intents.sort().join())
        return new Violation("rules", `[${held.join("; ")}] differ from [${intents.join("; ")}]`);
    }
    return undefined;
  }

  #rule(agent, queryId) {
    const entry = [...this.#buckets.values()].flat().find(({ id }) => id[2] === agent);
    const [, operations, incarnation] = entry?.rules.find(([id]) => id === queryId) ?? [];
    return incarnation && { incarnation, operations: operations.split("") };
  }
}
