import type { Logger } from "@drasi-agent-router/runtime";
import { type JournalState, laneRecordOf } from "../journal/state.ts";
import type { Lane } from "../schedule/lane.ts";
import { isActive, type SuspensionCause, suspensionOf } from "../schedule/lane-state.ts";
import type { Retry } from "../schedule/options.ts";

type Trouble = Exclude<SuspensionCause, "subscription_pending" | "loading_rows"> | "outage" | "outage_ran_out";

const messages: Readonly<Record<Trouble, string>> = {
  query_missing: "Changes are kept until their query is back in the router's catalog.",
  subscription_refused: "Changes are kept until the router takes their subscription again. Run resubscribe.",
  code_missing: "Changes are waiting until subscribe() gives their handler or schema again, or code declares them.",
  outage: "An outage: the handler keeps failing, so one wake at a time is tried. No change is given up on meanwhile.",
  outage_ran_out: "The outage has passed retry.outageMsMax, so changes that fail now become dead letters.",
};

/** Logs when a lane's trouble begins and ends. It outlives the lease, so that it says each thing once. */
export class LaneReporter {
  readonly #log: Logger;
  readonly #retry: Retry;
  readonly #troubles = new Map<string, Trouble>();

  constructor(log: Logger, retry: Retry) {
    this.#log = log;
    this.#retry = retry;
  }

  report(lanes: Iterable<Lane>, state: Readonly<JournalState>, now: number): void {
    for (const { queryId, intent, policy } of lanes) {
      const cause = intent && suspensionOf(intent, policy !== undefined);
      if (cause === "subscription_pending") continue;
      const { outage } = laneRecordOf(state, queryId);
      const trouble =
        cause ?? (outage ? (isActive(outage, now, this.#retry) ? "outage" : "outage_ran_out") : undefined);
      if (trouble === this.#troubles.get(queryId)) continue;
      if (trouble) {
        this.#troubles.set(queryId, trouble);
        this.#log.warn({ queryId, reason: trouble }, messages[trouble]);
      } else {
        this.#troubles.delete(queryId);
        if (intent) this.#log.info({ queryId }, "The subscription's wakes run as usual again.");
      }
    }
  }

  capped(queryId: string, until: number): void {
    this.#log.warn(
      { queryId, reason: "key_cap", until: new Date(Math.min(until, 8.64e15)).toISOString() },
      "A key has reached keyCap, so its changes wait. Does the handler change this row? If not, raise keyCap.",
    );
  }
}
