import { AsyncLocalStorage } from "node:async_hooks";

/** What one attempt's own code can tell the consumer. */
export interface WakeScope {
  /** Set once a prompt has been made of the wake: the columns that it showed. */
  columnsShown: Set<string> | undefined;
}

/** Follows a handler through everything that it awaits, a framework's tool loop included. */
export const wakeScope: AsyncLocalStorage<WakeScope> = new AsyncLocalStorage();
