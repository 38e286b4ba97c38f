/** Every write that the store holds, so that it can go back as it does in a fail-over to a replica that lags. */
export class StoreHistory {
  /** Each is `{ at, key, before }`, oldest first. `before` is missing if the key was. */
  #writes = [];
  #values = new Map();
  #count = 0;

  constructor(store) {
    this.store = store;
  }

  /** Returns the write's number. `value` is missing for a delete. */
  wrote({ at, key, value }) {
    this.#writes.push({ number: ++this.#count, at, key, before: this.#values.get(key) });
    this.#values.set(key, value);
    return this.#count;
  }

  /** Undoes the writes from this time on. Resolves with the number of the first, and the keys with their values now. */
  async loseSince(since) {
    const index = this.#writes.findIndex(({ at }) => at >= since);
    const lost = index === -1 ? [] : this.#writes.splice(index);
    const restored = new Map(lost.toReversed().map(({ key, before }) => [key, before]));
    // The memory store does each call before it returns, so no process sees the store half restored.
    const calls = [...restored].flatMap(([key, value]) => {
      this.#values.set(key, value);
      return [this.store.delete(key), value === undefined || this.store.put(key, value, undefined)];
    });
    await Promise.all(calls);
    return { firstLost: lost[0]?.number ?? Number.POSITIVE_INFINITY, restored };
  }
}
