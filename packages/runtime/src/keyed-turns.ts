/** Runs work one piece at a time for each key, in the order of the calls. It keeps nothing of a key that is idle. */
export class KeyedTurns {
  readonly #latest = new Map<string, Promise<void>>();

  /** A failure of earlier work does not stop this. */
  run<Result>(key: string, work: () => Promise<Result>): Promise<Result> {
    const result = (this.#latest.get(key) ?? Promise.resolve()).then(work);
    const done = (): void => {
      if (this.#latest.get(key) === turn) this.#latest.delete(key);
    };
    const turn = result.then(done, done);
    this.#latest.set(key, turn);
    return result;
  }

  /** Waits for all the work given so far. Never rejects. */
  async settled(): Promise<void> {
    await Promise.all(this.#latest.values());
  }
}
