import type { StoredRule } from "./rule-format.ts";

/** A rule, or the time at which a subscriber was retired. */
type Removed = StoredRule | number;

const removalsMax = 10_000;

/** The latest rules and retirements that a router has seen removed or replaced. */
export class RecentRemovals {
  /** Oldest first. */
  readonly #names = new Set<string>();

  add(subscriberKey: string, removed: Removed): void {
    const name = JSON.stringify([subscriberKey, removed]);
    this.#names.delete(name);
    this.#names.add(name);
    if (this.#names.size > removalsMax) this.#names.delete(this.#names.values().next().value as string);
  }

  has(subscriberKey: string, removed: Removed): boolean {
    return this.#names.has(JSON.stringify([subscriberKey, removed]));
  }
}
