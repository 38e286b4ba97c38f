import type { Journal } from "../journal/journal.ts";
import type { Outcome } from "../journal/outcomes.ts";
import { decodeRecord } from "../journal/record.ts";
import type { PendingChange } from "../schedule/pending-change.ts";
import type { Policy } from "../subscriptions/policy.ts";
import { loadEntries, rowChangeOf } from "./changes.ts";
import type { Screener } from "./screener.ts";

export interface MergedFilterTerms extends Partial<Pick<Policy, "changed" | "where">> {
  readonly queryId: string;
}

/** Filters one change's `before` with a later one's `after`, which takes their rows. Keep one for each set of filters. */
export class MergedFilter {
  readonly #journal: Journal;
  readonly #screener: Screener;
  /** For the first change of each pair that has passed, the last. */
  readonly #passed = new WeakMap<PendingChange, PendingChange>();

  constructor(journal: Journal, screener: Screener) {
    this.#journal = journal;
    this.#screener = screener;
  }

  /** Gives nothing if they pass. */
  async judge(first: PendingChange, last: PendingChange, terms: MergedFilterTerms): Promise<Outcome | undefined> {
    if (!(terms.where ?? terms.changed) || this.#passed.get(first) === last) return undefined;
    const entries = await loadEntries(this.#journal, [first, last]);
    const texts = [entries.get(first.id)?.text as string, entries.get(last.id)?.text as string] as const;
    const rows = rowChangeOf(decodeRecord(texts[0], "value"), decodeRecord(texts[1], "value"));
    const outcome = this.#screener.filter(terms.queryId, terms, rows, texts);
    if (!outcome) this.#passed.set(first, last);
    return outcome;
  }
}
