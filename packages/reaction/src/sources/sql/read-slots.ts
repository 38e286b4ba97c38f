import pLimit from "p-limit";
import { sqlLimits } from "./limits.ts";

export interface Slot {
  /** The read must end within `quickReadMs`. */
  readonly isQuick: boolean;
  release(): void;
}

/** Shares a few connections among all queries. One is only for quick reads, so slow queries can never hold them all. */
export class ReadSlots {
  readonly #all = pLimit(sqlLimits.readsAtOnceMax);
  /** A read that may take long needs a place here too. */
  readonly #long = pLimit(sqlLimits.readsAtOnceMax - 1);

  /** First come, first served. Resolves with nothing if the signal aborts first. */
  take({ isSlow, signal }: { isSlow: boolean; signal: AbortSignal }): Promise<Slot | undefined> {
    if (signal.aborted) return Promise.resolve(undefined);
    return new Promise((resolve) => {
      const onAbort = (): void => resolve(undefined);
      signal.addEventListener("abort", onAbort);
      const hold = async (isQuick: boolean): Promise<void> => {
        signal.removeEventListener("abort", onAbort);
        if (!signal.aborted) await new Promise<void>((release) => resolve({ isQuick, release }));
      };
      const hasLongPlace = (): boolean => this.#long.activeCount < this.#long.concurrency;
      if (isSlow) void this.#long(() => this.#all(hold, false));
      else void this.#all(() => (hasLongPlace() ? this.#long(hold, false) : hold(true)));
    });
  }
}
