/** Gives commands to a replica of an agent, as its own code would. Under faults any of them may fail. */
export class Commands {
  #count = 0;

  constructor({ dice, counts, cast, scenario }) {
    Object.assign(this, { dice, counts, cast, scenario });
  }

  subscribe(agent, queryId, operations = this.#someOperations()) {
    const options = { ...this.scenario.handling[queryId], operations, instructions: `command ${this.#count++}` };
    this.counts.add("subscribe or update");
    return this.#replicaOf(agent)
      ?.subscribe(queryId, options)
      .catch(() => {});
  }

  unsubscribe(agent, queryId) {
    const again = () => this.dice.chance(0.7) && this.subscribe(agent, queryId);
    this.counts.add("unsubscribe");
    this.#replicaOf(agent)?.unsubscribe(queryId).then(again, again);
  }

  #replicaOf(agent) {
    return this.dice.pick(this.cast.up(agent))?.service;
  }

  #someOperations() {
    return this.dice.chance(0.7) ? ["i", "u", "d"] : this.dice.pick([["i"], ["i", "u"], ["u", "d"]]);
  }
}
