import { createHash } from "node:crypto";
import { DeadLettersHaveCauses } from "./checkers/causes.ts";
import { GapsAreExact } from "./checkers/gaps.ts";
import { NothingLost } from "./checkers/loss.ts";
import { HealthyLanesProgress } from "./checkers/progress.ts";
import { OneAtATime, OwnIdempotencyKey, OwnIncarnation, WithinBudget } from "./checkers/safety.ts";
import { FeatureObserver } from "./feature-observer.ts";
import { agentsByInbox, laneOf, numbersIn, queryIds, rowOf } from "./names.ts";
import { StoreHistory } from "./store-history.ts";
import { StoredSubscriptions } from "./stored-subscriptions.ts";

/** Past these, a merged change and a wake count earlier event IDs without listing them. */
const mergedIdsListed = { perChange: 1_000, perWake: 4_000 };
const queueKey =
  /:(?<inbox>[\w-]+):(?<queue>journal|dead)(:|$)|:(?<routerQueue>outbox|dead):\w+:(?<routerInbox>[\w-]+)/;

/** Tells the checkers what happens, and keeps the first violation, since the product would swallow a throw. */
export class Observer {
  violation = undefined;
  hasDeadLetters = false;
  loss = new NothingLost();
  gaps = new GapsAreExact();
  subscriptions = new StoredSubscriptions();
  /** By number: `{ n, id, op, queryId, event, isOpen, customer }`. */
  changes = new Map();
  /** By incarnation: from when on the store lost the writes that named it. */
  lostIncarnations = new Map();
  /** The time of day of the latest rollback. */
  storeLostAt = -Infinity;
  /** By agent, in a seed that has any of the optional features. */
  features = new Map();
  #incarnations = new OwnIncarnation();
  #idempotencyKeys = new OwnIdempotencyKey();
  #keys = new OneAtATime();
  #numbersByEventId = new Map();
  /** By side, agent and change: the write that first stored it. The sides are the router and the agent. */
  #firstStored = new Map();
  #trace = createHash("sha256");

  constructor({ clock, world, counts, scenario, faults }) {
    Object.assign(this, { clock, counts, scenario });
    const { pacing } = scenario.agent;
    this.budget = new WithinBudget(pacing);
    this.causes = new DeadLettersHaveCauses({ scenario, disturbed: faults.disturbed });
    this.progress = new HealthyLanesProgress({ loss: this.loss, pacing });
    this.history = new StoreHistory(world.state);
    for (const agent of scenario.features.size > 0 ? scenario.agents : []) {
      const liveIncarnationOf = (queryId) => this.subscriptions.liveIntent(agent, queryId)?.incarnation;
      const onCurrentRow = ({ change: { queryId, n }, incarnation }) =>
        counts.add("current row") && this.loss.loaded(laneOf(agent, queryId), { n, incarnation });
      const { changes } = this;
      this.features.set(agent, new FeatureObserver({ clock, scenario, changes, liveIncarnationOf, onCurrentRow }));
    }
  }

  /** Of every write, publish and wake, with its time. Two runs of one seed have the same. */
  digest() {
    return this.#trace.digest("hex");
  }

