import { limits } from "../limits.ts";
import type { Policy } from "../subscriptions/policy.ts";
import { isSameEvent, type PendingChange } from "./pending-change.ts";

interface Tally {
  readonly sinceMs: number;
  wakes: number;
  countedMs: number;
  /** The key's newest change when its last counted wake began. */
  newest: PendingChange;
  isReported: boolean;
}

export interface CapTerms {
  readonly cap: Policy["keyCap"];
  /** On the monotonic clock. */
  readonly nowMs: number;
  /** Whether the router sent the change too early for a wake that began at this time to have caused it. */
  predates(change: PendingChange, wakeMs: number): boolean;
}

/**
 * Counts each key's wakes, to stop a handler that wakes itself. A wake counts only if the key has had a change that the
 * wake before could have caused. So working through a backlog never trips the cap, and a cap spares what was waiting.
 */
export class KeyCaps {
  readonly #tallies = new Map<string, Tally>();

  /** When the change may run, if the cap holds it back. */
  heldUntilMs(key: string, change: PendingChange, terms: CapTerms): number | undefined {
    const tally = this.#current(key, terms);
    const isOver = tally && tally.wakes >= terms.cap.wakesMax && mayFollow(change, tally, terms);
    return isOver ? tally.sinceMs + terms.cap.periodMs : undefined;
  }

  /** True only the first time that it is asked in a key's period. */
  isNewlyHeld(key: string): boolean {
    const tally = this.#tallies.get(key);
    if (!tally || tally.isReported) return false;
    tally.isReported = true;
    return true;
  }

  /** `woken` is the key's last change in the wake, and `newest` its last in the journal. */
  noteWake(key: string, { woken, newest }: { woken: PendingChange; newest: PendingChange }, terms: CapTerms): void {
    const { cap, nowMs } = terms;
    const known = this.#current(key, terms);
    const tally = known ?? { sinceMs: nowMs, wakes: 1, countedMs: nowMs, newest, isReported: false };
    if (known && known.wakes < cap.wakesMax) {
      // A loop that writes twice for each change builds a backlog, and so is counted by the clock instead.
      const isSpaced = nowMs - known.countedMs >= limits.keyCapSpacingMs;
      if (mayFollow(isSpaced ? newest : woken, known, terms)) {
        Object.assign(known, { wakes: known.wakes + 1, countedMs: nowMs, newest });
      }
    }
    this.#tallies.delete(key);
    this.#tallies.set(key, tally);
    if (this.#tallies.size > limits.cappedKeysMax) this.#tallies.delete(this.#tallies.keys().next().value as string);
  }

  /** For when the journal's IDs start again. */
  clear(): void {
    this.#tallies.clear();
  }

  #current(key: string, { cap, nowMs }: CapTerms): Tally | undefined {
    const tally = this.#tallies.get(key);
    return tally && nowMs < tally.sinceMs + cap.periodMs ? tally : undefined;
  }
}

function mayFollow(change: PendingChange, { newest, countedMs }: Tally, terms: CapTerms): boolean {
  return change.id > newest.id && !isSameEvent(change, newest) && !terms.predates(change, countedMs);
}
