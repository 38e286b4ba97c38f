import { isSurelyAfter, mayBeAfter } from "../journal-history.ts";
import { Violation } from "./violation.ts";

/** A key's changes that arrive this close together are put in order. */
const orderWindowMs = 200;

/** Each wait and approval of a call whose success was stored ends in exactly one outcome, and that outcome is true. */
export class OneTrueOutcome {
  /** By ID, as the latest call to succeed asked: `{ id, claim, queryId, deadline, watch, approves, decisions }`. */
  #requests = new Map();

  constructor({ journal, scenario: { handling, router }, liveIncarnationOf }) {
    Object.assign(this, { journal, handling, keepsRows: router.keepRows, liveIncarnationOf });
  }

  /** `watch` is `{ queryId, id, mustBeOpen }` for a wait for a row, and `approves` is the entry that is put up. */
  asked(request) {
    const decisions = this.#requests.get(request.id)?.decisions ?? [];
    this.#requests.set(request.id, { ...request, decisions });
  }

  /** Returns a function to call if the agent says that the decision counted. */
  deciding(id, { approved, by }) {
    const decision = { outcome: approved ? "approved" : "rejected", by, hasCounted: false };
    this.#requests.get(id)?.decisions.push(decision);
    return () => (decision.hasCounted = true);
  }

  resumed(resume, claim, now) {
    const { id, outcome } = resume;
    const [request, [[entry]]] = [this.#requests.get(id), claim.members];
    if (!request?.claim.wasLast) throw new Violation("outcome", `${id} is ${outcome}, and no success asked for it`);
    if (request.ending && request.ending.entry !== entry)
      throw new Violation("outcome", `${id} was ${request.ending.outcome}, and is ${outcome} too`);
    request.ending = { entry, outcome, by: resume.by };
    const lie = this.#lieIn(resume, request, now);
    if (lie) throw new Violation("outcome", `${id} is ${outcome}, but ${lie}`);
    const missed = outcome === "timeout" && this.#missedBy(request);
    if (missed) throw new Violation("missed row", `${id} timed out, though ${missed.change.n} came in time`);
    const later =
      outcome === "approved" && this.#laterThanApproved(request).find((each) => each.id <= entry.firstClaim.readId);
    if (later) throw new Violation("approval", `${id} is approved, though ${later.change.n} had changed its row`);
  }

  incarnationOf(id) {
    return this.#requests.get(id).incarnation;
  }

  /** Its resume has succeeded, or is a dead letter. */
  settled(id) {
    const request = this.#requests.get(id);
    if (request) request.isSettled = true;
  }

  /** Call at rest. */
  check() {
    for (const { id, claim, queryId, incarnation, isSettled, ending, decisions } of this.#requests.values()) {
      if (claim.wasLast && !isSettled && this.liveIncarnationOf(queryId) === incarnation)
        throw new Violation("outcome", `${id} never ended`);
      const counted = decisions.filter(({ hasCounted }) => hasCounted);
      const isOvertaken = counted[0]?.outcome === "approved" && ending?.outcome === "row_changed";
      if (counted.length > 1 || (counted[0] && ending && !isOvertaken && ending.by !== counted[0].by))
        throw new Violation("outcome", `${id} is ${ending?.outcome}, but [${counted.map(({ by }) => by)}] counted`);
    }
  }

  #lieIn({ outcome, by, changes, note }, request, now) {
    const { watch, approves, deadline, decisions } = request;
    if (note !== request.note) return "it has another's note";
    switch (outcome) {
      case "timeout":
        return now < deadline && "its time is not up";
      case "matched":
        return !(watch && matches(this.journal.changes.get(changes[0].after?.n), watch)) && "the change does not match";
      case "row_changed":
        return !(approves && this.#mayHaveChanged(approves)) && "its row is the same";
      default:
        return !decisions.some((each) => each.outcome === outcome && each.by === by) && "nobody decided so";
    }
  }

  /** The router's rows may show a change that the agent has yet to get. */
  #mayHaveChanged(approves) {
    const { n, queryId, id } = approves.change;
    if (!this.keepsRows) return this.#rowOf(approves).some((each) => mayBeAfter(each, approves));
    return [...this.journal.changes.values()].some(
      (each) => each.queryId === queryId && each.id === id && each.n !== n,
    );
  }

  /** A query that is heard only for waits is kept from a wake's first attempt on, and any other from the one that asks. */
  #missedBy(request) {
    const { watch, approves, claim, deadline } = request;
    if (approves) return this.#laterThanApproved(request).find(({ at }) => at < deadline);
    if (!watch) return undefined;
    const { lastId } = this.handling[watch.queryId].wakes === false ? claim.members[0][0].firstClaim : claim;
    const live = this.liveIncarnationOf(watch.queryId);
    return this.journal
      .changesOf(watch.queryId, watch.id)
      .find(
        ({ id, at, incarnation, change }) =>
          id > lastId && at < deadline && incarnation === live && matches(change, watch),
      );
  }

  /** One that overtook it on the way counts too, if it still waits behind it. */
  #laterThanApproved({ approves }) {
    const waitsBehind = ({ at, change, incarnation, firstClaim }) =>
      incarnation === approves.incarnation &&
      change.event > approves.change.event &&
      approves.at - at < orderWindowMs &&
      !firstClaim;
    // A row that was approved as gone, and that came and went again, is as it was.
    const hasGone = (entry) =>
      this.#rowOf(approves).some((each) => each.change.op === "d" && (each === entry || mayBeAfter(each, entry)));
    const differs = (entry) => approves.change.op !== "d" || !hasGone(entry);
    return this.#rowOf(approves).filter(
      (each) => (isSurelyAfter(each, approves) || waitsBehind(each)) && differs(each),
    );
  }

  #rowOf({ change }) {
    return this.journal.changesOf(change.queryId, change.id);
  }
}

function matches(change, { queryId, id, mustBeOpen }) {
  return (
    change?.queryId === queryId && change.id === id && change.op !== "d" && !(mustBeOpen && change.isOpen === false)
  );
}