  /** Call for each put, delete and publish that has really reached the store or the broker. */
  landed({ kind, key, value }) {
    const at = this.clock.monotonic();
    this.#trace.update(`${at} ${kind} ${key} ${value?.length}\n`);
    if (kind === "publish") {
      const message = JSON.parse(value);
      const { subscriptionIncarnation, eventId, event } = message.data;
      const lane = laneOf(agentsByInbox.get(key), event.payload.source.queryId);
      this.gaps.published(lane, message, { isDropped: false });
      if (this.#isLostForNow(subscriptionIncarnation)) this.gaps.mayBeDiscarded(lane);
      const { n } = rowOf(event.payload);
      this.#numbersByEventId.set(eventId, n);
      this.#incarnations.published(n, subscriptionIncarnation);
      return;
    }
    const write = this.history.wrote({ at, key, value });
    if (this.subscriptions.note(key, value)) this.#subscriptionsChanged();
    else if (value) this.#noteChangesIn(key, value, write);
    if (key.endsWith(":journal")) this.features.get(agentsByInbox.get(key.split(":")[1]))?.journalWritten(value);
  }

  /** The broker has confirmed this publish and thrown it away, so its change is not owed. */
  dropped({ key, value }) {
    const message = JSON.parse(value);
    const { payload } = message.data.event;
    const lane = laneOf(agentsByInbox.get(key), payload.source.queryId);
    this.gaps.published(lane, message, { isDropped: true });
    this.loss.settled(lane, rowOf(payload).n);
  }

  gapReported(agent, gap) {
    this.counts.add("gap");
    this.#checking(() => this.gaps.reported(laneOf(agent, gap.queryId), gap));
  }

  checkGaps() {
    const lanesOf = (agent) =>
      queryIds.map((id) => [laneOf(agent, id), this.subscriptions.liveIntent(agent, id)?.incarnation]);
    this.gaps.check(this.scenario.agents.flatMap(lanesOf));
  }

  /** Has the store lose every write from this time on, and excuses what those writes held and nothing else. */
  async storeLostSince(since) {
    this.gaps.storeLost();
    this.storeLostAt = this.clock.now();
    for (const features of this.features.values()) features.hasStoreLost = true;
    const named = this.subscriptions.namedIncarnations();
    const { firstLost, restored } = await this.history.loseSince(since);
    for (const [key, value] of restored) {
      this.subscriptions.note(key, value);
      if (!key.endsWith(":journal")) continue;
      const agent = agentsByInbox.get(key.split(":")[1]);
      this.budget.recordLost(agent, since);
      this.#keys.leaseLost(agent, this.clock.monotonic() + this.scenario.agent.leaseMs);
    }
    for (const each of named)
      if (!this.subscriptions.namedIncarnations().has(each)) this.lostIncarnations.set(each, since);
    for (const [place, { write, lane, n }] of this.#firstStored) {
      if (write < firstLost) continue;
      this.#firstStored.delete(place);
      if (this.loss.settled(lane, n)) this.counts.add("change lost by the store");
    }
    this.#subscriptionsChanged();
  }

  ruleConfirmed({ query_id, subscriber: { agent_name }, operations, subscription_incarnation: incarnation }) {
    const lane = laneOf(agent_name, query_id);
    this.loss.ruleConfirmed(lane, { incarnation, operations });
    // A later change may have landed while the answer was on its way.
    this.loss.stored("rule", lane, this.subscriptions.rule(agent_name, query_id));
  }

  /** At rest the routers list a rule for each intent, so they must route by it, whether or not they confirmed it. */
  confirmListedRules() {
    for (const agent of this.scenario.agents)
      for (const id of queryIds) this.loss.ruleConfirmed(laneOf(agent, id), this.subscriptions.liveIntent(agent, id));
  }

  accepted(queryId, changes) {
    const { where, wakes = true } = this.scenario.handling[queryId];
    for (const change of changes) {
      this.changes.set(change.n, { ...change, queryId });
      if (!wakes || (where && change.op !== "d" && !change.isOpen)) continue;
      for (const agent of this.scenario.agents) this.loss.accepted(laneOf(agent, queryId), change);
    }
  }

  /** For a wake or a resume. Returns `{ end, group, usage, requests }`. Only the first `end` counts. */
  wakeBegan(agent, wake) {
    const { queryId, idempotencyKey, outcome } = wake;
    // The change that a resume carries is only there to be read.
    const changes = outcome ? [] : wake.changes;
    const [lane, numbers] = [laneOf(agent, queryId), outcome ? [wake.id] : this.#numbersOf(agent, wake)];
    this.counts.add(outcome ? `resume: ${outcome}` : "wake");
    this.#trace.update(`${this.clock.monotonic()} wake ${idempotencyKey}\n`);
    const release = this.#checking(() => this.#checkStart(agent, { ...wake, changes }));
    const features = this.features.get(agent);
    const groups = features ? this.#groupsOf(wake) : [];
    const endFeatures = this.#checking(() => features?.callBegan(wake, groups));
    let hasEnded = false;
    const end = (ending) => {
      if (hasEnded) return;
      hasEnded = true;
      release?.();
      endFeatures?.(ending, call);
      this.causes.callEnded(lane, { numbers, ending, size: outcome ? 1 : changes.length });
      if (ending !== "finished") return;
      for (const n of numbers) this.loss.settled(lane, n);
      this.progress.wakeFinished(this.scenario.handling[queryId].priority, this.clock.monotonic());
    };
    const call = { end, group: groups[0], usage: {}, requests: [] };
    return call;
  }

  #checking(check) {
    try {
      return check();
    } catch (error) {
      this.violation ??= error;
      return undefined;
    }
  }

  #checkStart(agent, { queryId, changes, instructions }) {
    const [lane, now] = [laneOf(agent, queryId), this.clock.monotonic()];
    for (const { eventId, mergedEventIds, idempotencyKey, isInitial, ...rows } of changes) {
      // The router sent it to nobody.
      if (isInitial && !mergedEventIds) continue;
      const n = mergedEventIds ? this.#numbersByEventId.get(eventId) : rowOf(rows).n;
      const incarnation = this.#incarnations.woke(n, instructions);
      if (mergedEventIds) this.counts.add("merged change");
      else this.#idempotencyKeys.woke(`${lane} ${incarnation} ${n}`, idempotencyKey);
    }
    const ids = [...new Set<string>(changes.map((change) => rowOf(change).id))];
    for (const id of ids) this.causes.woke(lane, id);
    this.budget.woke(agent, now);
    return this.#keys.began(
      agent,
      ids.map((id) => `${queryId} ${id}`),
      now,
    );
  }

  /** A resume's note names its asker's group. A merged delete shows only its first `before`, which names none. */
  #groupsOf({ outcome, note, changes }) {
    const groupOf = (change) =>
      rowOf(change).customer ?? this.changes.get(this.#numbersByEventId.get(change.eventId)).customer;
    return outcome ? [note] : [...new Set(changes.map(groupOf))];
  }

  /** The changes that a wake stands for, those merged into its own included. */
  #numbersOf(agent, wake) {
    const { queryId, changes } = wake;
    const listedMax = Math.min(mergedIdsListed.perChange, Math.floor(mergedIdsListed.perWake / changes.length));
    return changes.flatMap((change, index) => {
      const { eventId, mergedEventIds, isInitial } = change;
      // A current row's event ID is made up, and may be that of a change.
      if (isInitial)
        return this.features
          .get(agent)
          .journal.claimOf(wake)
          .members[index].map((each) => each.change.n);
      if (!mergedEventIds) return [rowOf(change).n];
      const listed = [...mergedEventIds, eventId].map((id) => this.#numbersByEventId.get(id));
      if (listed.length < listedMax) return listed;
      this.counts.add("merge past its listed IDs");
      const isEarlier = (each) => each.queryId === queryId && each.id === rowOf(change).id && each.n < listed.at(-1);
      return [...[...this.changes.values()].filter(isEarlier).map(({ n }) => n), ...listed];
    });
  }

  #isLostForNow(incarnation) {
    return this.lostIncarnations.has(incarnation) && !this.subscriptions.namedIncarnations().has(incarnation);
  }

  #subscriptionsChanged() {
    for (const agent of this.scenario.agents) {
      for (const intent of this.subscriptions.intentsOf(agent)) {
        this.#incarnations.intentStored(intent);
        if (intent.status === "unavailable") this.counts.add("unavailable subscription");
      }
      for (const queryId of queryIds) {
        this.loss.stored("rule", laneOf(agent, queryId), this.subscriptions.rule(agent, queryId));
        this.loss.stored("intent", laneOf(agent, queryId), this.subscriptions.liveIntent(agent, queryId));
      }
    }
  }

  #noteChangesIn(key, value, write) {
    const { inbox, queue, routerInbox, routerQueue } = queueKey.exec(key)?.groups ?? {};
    if (!queue && !routerQueue) return;
    if (/:o\d+\.0$/.test(key) && JSON.parse(value).ids) this.counts.add("packed segments");
    this.hasDeadLetters ||= (queue ?? routerQueue) === "dead";
    // A packed event that is a dead letter has no one recipient.
    const owner = agentsByInbox.get(inbox ?? routerInbox);
    for (const n of numbersIn(value)) {
      for (const agent of owner ? [owner] : this.scenario.agents) {
        const place = `${queue ? "agent" : "router"} ${agent} ${n}`;
        if (this.#firstStored.has(place)) continue;
        const { queryId, id } = this.changes.get(n);
        this.#firstStored.set(place, { write, lane: laneOf(agent, queryId), n });
        if (queue === "journal") this.causes.admitted(laneOf(agent, queryId), id);
      }
    }
  }
}
