import type { Clock } from "./ports/clock.ts";

/** Lets one loop sleep until there may be work. A ring while the loop is busy ends its next wait at once. */
export class Alarm {
  readonly #clock: Clock;
  #rung = false;
  #wake: (() => void) | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  readonly ring = (): void => {
    this.#rung = true;
    this.#wake?.();
  };

  /** Resolves with whether it was rung, rather than timing out. */
  async wait(delayMs: number): Promise<boolean> {
    if (!this.#rung) {
      let cancel = (): void => {};
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
        if (Number.isFinite(delayMs)) cancel = this.#clock.setTimer(Math.max(0, delayMs), resolve);
      });
      cancel();
      this.#wake = undefined;
    }
    const rung = this.#rung;
    this.#rung = false;
    return rung;
  }
}
