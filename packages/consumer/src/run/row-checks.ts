import { backoffMs, describeError, monotonicMs, sleep } from "@drasi-agent-router/runtime";
import type { AgentContext } from "../context.ts";
import type { Watch } from "../journal/typed-record.ts";
import { limits } from "../limits.ts";
import { hasCode } from "../subscriptions/refusals.ts";
import { RouterRows } from "../subscriptions/router-rows.ts";
import type { OpenWait } from "./open-waits.ts";

export interface RowCheckOptions {
  readonly context: AgentContext;
  readonly ended: AbortSignal;
  readonly isWanted: (wait: OpenWait) => boolean;
  /** Gets the row's text, or nothing if the result lacks it. */
  readonly onRow: (wait: OpenWait, json: string | undefined) => void;
  readonly onChecked: () => void;
}

const retryBackoff = { initialMs: 500, maxMs: 30_000 };
/** A router that has no rows of a query is not asked again for this long. */
const noRowsMs = 60_000;

/** Asks the router for each new wait's row, beside the holder's loop, so that a slow router delays no wake. */
export class RowChecks {
  readonly #options: RowCheckOptions;
  /** Those that are waiting or in hand, in the order of their IDs. */
  readonly #unchecked = new Set<OpenWait>();
  readonly #waiting: OpenWait[] = [];
  readonly #noRowsUntilMs = new Map<string, number>();
  #lastId = -1;

  constructor(options: RowCheckOptions) {
    this.#options = options;
  }

  get isBusy(): boolean {
    return this.#unchecked.size > 0;
  }

  /** Every wait that was added with this journal ID or a lower one has been checked. */
  get checkedId(): number {
    const [first] = this.#unchecked;
    return first ? first.id - 1 : this.#lastId;
  }

  /** In the order of their IDs. */
  add(wait: OpenWait): void {
    this.#lastId = wait.id;
    this.#waiting.push(wait);
    if (this.#unchecked.add(wait).size - this.#waiting.length < limits.rowChecksAtOnceMax) void this.#work();
  }

  async #work(): Promise<void> {
    for (let wait = this.#waiting.shift(); wait; wait = this.#waiting.shift()) {
      await this.#check(wait);
      if (this.#options.ended.aborted) return;
      this.#unchecked.delete(wait);
      this.#options.onChecked();
    }
  }

  async #check(wait: OpenWait): Promise<void> {
    const { context, ended, isWanted, onRow } = this.#options;
    const { clock, random } = context.backend;
    const { queryId, cells } = wait.watch as Watch;
    for (let failures = 1; isWanted(wait) && !ended.aborted; failures++) {
      if (monotonicMs(clock) < (this.#noRowsUntilMs.get(queryId) ?? Number.NEGATIVE_INFINITY)) return;
      try {
        return onRow(wait, await new RouterRows(context).rowOf(queryId, cells));
      } catch (error) {
        if (hasCode(error, "no_rows", "unknown_query", "invalid_arguments")) {
          this.#noRowsUntilMs.set(queryId, monotonicMs(clock) + noRowsMs);
          return context.log.info({ queryId, cause: error.message }, "Waits are checked against changes alone.");
        }
        context.log.warn(
          { queryId, error: describeError(error) },
          "Cannot check a wait against current rows. Will try again.",
        );
        await sleep(clock, backoffMs(retryBackoff, failures, random), ended);
      }
    }
  }
}
