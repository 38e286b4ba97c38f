import { sqlLimits } from "./limits.ts";

export interface Slot {
  /** The read must end within `quickReadMs`. */
  readonly isQuick: boolean;
  release(): void;
}

interface Waiter {
  readonly isSlow: boolean;
  readonly grant: (slot: Slot) => void;
}

/** Shares a few connections among all queries. One is only for quick reads, so slow queries can never hold them all. */
export class ReadSlots {
  readonly #free = { any: sqlLimits.readsAtOnceMax - 1, quick: 1 };
  readonly #waiting = new Set<Waiter>();

  /** First come, first served. Resolves with nothing if the signal aborts first. */
  take({ isSlow, signal }: { isSlow: boolean; signal: AbortSignal }): Promise<Slot | undefined> {
    if (signal.aborted) return Promise.resolve(undefined);
    return new Promise((resolve) => {
      const grant = (slot: Slot | undefined): void => {
        this.#waiting.delete(waiter);
        signal.removeEventListener("abort", onAbort);
        resolve(slot);
      };
      const onAbort = (): void => grant(undefined);
      const waiter = { isSlow, grant };
      signal.addEventListener("abort", onAbort);
      this.#waiting.add(waiter);
      this.#grantFree();
    });
  }

  #grantFree(): void {
    for (const { isSlow, grant } of this.#waiting) {
      if (this.#free.any + this.#free.quick === 0) return;
      const kind = this.#free.any > 0 ? "any" : "quick";
      if (kind === "quick" && isSlow) continue;
      this.#free[kind]--;
      const release = (): void => {
        this.#free[kind]++;
        this.#grantFree();
      };
      grant({ isQuick: kind === "quick", release });
    }
  }
}
