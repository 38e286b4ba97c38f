import { StartsFromItsRows } from "./checkers/current-rows.ts";
import { OneTrueOutcome } from "./checkers/outcomes.ts";
import { WithinCaps } from "./checkers/spend.ts";
import { checkNothingSettled, settlesRow, wasRightlySkipped } from "./checkers/stale.ts";
import { Violation } from "./checkers/violation.ts";
import { JournalHistory } from "./journal-history.ts";

const cutShort = new Set(["timeout", "interrupted", "aborted"]);

/** Tells the checkers of spend, groups, waits, `stale` and current rows what one agent does. Its methods throw their violations. */
export class FeatureObserver {
  /** The journal's IDs are then used again, and what was promised in the lost writes is void. */
  hasStoreLost = false;

  constructor({ clock, scenario, changes, liveIncarnationOf, onCurrentRow }) {
    Object.assign(this, { clock, scenario, changes });
    this.journal = new JournalHistory(changes, onCurrentRow);
    this.currentRows = new StartsFromItsRows({ journal: this.journal, liveIncarnationOf });
    this.outcomes = new OneTrueOutcome({ journal: this.journal, scenario, liveIncarnationOf });
    this.caps = new WithinCaps(scenario);
  }

  journalWritten(text) {
    if (!this.hasStoreLost) this.journal.wrote(text, this.clock.monotonic());
  }

  /** For a wake or a resume. Returns a function to call with how it ended, what it reported and what it asked for. */
  callBegan(call, groups) {
    const { queryId, spendLeft, outcome } = call;
    const [handling, now] = [this.scenario.handling[queryId], this.clock.monotonic()];
    if (handling.groupBy && groups.length > 1) throw new Violation("group", `a wake mixes ${groups.join(" and ")}`);
    if (this.hasStoreLost) return () => {};
    const claim = this.journal.claimOf(call);
    const endSpend = this.caps.began({ queryId, group: groups[0], spendLeft }, now);
    if (outcome) this.outcomes.resumed(call, claim, now);
    else if (handling.stale) checkNothingSettled({ journal: this.journal, claim, handling });
    else if (handling.from) this.currentRows.woke(claim);
    return (ending, { usage, requests }) => {
      endSpend(this.clock.monotonic(), cutShort.has(ending) ? undefined : usage);
      if (ending !== "finished") return;
      if (outcome) this.outcomes.settled(call.id);
      const incarnation = outcome ? this.outcomes.incarnationOf(call.id) : claim.members[0][0].incarnation;
      for (const { index, ...request } of requests)
        this.outcomes.asked({ ...request, claim, queryId, incarnation, approves: claim.members[index]?.at(-1) });
    };
  }

  /** Whether `stale` or the current rows explain why a debt was never paid. It is false only if `stale` is to blame. */
  wasRightlySkipped(debt) {
    const change = this.changes.get(debt.n);
    const handling = this.scenario.handling[change.queryId];
    if (handling.from) return this.currentRows.excuses(debt, change) || undefined;
    if (!handling.stale) return undefined;
    if (!this.hasStoreLost) return wasRightlySkipped({ journal: this.journal, change, handling });
    const settles = (each) => each.queryId === change.queryId && each.id === change.id && settlesRow(each, handling);
    return [...this.changes.values()].some((each) => each !== change && settles(each)) || undefined;
  }

  check() {
    if (!this.hasStoreLost) this.outcomes.check();
    for (const [queryId, { from }] of Object.entries(this.scenario.handling)) if (from) this.currentRows.check(queryId);
  }
}
