import { Violation } from "./violation.ts";

/** Past this many runs of one query an agent may forget one, and with it a gap. */
const runsRemembered = 16;

/**
 * An agent reports as many deliveries as the broker dropped after confirming them, and no more. One is excused if no later
 * call of its run came, or if its subscription has ended. A store that loses writes loses numbers too, so then any
 * delivery from before may be reported, and none need be.
 */
export class GapsAreExact {
  /** By token: `{ lane, incarnation, confirmed, came, dropped }`, the last two being sets of numbers. */
  #runs = new Map();
  /** By lane: the runs' numbers that a lost write may have held. */
  #doubtful = new Map();
  /** By lane, then by gap: how many it lacks. A gap may be announced twice. */
  #reported = new Map();
  #hasStoreLost = false;

  published(lane, message, { isDropped }) {
    const [token, , confirmed, number] = message.drasidelivery.split("-");
    const incarnation = message.data.subscriptionIncarnation;
    const run = this.#runs.get(token) ?? { lane, incarnation, confirmed: 0, came: new Set(), dropped: new Set() };
    this.#runs.set(token, run);
    run[isDropped ? "dropped" : "came"].add(Number(number));
    if (!isDropped) run.confirmed = Math.max(run.confirmed, Number(confirmed));
  }

  storeLost() {
    this.#hasStoreLost = true;
    this.#doubtful.clear();
    for (const { lane, came, dropped } of this.#runs.values()) {
      this.#doubtful.set(lane, (this.#doubtful.get(lane) ?? 0) + came.size + dropped.size);
    }
  }

  /** The store has lost the subscription that a delivery is for, so a replica that never knew of it may discard that. */
  mayBeDiscarded(lane) {
    this.#doubtful.set(lane, (this.#doubtful.get(lane) ?? 0) + 1);
  }

  reported(lane, gap) {
    const gaps = this.#reported.get(lane) ?? new Map();
    this.#reported.set(lane, gaps.set(JSON.stringify(gap), gap.missed));
    // A write that recorded a gap may be lost too, and the gap is then reported anew.
    const reported = this.#hasStoreLost ? gap.missed : this.#reportedIn(lane);
    const dropped = this.#visibleIn(lane, () => true);
    if (reported > dropped + (this.#doubtful.get(lane) ?? 0)) {
      throw new Violation("false gap", `${lane} reports ${reported} missed, and the broker dropped ${dropped}`);
    }
  }

  /** Call at rest, once the agents have had their time. `liveIncarnations` is by lane. */
  check(liveIncarnations) {
    for (const [lane, live] of liveIncarnations) {
      const runCount = [...this.#runs.values()].filter((run) => run.lane === lane).length;
      if (this.#hasStoreLost || runCount > runsRemembered) continue;
      const [dropped, reported] = [this.#visibleIn(lane, (run) => run.incarnation === live), this.#reportedIn(lane)];
      if (reported < dropped) throw new Violation("missed gap", `${lane} reports ${reported} of ${dropped} dropped`);
    }
  }

  #reportedIn(lane) {
    return [...(this.#reported.get(lane)?.values() ?? [])].reduce((sum, missed) => sum + missed, 0);
  }

  #visibleIn(lane, counts) {
    const runs = [...this.#runs.values()].filter((run) => run.lane === lane && counts(run));
    return runs.flatMap(({ dropped, came, confirmed }) => [...dropped].filter((n) => n <= confirmed && !came.has(n)))
      .length;
  }
}
