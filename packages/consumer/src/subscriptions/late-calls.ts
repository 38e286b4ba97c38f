import { type Clock, monotonicMs } from "@drasi-agent-router/runtime";
import type { Ended, Intent, StoredIntents } from "./intent.ts";

/** A call that timed out, or another replica's, may reach the router this much later and undo a newer one. */
export const lateCallMs = 60_000;

/**
 * Tells when no late call can be left. The stored deadlines are times of day, which a clock that steps back would put
 * off. So one has also passed once this process has known of it for the whole wait.
 */
export class LateCalls {
  readonly #clock: Clock;
  /** By deadline, the monotonic time at which it was first seen. */
  #seenAt = new Map<number, number>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Notes the deadlines that are stored, and forgets all others. */
  watch({ intents, ended }: StoredIntents): void {
    const deadlines = [...intents.flatMap(({ recheckAt }) => recheckAt ?? []), ...ended.map(deadlineOf)];
    const now = monotonicMs(this.#clock);
    this.#seenAt = new Map(deadlines.map((deadline) => [deadline, this.#seenAt.get(deadline) ?? now]));
  }

  isRecheckDue({ recheckAt }: Intent): boolean {
    return recheckAt !== undefined && this.#hasPassed(recheckAt);
  }

  isSpent(ended: Ended): boolean {
    return this.#hasPassed(deadlineOf(ended));
  }

  #hasPassed(deadline: number): boolean {
    const seenAt = this.#seenAt.get(deadline) ?? Number.POSITIVE_INFINITY;
    return deadline <= this.#clock.now() || seenAt + lateCallMs <= monotonicMs(this.#clock);
  }
}

function deadlineOf({ at }: Ended): number {
  return at + lateCallMs;
}
