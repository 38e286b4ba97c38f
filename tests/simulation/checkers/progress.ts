import { Violation } from "./violation.ts";

/** While nothing is wrong but one lane, a change that a healthy lane is owed must not wait for that one. */
export class HealthyLanesProgress {
  /** Each is `{ lane, n, priority, since }`. */
  #watched = [];

  /** A spent budget takes a period to come back. The rest is for the quiet time, a batch's wait and the running wakes. */
  constructor({ loss, pacing }) {
    Object.assign(this, { loss, waitMsMax: pacing.wakesPeriodMs + 4_000 });
  }

  watch(change, now) {
    this.#watched.push({ ...change, since: now });
  }

  /** A lane may wait for one that the user ranked higher, for as long as that one gets work done. */
  wakeFinished(priority, now) {
    for (const change of this.#watched) if (change.priority < priority) change.since = now;
  }

  /** Returns whether any watched change still waits. */
  check(now) {
    this.#watched = this.#watched.filter(({ lane, n }) => this.loss.isOwed(lane, n));
    const late = this.#watched.find(({ since }) => now - since > this.waitMsMax);
    if (late)
      throw new Violation("progress", `${late.lane} is healthy, and ${late.n} has waited ${now - late.since} ms`);
    return this.#watched.length > 0;
  }
}
