// Each checker sees only what crosses the edge of a process, and knows nothing of how the product gets there.

export class Violation extends Error {
  constructor(checker, message) {
    super(`${checker}: ${message}`);
    this.checker = checker;
  }
}

/**
 * A change is owed to an agent if, when the broker took it, the router had confirmed a rule for it and the agent's
 * stored intent agreed. The debt lapses only if that rule or intent is later ended or narrowed.
 */
export class NothingLost {
  owedCount = 0;
  /** By subscription: the incarnation and operations that each side is known to want. */
  #sides = { rule: new Map(), intent: new Map() };
  #owed = new Map();

  ruleConfirmed(subscription, wanted) {
    this.#sides.rule.set(subscription, wanted);
  }

  /** `wanted` is missing if there is now none. */
  stored(side, subscription, wanted) {
    const covers = (incarnation, op) => wanted?.incarnation === incarnation && wanted.operations.includes(op);
    const held = this.#sides[side].get(subscription);
    const narrowed = held && { ...held, operations: held.operations.filter((op) => covers(held.incarnation, op)) };
    this.#sides[side].set(subscription, side === "intent" ? wanted : narrowed);
    for (const [key, debt] of this.#owed) {
      if (debt.subscription === subscription && !covers(debt.incarnation, debt.op)) this.#owed.delete(key);
    }
  }

  accepted(subscription, { n, op }) {
    const [rule, intent] = [this.#sides.rule.get(subscription), this.#sides.intent.get(subscription)];
    if (!rule?.operations.includes(op) || rule.incarnation !== intent?.incarnation || !intent.operations.includes(op))
      return;
    this.#owed.set(`${subscription} ${n}`, { subscription, n, op, incarnation: rule.incarnation });
    this.owedCount++;
  }

  /** A wake finished with it, or it is a dead letter. */
  settled(subscription, n) {
    this.#owed.delete(`${subscription} ${n}`);
  }

  get isPaid() {
    return this.#owed.size === 0;
  }

  check() {
    if (!this.isPaid)
      throw new Violation("loss", `never woke, and is no dead letter: ${[...this.#owed.keys()].join(", ")}`);
  }
}

/** Every subscribe command has instructions of its own, which tell the incarnation that a wake ran under. */
export class OwnIncarnation {
  #byInstructions = new Map();
  #addressed = new Set();

  intentStored({ instructions, incarnation }) {
    this.#byInstructions.set(instructions, incarnation);
  }

  published(n, incarnation) {
    this.#addressed.add(`${n} ${incarnation}`);
  }

  woke(n, instructions) {
    if (this.#addressed.has(`${n} ${this.#byInstructions.get(instructions)}`)) return;
    throw new Violation("incarnation", `change ${n} woke "${instructions}", which it was never sent to`);
  }
}

export class WithinBudget {
  #starts = new Map();

  constructor({ wakesMax, wakesPeriodMs }) {
    Object.assign(this, { wakesMax, wakesPeriodMs });
  }

  woke(agent, now) {
    const starts = [...(this.#starts.get(agent) ?? []).filter((at) => at > now - this.wakesPeriodMs), now];
    this.#starts.set(agent, starts);
    if (starts.length > this.wakesMax) {
      throw new Violation("budget", `${agent} woke ${starts.length} times in ${this.wakesPeriodMs} ms`);
    }
  }
}

export class OneAtATime {
  #running = new Set();

  /** Returns a function to call when the wake ends, is aborted, or dies with its process. */
  began(keys) {
    const twice = keys.find((key) => this.#running.has(key));
    if (twice) throw new Violation("key", `${twice} is in two wakes at once`);
    for (const key of keys) this.#running.add(key);
    let held = keys;
    return () => {
      for (const key of held) this.#running.delete(key);
      held = [];
    };
  }
}
