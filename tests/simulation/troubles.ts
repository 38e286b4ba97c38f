import { inboxOf, laneOf, queryIds } from "./names.ts";

/** The first part of a run: changes and commands race with faults, and with the seed's own kinds of trouble. */
export async function makeTrouble(simulation) {
  const { clock, dice, scenario, faults, handler, cast, observer } = simulation;
  const planned = Array.from({ length: scenario.steps }, () => []);
  for (const name of scenario.troubles) {
    let step = 0;
    for (const act of troubles[name](simulation)) {
      step += 1 + dice.below(scenario.steps / 3);
      planned[Math.min(step, scenario.steps - 1)].push(act);
    }
  }
  faults.begin();
  for (const acts of planned) {
    await clock.advance(dice.below(dice.chance(0.5) ? 30 : 900));
    if (observer.violation) return;
    await actAtRandom(simulation);
    for (const act of acts) await act();
  }
  faults.heal();
  handler.isFlaky = false;
  handler.outages.clear();
  cast.missingQuery = undefined;
}

async function actAtRandom(simulation) {
  const { dice, cast, counts, scenario, source, commands } = simulation;
  const [agent, queryId, roll] = [dice.pick(scenario.agents), dice.pick(queryIds), dice.below(100)];
  const member = dice.pick([...cast.members].filter(({ isUp }) => isUp));
  if (roll < 80) await source.emitAtRandom(queryId);
  else if (roll < 89) commands.subscribe(agent, queryId);
  else if (roll < 94) commands.unsubscribe(agent, queryId);
  else if (roll < 97 && member && counts.add("crash")) cast.crash(member.backend);
  else if (member && counts.add("rollout")) cast.stop(member);
}

/** Each gives the acts of one kind of trouble, which are done in order at steps that the seed picks. */
const troubles = {
  "catalog flap": ({ dice, cast, clock, counts, scenario }) => [
    () => {
      counts.add("catalog flap");
      cast.missingQuery = dice.pick(queryIds);
      cast.rollOutCatalog();
    },
    // An agent learns that a query is missing when it starts.
    async () => {
      for (const member of cast.up(dice.pick(scenario.agents))) cast.stop(member);
      await clock.advance(4_000);
    },
    () => {
      cast.missingQuery = undefined;
      cast.rollOutCatalog();
    },
  ],

  rollback: ({ dice, clock, counts, observer }) =>
    Array.from({ length: 1 + dice.below(2) }, () => async () => {
      counts.add("rollback");
      await clock.advance(dice.below(300));
      await observer.storeLostSince(clock.monotonic() - dice.pick([50, 500, 2_000]));
    }),

  "emptied store": ({ counts, observer, commands, scenario }) => [
    () => counts.add("emptied store") && observer.storeLostSince(0),
    () => scenario.agents.forEach((agent) => queryIds.forEach((queryId) => commands.subscribe(agent, queryId))),
  ],

  outage({ dice, clock, handler, scenario }) {
    const lanes = queryIds.filter(() => dice.chance(0.7)).map((id) => laneOf(dice.pick(scenario.agents), id));
    const kind = dice.pick(["plain", "429", "503"]);
    return [
      () => lanes.forEach((lane) => handler.outages.set(lane, kind)),
      // Long enough to use up every attempt.
      () => clock.advance(dice.below(8_000)),
      () => handler.outages.clear(),
    ];
  },

  "clock step": ({ dice, clock, counts, scenario }) => [
    () => {
      counts.add("clock step");
      // A wait ends at a time of day, so the run would have to last for that hour.
      clock.stepTimeOfDay(-dice.pick([500, 20_000, scenario.features.has("waits") ? 5_000 : 3_600_000]));
    },
  ],

  "broken inbox"({ dice, faults, scenario }) {
    const breakOne = () =>
      faults.brokenInboxes.set(inboxOf(dice.pick(scenario.agents)), dice.pick(["refused", "hanging"]));
    const mend = () => faults.brokenInboxes.clear();
    return [breakOne, mend, breakOne, mend];
  },

  "dropping broker": ({ dice, faults }) => [() => (faults.dropRate = dice.pick([0.2, 1])), () => (faults.dropRate = 0)],

  "flaky handler": ({ handler }) => [() => (handler.isFlaky = true)],
  "bad row": (simulation) => [() => emitAmongOthers(simulation, "bad")],
  "fatal row": (simulation) => [() => emitAmongOthers(simulation, "fatal")],
  loop: ({ source }) => [() => source.emit("vans", [{ id: "loop of A", op: "u" }])],
};

function emitAmongOthers({ dice, source }, id) {
  const changes = [1, id, 2].map((each) => ({ id: each, op: "u" }));
  return source.emit(dice.pick(queryIds), changes);
}
