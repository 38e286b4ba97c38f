import { backoffMs, describeError, type Logger, type Storage, sleep } from "@drasi-agent-router/runtime";

/** How long an event is held while the rules cannot be brought up to date. */
export const syncWaitMsMax = 10_000;
const retryBackoff = { initialMs: 50, maxMs: 1_000 };

export interface RuleSyncParts {
  readonly storage: Storage;
  readonly log: Logger;
  catchUp(): Promise<void>;
}

/** Events that wait for fresh rules. They share each attempt, and go on in the order in which they came. */
export class RuleSyncBarrier {
  readonly #parts: RuleSyncParts;
  readonly #waiting = new Set<(isCaughtUp: boolean) => void>();
  #isSyncing = false;

  constructor(parts: RuleSyncParts) {
    this.#parts = parts;
  }

  /** Resolves with true once an attempt begun after this call has succeeded, or with false when the time is up. */
  wait(): Promise<boolean> {
    return new Promise((resolve) => {
      const release = (isCaughtUp: boolean): void => {
        cancel();
        this.#waiting.delete(release);
        resolve(isCaughtUp);
      };
      const cancel = this.#parts.storage.clock.setTimer(syncWaitMsMax, () => release(false));
      this.#waiting.add(release);
      if (!this.#isSyncing) void this.#sync();
    });
  }

  async #sync(): Promise<void> {
    const { storage, log } = this.#parts;
    this.#isSyncing = true;
    for (let failures = 0; this.#waiting.size > 0; ) {
      const waiters = [...this.#waiting];
      try {
        await this.#parts.catchUp();
        failures = 0;
        for (const release of waiters) release(true);
      } catch (error) {
        if (failures === 0) log.warn({ cause: describeError(error) }, "Holding events until the rules can be read.");
        await sleep(storage.clock, backoffMs(retryBackoff, ++failures, storage.random));
      }
    }
    this.#isSyncing = false;
  }
}
