import { backoffMs, describeError, type Logger, type Storage, sleep } from "@drasi-agent-router/runtime";

/** How long an event is held while the rules cannot be brought up to date. */
export const catchUpWaitMsMax = 10_000;
const retryBackoff = { initialMs: 50, maxMs: 1_000 };

export interface CatchUpParts {
  readonly storage: Storage;
  readonly log: Logger;
  catchUp(): Promise<void>;
}

/** Events that wait for fresh rules. They share each attempt, and leave in the order in which they came. */
export class CatchUpLine {
  readonly #parts: CatchUpParts;
  readonly #waiting = new Set<(isCaughtUp: boolean) => void>();
  #isServing = false;

  constructor(parts: CatchUpParts) {
    this.#parts = parts;
  }

  /** Resolves with true once an attempt begun after this call has succeeded, or with false when the time is up. */
  join(): Promise<boolean> {
    return new Promise((resolve) => {
      const leave = (isCaughtUp: boolean): void => {
        cancel();
        this.#waiting.delete(leave);
        resolve(isCaughtUp);
      };
      const cancel = this.#parts.storage.clock.setTimer(catchUpWaitMsMax, () => leave(false));
      this.#waiting.add(leave);
      if (!this.#isServing) void this.#serve();
    });
  }

  async #serve(): Promise<void> {
    const { storage, log } = this.#parts;
    this.#isServing = true;
    for (let failures = 0; this.#waiting.size > 0; ) {
      const served = [...this.#waiting];
      try {
        await this.#parts.catchUp();
        failures = 0;
        for (const leave of served) leave(true);
      } catch (error) {
        if (failures === 0) log.warn({ cause: describeError(error) }, "Holding events until the rules can be read.");
        await sleep(storage.clock, backoffMs(retryBackoff, ++failures, storage.random));
      }
    }
    this.#isServing = false;
  }
}
