import { Violation } from "./violation.ts";

/** How a call can end that may use an attempt. A 429 and a postponement never do. */
const failures = new Set(["plain", "503", "timeout", "gave up"]);
/** A process can also die between its claim of a wake and the call, so fewer than the product's ten are seen. */
const interruptionsSeenMin = 5;

/** Every dead letter must follow from something that the run did to that change, its key, or the place it waited in. */
export class DeadLettersHaveCauses {
  /** By lane: every call that has ended, in order, as `{ numbers, ending, size }`. */
  #calls = new Map();
  /** By lane and key: how many of its wakes came after a new change of that key was admitted. */
  #keys = new Map();

  constructor({ scenario, disturbed }) {
    Object.assign(this, { scenario, disturbed });
  }

  admitted(lane, id) {
    this.#keys.set(`${lane} ${id}`, { echoes: 0, ...this.#keys.get(`${lane} ${id}`), hasNews: true });
  }

  woke(lane, id) {
    const key = this.#keys.get(`${lane} ${id}`);
    if (key?.hasNews) Object.assign(key, { echoes: key.echoes + 1, hasNews: false });
  }

  callEnded(lane, call) {
    if (!this.#calls.has(lane)) this.#calls.set(lane, []);
    this.#calls.get(lane).push(call);
  }

  /** `change` is `{ n, id, queryId }`. */
  check(lane, change, reason) {
    if (this.#hasCause(lane, change, reason)) return;
    const story = this.#callsOf(lane, change).map(({ ending }) => ending);
    throw new Violation("cause", `${lane} ${change.n} is dead as ${reason}, after the calls [${story.join(", ")}]`);
  }

  #hasCause(lane, change, reason) {
    const { scenario, disturbed } = this;
    const endings = this.#callsOf(lane, change).map(({ ending }) => ending);
    const hadStoreFaults = disturbed.has("get") || disturbed.has("put");
    switch (reason) {
      case "gave_up":
        return this.#callsOf(lane, change).some(({ ending, size }) => ending === "gave up" && size === 1);
      case "handler_failed":
      case "timeout":
        return (
          endings.filter((ending) => failures.has(ending)).length >= scenario.agent.retry.attemptsMax &&
          !this.#failedOnlyInAnOutage(lane, change)
        );
      case "interrupted":
        return endings.filter((ending) => ending === "interrupted").length >= interruptionsSeenMin;
      case "key_cap":
        return this.#couldBeALoop(lane, change);
      case "journal_full":
        return scenario.agent.journal.itemsMax !== undefined;
      case "outbox_full":
        return scenario.router.outbox.itemsMax !== undefined && disturbed.has("publish");
      case "journal_unavailable":
      case "intent_unreadable":
      case "rules_unavailable":
      case "not_handed_on":
        return hadStoreFaults;
      case "rows_unavailable":
        return scenario.router.keepRows && hadStoreFaults;
      default:
        return false;
    }
  }

  #callsOf(lane, { n }) {
    return (this.#calls.get(lane) ?? []).filter(({ numbers }) => numbers.includes(n));
  }

  /**
   * Nothing in its lane succeeded between its first failure and its last, and the lane had shown that it was failing as
   * a whole: by a 503, or by the failure of an unrelated wake before this change's attempts were used up.
   */
  #failedOnlyInAnOutage(lane, { n }) {
    const { outageMsMax, attemptsMax } = this.scenario.agent.retry;
    if (!outageMsMax) return false;
    const calls = this.#calls.get(lane);
    const own = calls.filter(({ numbers, ending }) => numbers.includes(n) && failures.has(ending));
    const between = (first, last) => calls.slice(calls.indexOf(first), calls.indexOf(last));
    if (between(own[0], own.at(-1)).some(({ ending }) => ending === "finished")) return false;
    const showsOutage = ({ numbers, ending }) => ending === "503" || (ending === "plain" && !numbers.includes(n));
    return between(own[0], own[attemptsMax - 1]).some(showsOutage);
  }

  /** The holder may learn of an admission one wake after it was stored, and so count two wakes where this counts one. */
  #couldBeALoop(lane, { id, queryId }) {
    const { coalesce, keyCap: { wakesMax = 30 } = {} } = this.scenario.handling[queryId];
    return !coalesce && 2 * (this.#keys.get(`${lane} ${id}`)?.echoes ?? 0) >= wakesMax;
  }
}
