import { limits } from "../limits.ts";
import type { Policy } from "../subscriptions/policy.ts";

interface Tally {
  readonly since: number;
  /** The newest change of the key that was in the journal at its last wake. */
  newestId: number;
  wakes: number;
}

/**
 * Counts each key's wakes. One counts only if a change of the key has arrived since the one before, as it must in
 * a loop, so working through a backlog never trips the cap.
 */
export class KeyCaps {
  readonly #tallies = new Map<string, Tally>();

  isOver(key: string, newestId: number, cap: Policy["keyCap"], now: number): boolean {
    const tally = this.#tallies.get(key);
    return (
      tally !== undefined &&
      now < tally.since + cap.periodMs &&
      tally.wakes >= cap.wakesMax &&
      newestId > tally.newestId
    );
  }

  note(key: string, newestId: number, cap: Policy["keyCap"], now: number): void {
    const known = this.#tallies.get(key);
    const tally = known && now < known.since + cap.periodMs ? known : { since: now, newestId: -1, wakes: 0 };
    if (newestId > tally.newestId) tally.wakes++;
    tally.newestId = Math.max(tally.newestId, newestId);
    this.#tallies.delete(key);
    this.#tallies.set(key, tally);
    if (this.#tallies.size > limits.cappedKeysMax) this.#tallies.delete(this.#tallies.keys().next().value as string);
  }
}
