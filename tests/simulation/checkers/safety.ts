import { Violation } from "./violation.ts";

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

  /** Returns the incarnation. */
  woke(n, instructions) {
    const incarnation = this.#byInstructions.get(instructions);
    if (this.#addressed.has(`${n} ${incarnation}`)) return incarnation;
    throw new Violation("incarnation", `change ${n} woke "${instructions}", which it was never sent to`);
  }
}

/** A change has one `idempotencyKey` through retries, splits and restarts, and shares it with no other. */
export class OwnIdempotencyKey {
  #keys = new Map();
  #owners = new Map();

  /** `change` names a change as one incarnation gets it. */
  woke(change, idempotencyKey) {
    const [key, owner] = [this.#keys.get(change) ?? idempotencyKey, this.#owners.get(idempotencyKey) ?? change];
    if (!key || key !== idempotencyKey)
      throw new Violation("idempotency", `${change} had ${key}, then ${idempotencyKey}`);
    if (owner !== change) throw new Violation("idempotency", `${change} has the key of ${owner}`);
    this.#keys.set(change, key);
    this.#owners.set(key, change);
  }
}

export class WithinBudget {
  #starts = new Map();
  /** By agent: how many wakes may have been claimed, in writes that the store lost, and have yet to start. */
  #unrecorded = new Map();

  constructor({ wakesMax, wakesPeriodMs, concurrency }) {
    Object.assign(this, { wakesMax, wakesPeriodMs, concurrency });
  }

  /** The store has lost the agent's record of its wakes from this time on. */
  recordLost(agent, since) {
    this.#starts.set(
      agent,
      (this.#starts.get(agent) ?? []).filter((at) => at < since),
    );
    this.#unrecorded.set(agent, this.concurrency);
  }

  woke(agent, now) {
    const unrecorded = this.#unrecorded.get(agent);
    if (unrecorded > 0) return void this.#unrecorded.set(agent, unrecorded - 1);
    const starts = [...(this.#starts.get(agent) ?? []).filter((at) => at > now - this.wakesPeriodMs), now];
    this.#starts.set(agent, starts);
    if (starts.length > this.wakesMax) {
      throw new Violation("budget", `${agent} woke ${starts.length} times in ${this.wakesPeriodMs} ms`);
    }
  }
}

export class OneAtATime {
  /** By agent and key: the call that has it. */
  #running = new Map();
  #unfencedUntil = new Map();

  /** The store has lost the agent's lease, so a second replica may take it while the first still counts on it. */
  leaseLost(agent, until) {
    this.#unfencedUntil.set(agent, until);
  }

  /** Returns a function to call when the wake ends, is aborted, or dies with its process. */
  began(agent, keys, now) {
    const call = keys.map((key) => `${agent} ${key}`);
    const twice = call.find((key) => this.#running.has(key));
    if (twice && now > (this.#unfencedUntil.get(agent) ?? 0))
      throw new Violation("key", `${twice} is in two wakes at once`);
    for (const key of call) this.#running.set(key, call);
    return () => {
      for (const key of call) if (this.#running.get(key) === call) this.#running.delete(key);
    };
  }
}
