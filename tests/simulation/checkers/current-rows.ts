import { mayBeAfter } from "../journal-history.ts";
import { Violation } from "./violation.ts";

/** With `from: "current"`, a subscription starts from the rows of one page that it was given, and none goes back in time. */
export class StartsFromItsRows {
  /** Each is `{ queryId, sequence, numbers }`. A result here never fills a page. */
  #pages = [];

  constructor({ journal, liveIncarnationOf }) {
    Object.assign(this, { journal, liveIncarnationOf });
  }

  served(page) {
    this.#pages.push(page);
  }

  woke({ members }) {
    for (const { change, incarnation, isInitial } of members.flat()) {
      if (!isInitial && change.event <= this.journal.loadOf(incarnation)?.sequence)
        throw new Violation("current rows", `${change.queryId} ${change.n} woke, though the rows already showed it`);
    }
  }

  /** For a debt that was never paid: whether the rows showed its change, or its row left before anyone saw it. */
  excuses({ incarnation, isInitial }, change) {
    const load = this.journal.loadOf(incarnation);
    if (!isInitial && load && this.#pageOf(load) && change.event <= load.sequence) return true;
    const initial = load?.rows.find((each) => each.change.id === change.id);
    if (!initial) return false;
    const later = this.journal.changesOf(change.queryId, change.id).filter((each) => each.change.event > load.sequence);
    const own = later.find((each) => each.change === change);
    const isEnd = (each) => each.change.op === "d" && (isInitial || (own && (each === own || mayBeAfter(each, own))));
    return !initial.firstClaim && later.some(isEnd);
  }

  /** Call at rest. */
  check(queryId) {
    const incarnation = this.liveIncarnationOf(queryId);
    const load = this.journal.loadOf(incarnation);
    if (incarnation && !(load && this.#pageOf(load)))
      throw new Violation(
        "current rows",
        `${queryId} started from [${load?.rows.map(({ change }) => change.n)}], which no page had`,
      );
  }

  #pageOf({ queryId, sequence, rows }) {
    const numbers = rows.map(({ change }) => change.n).join();
    return this.#pages.find(
      (page) => page.queryId === queryId && page.sequence === sequence && page.numbers.join() === numbers,
    );
  }
}
