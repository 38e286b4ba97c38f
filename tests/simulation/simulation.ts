import { resultsTopic, wrapPackedEvent } from "@drasi-agent-router/reaction";
import { SharedDocument } from "@drasi-agent-router/runtime";
import { manualClock, memoryWorld, seededRandom } from "@drasi-agent-router/runtime/testing";
import { manifestFormat, ruleKey } from "../../apps/router/src/rules/rule-format.ts";
import { agentNames, Cast, queryIds, routerId } from "./cast.ts";
import { Violation } from "./checkers.ts";
import { Faults } from "./faults.ts";
import { inboxes, Observer } from "./observer.ts";

const steps = 45;
const healingMsMax = 10 * 60_000;

function diceOf(random) {
  const below = (bound) => Math.floor(random() * bound);
  return { fraction: random, below, chance: (odds) => random() < odds, pick: (items) => items[below(items.length)] };
}

/** Runs one seed. Resolves with its first violation if it had one, what it met on the way, and a digest of its history. */
export async function simulate(seed, { log } = {}) {
  const simulation = new Simulation(seed, log);
  const violation = await simulation.run().then(
    () => simulation.observer.violation,
    (error) => simulation.observer.violation ?? error,
  );
  for (const { backend } of simulation.cast.members) backend.crash();
  const counts = { ...simulation.counts.all, "change owed": simulation.observer.loss.owedCount };
  return { violation, counts, digest: simulation.observer.digest() };
}

class Simulation {
  isHealed = false;
  clock = manualClock();
  counts = { all: {}, add: (name) => (this.counts.all[name] = (this.counts.all[name] ?? 0) + 1) };
  #sequences = new Map();
  #serial = 0;

  constructor(seed, log) {
    const dice = (this.dice = diceOf(seededRandom(seed)));
    this.log = log && ((name) => log(name, this.clock));
    this.world = memoryWorld({ clock: this.clock, random: seededRandom(~seed) });
    this.replicas = { router: 1 + dice.below(2), A: 2, B: 1 + dice.below(2) };
    const pacing = {
      concurrency: 1 + dice.below(3),
      batchSize: 1 + dice.below(5),
      wakesMax: 3 + dice.below(12),
      wakesPeriodMs: 8_000,
    };
    this.options = {
      router: { replicas: this.replicas.router > 1, outbox: dice.chance(0.2) ? { itemsMax: 5 } : {} },
      agent: {
        pacing,
        leaseMs: 4_000,
        timeoutMs: 5_000,
        retry: { attemptsMax: 3, initialMs: 200, maxMs: 1_000 },
        journal: dice.chance(0.2) ? { itemsMax: 10 } : {},
      },
    };
    this.cast = new Cast(this);
    const { clock, counts, world } = this;
    this.faults = new Faults({ clock, dice, counts, crash: (backend) => this.cast.crash(backend) });
    this.observer = new Observer({ clock, world, counts, pacing });
    this.world.intercept((call, proceed) => this.faults.intercept(call, proceed));
    this.world.intercept(async (call, proceed) => {
      const result = await proceed().catch((error) => Promise.reject((this.counts.add("ETag conflict"), error)));
      this.observer.landed(call);
      return result;
    });
  }

  async run() {
    const { clock, cast, dice, observer } = this;
    await this.#layOutFewBuckets();
    for (const [name, count] of Object.entries(this.replicas))
      for (let each = 0; each < count; each++) cast.start(name);
    await clock.until(() => this.#isAllUp());
    for (const agent of agentNames) for (const queryId of queryIds) this.#subscribe(agent, queryId);
    this.faults.begin();
    for (let step = 0; step < steps && !observer.violation; step++) {
      await clock.advance(dice.below(dice.chance(0.5) ? 30 : 900));
      await this.#act();
    }
    this.faults.heal();
    this.isHealed = true;
    await this.#comeToRest();
  }

  /** A router reads every bucket at each start, and the usual 1,024 would take most of a run's time. */
  async #layOutFewBuckets() {
    const storage = this.world.backend();
    const place = { storage, key: ruleKey(routerId, "manifest"), format: manifestFormat };
    await new SharedDocument({ ...place, initial: () => ({ layout: null }) }).update((manifest) => {
      manifest.layout = { router_id: routerId, bucket_count: 2 };
    });
  }

