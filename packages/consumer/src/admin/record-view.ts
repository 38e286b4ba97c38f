import { freshReads } from "@drasi-agent-router/runtime";
import { isLastPage, type Journal } from "../journal/journal.ts";
import { kindOf, type SpendRecord } from "../journal/typed-record.ts";
import { TypedRecordReader } from "../journal/typed-record-reader.ts";
import { limits } from "../limits.ts";

/** How many records that have finished may be remembered, beyond as many as are open. */
const finishedMax = 1_000;

interface Known {
  readonly rollbacks: number;
  readonly reader: TypedRecordReader;
  /** Journal IDs by approval. Some may have finished since. */
  readonly approvals: Map<string, number>;
  readonly spends: Map<string, SpendRecord>;
  /** No change or resume is at or before this ID. */
  passedId: number;
}

/** What any replica knows of the journal's typed records. Asking again reads only what is new. */
export class RecordView {
  /** A reader of its own leaves the cached segments of the running wakes alone. */
  readonly #openJournal: () => Journal;
  #journal: Journal | undefined;
  #known: Known | undefined;

  constructor(openJournal: () => Journal) {
    this.#openJournal = openJournal;
  }

  get journal(): Journal {
    return (this.#journal ??= this.#openJournal());
  }

  /** Callers that ask at once share a reading. */
  readonly refresh: () => Promise<Pick<Known, "approvals" | "spends">> = freshReads(() => this.#read());

  async #read(): Promise<Pick<Known, "approvals" | "spends">> {
    const known = await this.#current();
    const { approval, spend } = this.journal.snapshot.state.records;
    if (approval + spend === 0) return { approvals: new Map(), spends: new Map() };
    await known.reader.readNew(({ id, record }) => {
      if (record.kind === "approval") known.approvals.set(record.id, id);
      else if (record.kind === "spend") known.spends.set(record.group, record);
    });
    return known;
  }

  /** When the oldest change or resume was admitted. Waits and spend records are meant to stay long. */
  async oldestAt(): Promise<number | undefined> {
    const known = await this.#current();
    while (this.journal.snapshot.waiting > 0) {
      const page = await this.journal.readAfter(known.passedId, limits.page);
      for (const { id, at, text } of page) {
        if ((kindOf(text) ?? "resume") === "resume") return at;
        known.passedId = id;
      }
      if (isLastPage(page)) break;
    }
    return undefined;
  }

  async #current(): Promise<Known> {
    const { journal } = this;
    const { approval, spend } = (await journal.refresh()).state.records;
    const { rollbacks } = journal;
    const known = this.#known;
    const isLean = known && known.approvals.size + known.spends.size <= 2 * (approval + spend) + finishedMax;
    if (isLean && known.rollbacks === rollbacks) return known;
    const reader = new TypedRecordReader(journal);
    return (this.#known = { rollbacks, reader, approvals: new Map(), spends: new Map(), passedId: -1 });
  }
}
