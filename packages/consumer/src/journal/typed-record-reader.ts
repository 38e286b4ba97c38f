import { limits } from "../limits.ts";
import { isLastPage, type Journal } from "./journal.ts";
import { decodeTypedRecord, kindOf, type TypedRecord } from "./typed-record.ts";

export interface TypedEntry<Record = TypedRecord> {
  readonly id: number;
  readonly at: number;
  readonly bytes: number;
  readonly record: Record;
}

/** Finds the typed records among the journal's changes. It reads forward, and only when one has been appended. */
export class TypedRecordReader {
  readonly #journal: Journal;
  #lastId = -1;
  #appendedSeen = 0;

  constructor(journal: Journal) {
    this.#journal = journal;
  }

  /** Hands over each unfinished record once, as of the journal's snapshot. After a rejection it goes on where it was. */
  async readNew(take: (entry: TypedEntry) => void | Promise<void>): Promise<void> {
    const { appended, resumes } = this.#journal.snapshot.state.records;
    if (appended + resumes === this.#appendedSeen) return;
    for (let isFull = true; isFull; ) {
      const page = await this.#journal.readAfter(this.#lastId, limits.page);
      for (const { id, at, bytes, text } of page) {
        if (kindOf(text)) await take({ id, at, bytes, record: decodeTypedRecord(text) });
        this.#lastId = id;
      }
      isFull = !isLastPage(page);
    }
    this.#appendedSeen = appended + resumes;
  }
}
