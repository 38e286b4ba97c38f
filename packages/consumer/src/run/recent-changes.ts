import { limits } from "../limits.ts";

/** A change, as a wait is checked against it. */
export interface HeardChange {
  /** Its journal ID, and when it was admitted. A current row has neither. */
  readonly id?: number;
  readonly at?: number;
  /** A `JournalRecord`. */
  readonly text: string;
}

interface Kept extends Required<HeardChange> {
  readonly keys: readonly string[];
}

/** The latest changes that have keys, finished or not, so that a new wait can be checked against them. */
export class RecentChanges {
  readonly #byKey = new Map<string, Kept[]>();
  /** By their number in the order of arrival. */
  readonly #all = new Map<number, Kept>();
  #oldest = 0;
  #bytes = 0;

  add(change: Kept): void {
    this.#all.set(this.#oldest + this.#all.size, change);
    this.#bytes += change.text.length;
    for (const key of change.keys) {
      const kept = this.#byKey.get(key);
      if (kept) kept.push(change);
      else this.#byKey.set(key, [change]);
    }
    const { itemsMax, bytesMax } = limits.recentChanges;
    while (this.#all.size > itemsMax || this.#bytes > bytesMax) this.#dropOldest();
  }

  /** Oldest first. */
  after(id: number, key: string): HeardChange[] {
    const kept = this.#byKey.get(key) ?? [];
    return kept.slice(kept.findLastIndex((change) => change.id <= id) + 1);
  }

  #dropOldest(): void {
    const { text, keys } = this.#all.get(this.#oldest) as Kept;
    this.#all.delete(this.#oldest++);
    this.#bytes -= text.length;
    for (const key of keys) {
      const kept = this.#byKey.get(key) as Kept[];
      kept.shift();
      if (kept.length === 0) this.#byKey.delete(key);
    }
  }
}
