import { setImmediate } from "node:timers/promises";
import { type Clock, monotonicMs } from "./ports/clock.ts";

const sliceMs = 10;

/**
 * Lets the process do other work in the middle of a long piece of work. On a clock that stands still it never pauses,
 * so a test that steps its clock sees the work done at once.
 */
export class TimeSlice {
  readonly #clock: Clock;
  #endsAtMs: number;

  constructor(clock: Clock) {
    this.#clock = clock;
    this.#endsAtMs = monotonicMs(clock) + sliceMs;
  }

  async pauseIfOver(): Promise<void> {
    if (!this.#isOver()) return;
    await setImmediate();
    this.#endsAtMs = monotonicMs(this.#clock) + sliceMs;
  }

  async each<Item>(items: Iterable<Item>, use: (item: Item) => void): Promise<void> {
    for (const item of items) {
      use(item);
      if (this.#isOver()) await this.pauseIfOver();
    }
  }

  #isOver(): boolean {
    return monotonicMs(this.#clock) >= this.#endsAtMs;
  }
}