  async #act() {
    const { dice, cast, counts, faults } = this;
    const [agent, queryId, roll] = [dice.pick(agentNames), dice.pick(queryIds), dice.below(100)];
    const member = dice.pick([...cast.members].filter(({ isUp }) => isUp));
    if (roll < 72) await this.#emit(queryId);
    else if (roll < 80) this.#subscribe(agent, queryId);
    else if (roll < 84) this.#unsubscribe(agent, queryId);
    else if (roll < 89) faults.brokenInboxes.set(dice.pick(inboxes), dice.pick(["refused", "hanging"]));
    else if (roll < 94) faults.brokenInboxes.clear();
    else if (roll < 97 && member && counts.add("crash")) cast.crash(member.backend);
    else if (member && counts.add("rollout")) cast.stop(member);
  }

  #subscribe(agent, queryId) {
    const { dice } = this;
    const operations = dice.chance(0.7) ? ["i", "u", "d"] : dice.pick([["i"], ["i", "u"], ["u", "d"]]);
    const options = { operations, instructions: `command ${this.#serial++}`, key: ["id"] };
    this.counts.add("subscribe or update");
    dice
      .pick(this.cast.up(agent))
      ?.service.subscribe(queryId, options)
      .catch(() => {});
  }

  #unsubscribe(agent, queryId) {
    const again = () => this.dice.chance(0.7) && this.#subscribe(agent, queryId);
    this.counts.add("unsubscribe");
    this.dice.pick(this.cast.up(agent))?.service.unsubscribe(queryId).then(again, again);
  }

  /** Every change has a number of its own. Long rows fill segments, and the longest are stored in parts. */
  async #emit(queryId) {
    const { dice, counts, world } = this;
    const last = this.#sequences.get(queryId) ?? 0;
    const sequence = last > 0 && dice.chance(0.1) && counts.add("reused sequence") ? dice.below(last) + 1 : last + 1;
    this.#sequences.set(queryId, sequence);
    const changes = Array.from({ length: 1 + dice.below(3) }, () => ({
      n: this.#serial++,
      op: dice.pick(["i", "u", "d"]),
    }));
    const note = () => "x".repeat(dice.chance(0.001) ? 270_000 : dice.chance(0.05) ? 9_000 : 0);
    const rows = (wanted) =>
      changes.filter(({ op }) => op === wanted).map(({ n }) => ({ n, id: dice.below(4), note: note() }));
    const json = JSON.stringify({
      kind: "change",
      queryId,
      sequence,
      sourceTimeMs: 1,
      addedResults: rows("i"),
      updatedResults: rows("u").map((after) => ({ before: { id: after.id }, after })),
      deletedResults: rows("d"),
    });
    const event = wrapPackedEvent({ id: `event-${this.#serial++}`, queryId, json });
    this.observer.accepted(queryId, changes);
    for (let copies = dice.chance(0.1) ? 2 : 1; copies > 0; copies--)
      await world.publisher.publish(resultsTopic(queryId), event);
  }

  async #comeToRest() {
    const { clock, cast, faults, observer } = this;
    const giveUpAt = clock.now() + healingMsMax;
    let unrest;
    while (clock.now() < giveUpAt && !observer.violation) {
      await clock.advance(2_000);
      const isCalm = faults.lateCalls === 0 && this.#isAllUp();
      // A question can queue behind a call that hung before the healing, and that only its timeout will end.
      unrest = isCalm ? await clock.until(observer.unrest(cast)) : new Violation("processes", "some never came up");
      if (unrest) continue;
      if (!observer.loss.isPaid) await clock.until(observer.readDeadLetters(cast));
      if (observer.loss.isPaid) return;
    }
    if (unrest) throw unrest;
    observer.loss.check();
  }

  #isAllUp() {
    return Object.entries(this.replicas).every(([name, count]) => this.cast.up(name).length === count);
  }
}
