import type { Clock } from "@drasi-agent-router/runtime";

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
