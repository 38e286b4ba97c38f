import { Violation } from "./violation.ts";

/**
 * A change is owed to an agent if, when the broker took it, the router had confirmed a rule for it and the agent's
 * stored intent agreed. The debt lapses only if that rule or intent is later ended or narrowed, or if the store loses
 * the very write that held the change.
 */
export class NothingLost {
  owedCount = 0;
  /** By lane: the incarnation and operations that each side is known to want. */
  #sides = { rule: new Map(), intent: new Map() };
  #owed = new Map();

  ruleConfirmed(lane, wanted) {
    this.#sides.rule.set(lane, wanted);
  }

  /** `wanted` is missing if there is now none. */
  stored(side, lane, wanted) {
    const covers = (incarnation, op) => wanted?.incarnation === incarnation && wanted.operations.includes(op);
    const held = this.#sides[side].get(lane);
    const narrowed = held && { ...held, operations: held.operations.filter((op) => covers(held.incarnation, op)) };
    this.#sides[side].set(lane, side === "intent" ? wanted : narrowed);
    for (const [key, debt] of this.#owed) {
      if (debt.lane === lane && !covers(debt.incarnation, debt.op)) this.#owed.delete(key);
    }
  }

  accepted(lane, { n, op }) {
    const [rule, intent] = [this.#sides.rule.get(lane), this.#sides.intent.get(lane)];
    if (!rule?.operations.includes(op) || rule.incarnation !== intent?.incarnation || !intent.operations.includes(op))
      return;
    this.#owed.set(`${lane} ${n}`, { lane, n, op, incarnation: rule.incarnation });
    this.owedCount++;
  }

  /** A subscription's first rows are owed once they are in its journal. */
  loaded(lane, { n, incarnation }) {
    if (this.#sides.intent.get(lane)?.incarnation !== incarnation) return;
    this.#owed.set(`${lane} ${n}`, { lane, n, op: "i", incarnation, isInitial: true });
  }

  /** A wake finished with it, it is a dead letter with a cause, or the store lost it. Returns whether it was owed. */
  settled(lane, n) {
    return this.#owed.delete(`${lane} ${n}`);
  }

  isOwed(lane, n) {
    return this.#owed.has(`${lane} ${n}`);
  }

  /** Each is `{ lane, n, incarnation, isInitial }`. */
  get debts() {
    return [...this.#owed.values()];
  }

  check() {
    if (this.#owed.size === 0) return;
    const some = [...this.#owed.keys()].slice(0, 20).join(", ");
    throw new Violation("loss", `${this.#owed.size} never woke, and are no dead letters: ${some}`);
  }
}
