import { resultsTopic, wrapPackedEvent } from "@drasi-agent-router/reaction";

/** Plays Drasi's part. */
export class Source {
  #sequences = new Map();
  #serial = 0;

  constructor({ dice, counts, world, observer, scenario }) {
    Object.assign(this, { dice, counts, world, observer, scenario });
  }

  /** A few changes of a few keys. Long rows fill segments, and the longest are stored in parts. */
  async emitAtRandom(queryId) {
    const { dice, scenario } = this;
    const hasFeatures = scenario.features.size > 0;
    // The histories of the store and the journal cannot tell when an item that was written in parts was entered.
    const mayBeInParts = !scenario.troubles.has("rollback") && !hasFeatures;
    const { coalesce } = scenario.handling[queryId];
    const changes = Array.from({ length: 1 + dice.below(3) }, () => {
      const id = dice.below(4);
      // A merge of an insert and a delete wakes no one, which would hide a loss. So it can happen to only one key.
      const op = dice.pick(coalesce && id > 0 ? ["i", "u"] : ["i", "u", "d"]);
      const noteLength = mayBeInParts && dice.chance(0.001) ? 270_000 : dice.chance(0.03) ? 9_000 : 0;
      if (!hasFeatures) return { id, op, noteLength };
      return { id, op, noteLength, isOpen: dice.chance(0.8), customer: dice.chance(0.15) ? dice.below(2) : id % 2 };
    });
    // A merged change names its parts by event ID alone, and the features' checkers need the order of events.
    const reusesSequence = !coalesce && !hasFeatures && dice.chance(0.1);
    await this.emit(queryId, changes, { reusesSequence, copies: dice.chance(0.1) ? 2 : 1 });
  }

  /** Each change is `{ id, op, noteLength, isOpen, customer }`. Resolves with their numbers. */
  async emit(queryId, given, { reusesSequence = false, copies = 1 } = {}) {
    const { dice, counts, world, scenario } = this;
    const last = this.#sequences.get(queryId) ?? 0;
    const sequence = reusesSequence && last > 0 && counts.add("reused sequence") ? dice.below(last) + 1 : last + 1;
    this.#sequences.set(queryId, sequence);
    const usual = scenario.features.size > 0 && { isOpen: true, customer: 0 };
    const changes = given.map((change) => ({ ...usual, ...change, n: this.#serial++, event: sequence }));
    const rows = (wanted) =>
      changes
        .filter(({ op }) => op === wanted)
        .map(({ n, id, isOpen, customer, noteLength = 0 }) => ({
          n,
          id,
          isOpen,
          customer,
          note: "x".repeat(noteLength),
        }));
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
    for (let copy = 0; copy < copies; copy++) await world.publisher.publish(resultsTopic(queryId), event);
    return changes.map(({ n }) => n);
  }
}
