import { outcomes } from "../journal/outcomes.ts";
import type { StoredWake } from "../journal/state.ts";
import { limits } from "../limits.ts";
import type { Completion } from "../schedule/lane.ts";

/**
 * Keeps the changes that are heard only for waits in the journal while an earlier wake is stored. That wake may yet ask
 * to wait for one of them, perhaps in another process after a crash.
 */
export class HeldChanges {
  readonly #held: Completion[] = [];

  /** Gives those that need not be held. */
  hold(completions: readonly Completion[]): Completion[] {
    for (const each of completions) if (each.outcome === outcomes.waitsOnly) this.#held.push(each);
    return completions.filter(({ outcome }) => outcome !== outcomes.waitsOnly);
  }

  release(wakes: readonly StoredWake[]): Completion[] {
    if (this.#held.length === 0) return [];
    const oldestId = Math.min(...wakes.map(({ members }) => members[0]?.[0] ?? Number.POSITIVE_INFINITY));
    const keptFrom = this.#held.findIndex(({ changes }) => changes[0].id > oldestId);
    return this.#held.splice(
      0,
      Math.max(keptFrom < 0 ? Infinity : keptFrom, this.#held.length - limits.heldChangesMax),
    );
  }
}
