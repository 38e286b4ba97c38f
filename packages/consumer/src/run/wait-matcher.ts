import { decodeRecord, type JournalRecord } from "../journal/record.ts";
import { type Ending, keptIfShort, rowDigestOf, type Watch, watchKeysOf } from "../journal/typed-record.ts";
import type { Predicate } from "../subscriptions/where.ts";
import { keptChangeOf, rowChangeOf } from "./changes.ts";
import type { OpenWait } from "./open-waits.ts";
import type { HeardChange } from "./recent-changes.ts";
import type { Screener } from "./screener.ts";

const compiledMax = 1_000;

/** Decides whether a change of its row ends a wait or an approval. */
export class WaitMatcher {
  readonly #screener: Screener;
  readonly #inbox: string;
  readonly #compiled = new Map<string, Predicate>();
  #compile: ((text: string) => Predicate) | undefined;

  constructor(screener: Screener, inbox: string) {
    this.#screener = screener;
    this.#inbox = inbox;
  }

  /** Call it before matching a wait that has a `where`. CEL takes a while to load, and most agents never use it. */
  async loadCel(): Promise<void> {
    this.#compile ??= (await import("../subscriptions/where.ts")).compileWhere;
  }

  endingOf(wait: Pick<OpenWait, "id" | "watch" | "expiresAt">, { id, at, text }: HeardChange): Ending | undefined {
    const watch = wait.watch as Watch;
    // An approval also hears the changes that overtook its own on the way, since they are unfinished only if they are later.
    if (id !== undefined && id <= watch.afterId && !watch.row) return undefined;
    const record = decodeRecord(text, "value");
    // The agent may have been down when the router sent it, and either clock may be wrong.
    const cameAt = Math.min(at ?? Number.NEGATIVE_INFINITY, Number(record.data.event.ts_ms));
    const isInTime = cameAt <= wait.expiresAt || (id !== undefined && id < wait.id);
    const hasEnded = watch.row ? altersRow(watch, record) : isInTime && this.#matches(watch, record, text);
    if (!hasEnded) return undefined;
    const change = keptIfShort(keptChangeOf(record, record, this.#inbox));
    return { outcome: watch.row ? "row_changed" : "matched", change, causeId: id };
  }

  #matches({ queryId, where, key, cells }: Watch, record: JournalRecord, text: string): boolean {
    const rows = rowChangeOf(record, record);
    // An update may have given the row another key.
    if (where === undefined) return watchKeysOf(queryId, Object.keys(cells), { after: rows.after })[0] === key;
    if (this.#compiled.size >= compiledMax) this.#compiled.clear();
    const predicate = this.#compiled.get(where) ?? (this.#compile as (text: string) => Predicate)(where);
    this.#compiled.set(where, predicate);
    const outcome = this.#screener.filter(queryId, { where: predicate }, rows, [text, text]);
    if (outcome?.detail) {
      this.#screener.warnOnce(
        { queryId, detail: outcome.detail },
        "A wait's where could not judge a row, so it goes on waiting.",
      );
    }
    return outcome === undefined;
  }
}

function altersRow({ row }: Watch, record: JournalRecord): boolean {
  return rowDigestOf(rowChangeOf(record, record).after) !== row?.digest;
}
