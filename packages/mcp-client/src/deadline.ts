import type { Clock } from "@drasi-agent-router/runtime";

/** Rejects with `late()` when the time is up, whether or not the work heeds its signal. */
export async function within<T>(
  { clock, timeoutMs, late }: { readonly clock: Clock; readonly timeoutMs: number; readonly late: () => Error },
  work: (signal: AbortSignal) => T | Promise<T>,
): Promise<T> {
  const controller = new AbortController();
  let cancel = (): void => {};
  try {
    return await new Promise<T>((resolve, reject) => {
      cancel = clock.setTimer(timeoutMs, () => {
        const error = late();
        reject(error);
        controller.abort(error);
      });
      Promise.resolve(work(controller.signal)).then(resolve, reject);
    });
  } finally {
    cancel();
  }
}

/** Calls back once for each spell of trouble that outlasts the budget. */
export class RecoveryBudget {
  readonly #arm: () => () => void;
  #cancel: (() => void) | undefined;

  constructor(clock: Clock, budgetMs: number, onSpent: (sinceMs: number) => void) {
    this.#arm = () => {
      const sinceMs = clock.now();
      return clock.setTimer(budgetMs, () => onSpent(sinceMs));
    };
  }

  begin(): void {
    this.#cancel ??= this.#arm();
  }

  end(): void {
    this.#cancel?.();
    this.#cancel = undefined;
  }
}
