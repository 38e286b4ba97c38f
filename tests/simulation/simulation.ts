import { manualClock, memoryWorld } from "@drasi-agent-router/runtime/testing";
import { expectProgress, workOffBacklog } from "./backlog.ts";
import { Cast } from "./cast.ts";
import { Commands } from "./commands.ts";
import { diceOf, fastRandom } from "./dice.ts";
import { Faults } from "./faults.ts";
import { withFeatures } from "./features.ts";
import { Handler } from "./handler.ts";
import { queryIds } from "./names.ts";
import { Observer } from "./observer.ts";
import { awaitGaps, comeToRest } from "./rest.ts";
import { scenarioOf } from "./scenario.ts";
import { Source } from "./source.ts";
import { makeTrouble } from "./troubles.ts";

/** After these, a process that has not noticed looks just like one at rest, until a new change comes. */
const silentTroubles = ["rollback", "emptied store", "catalog flap", "clock step"];

const wholeScenarioOf = (seed, dice) => withFeatures(scenarioOf(seed, dice), diceOf(-seed));

export function seedHas(seed, troubleOrFeature) {
  const { troubles, features } = wholeScenarioOf(seed, diceOf(seed));
  return troubles.has(troubleOrFeature) || features.has(troubleOrFeature);
}

/** Runs one seed. Resolves with its first violation if it had one, what it met on the way, and a digest of its history. */
export async function simulate(seed, { log } = {}) {
  const simulation = new Simulation(seed, log);
  Object.assign(globalThis, { countBound: (name) => simulation.counts.add(`bound: ${name}`) });
  const violation = await simulation.run().then(
    () => simulation.observer.violation,
    (error) => simulation.observer.violation ?? error,
  );
  for (const { backend } of simulation.cast.members) backend.crash();
  const counts = {
    ...simulation.counts.all,
    "change owed": simulation.observer.loss.owedCount,
    second: Math.round(simulation.clock.monotonic() / 1_000),
  };
  return { violation, counts, digest: simulation.observer.digest() };
}

class Simulation {
  clock = manualClock();
  counts = { all: {}, add: (name) => this.#count(name) };

  constructor(seed, log) {
    const { clock } = this;
    this.dice = diceOf(seed);
    this.scenario = wholeScenarioOf(seed, this.dice);
    this.log = log && ((name) => log(name, clock));
    const { troubles, features } = this.scenario;
    this.log?.("simulation").info(
      { ...this.scenario, troubles: [...troubles], features: [...features] },
      "The scenario.",
    );
    this.world = memoryWorld({ clock, random: fastRandom(~seed) });
    this.cast = new Cast(this);
    this.handler = new Handler(this);
    this.commands = new Commands(this);
    this.faults = new Faults({
      clock,
      dice: this.dice,
      counts: this.counts,
      crash: (backend) => this.cast.crash(backend),
    });
    this.observer = new Observer(this);
    this.source = new Source(this);
    this.world.intercept((call, proceed) => {
      this.counts.all[call.kind] = (this.counts.all[call.kind] ?? 0) + 1;
      return this.faults.intercept(call, call.kind === "get" ? proceed : () => this.#write(call, proceed));
    });
  }

  async run() {
    const { clock, cast, commands, scenario, observer } = this;
    for (const [name, count] of Object.entries(scenario.replicas))
      for (let each = 0; each < count; each++) cast.start(name);
    await clock.until(() => cast.isAllUp);
    for (const agent of scenario.agents) for (const queryId of queryIds) void commands.subscribe(agent, queryId);
    await makeTrouble(this);
    await comeToRest(this);
    this.handler.isAsking = false;
    for (const features of observer.features.values()) features.check();
    if (silentTroubles.some((name) => scenario.troubles.has(name)) && !observer.violation) {
      observer.confirmListedRules();
      await expectProgress(this, queryIds);
    }
    if (scenario.backlog && !observer.violation) {
      await workOffBacklog(this);
      await comeToRest(this);
    }
    await awaitGaps(this);
  }

  #count(name) {
    this.log?.("simulation").info({}, name);
    return (this.counts.all[name] = (this.counts.all[name] ?? 0) + 1);
  }

  #write(call, proceed) {
    const { dropRate } = this.faults;
    if (call.kind === "publish" && dropRate > 0 && this.dice.chance(dropRate)) {
      this.counts.add("dropped message");
      return Promise.resolve(this.observer.dropped(call));
    }
    return proceed().then(
      () => this.observer.landed(call),
      (error) => Promise.reject((this.counts.add("ETag conflict"), error)),
    );
  }
}
