import { freshReads } from "@drasi-agent-router/runtime";
import { isLastPage, type Journal } from "../journal/journal.ts";
import { isInReplay } from "../journal/record.ts";
import { decodeTypedRecord, kindOf, type SpendRecord } from "../journal/typed-record.ts";
import { limits } from "../limits.ts";
import { inPages } from "../run/changes.ts";
import type { JournalSearch } from "./journal-search.ts";

/** How many records that have finished may be remembered, beyond as many as are open. */
const finishedMax = 1_000;

interface Known {
  readonly rollbacks: number;
  /** Journal IDs by approval. Some may have finished since. */
  readonly approvals: Map<string, number>;
  readonly spends: Map<string, SpendRecord>;
  /** The last record that was read, and how many had then been appended. */
  lastId: number;
  appended: number;
  /** No live change or resume is at or before this ID. */
  passedId: number;
}

/** What any replica knows of the journal's typed records. Asking again reads only what is new. */
export class RecordView {
  readonly #search: JournalSearch;
  #known: Known | undefined;

  constructor(search: JournalSearch) {
    this.#search = search;
  }

  get journal(): Journal {
    return this.#search.journal;
  }

  /** Callers that ask at once share a reading. */
  readonly refresh: () => Promise<Pick<Known, "approvals" | "spends">> = freshReads(() => this.#read());

  async #read(): Promise<Pick<Known, "approvals" | "spends">> {
    const known = await this.#current();
    const { approval, spend, appended } = this.journal.snapshot.state.records;
    if (approval + spend === 0) return { approvals: new Map(), spends: new Map() };
    if (appended === known.appended) return known;
    for (const ids of inPages(await this.#search.findRecords(["approval", "spend"], known.lastId), () => 0)) {
      for (const { id, text } of await this.journal.read(ids)) {
        const record = kindOf(text) && decodeTypedRecord(text);
        if (record?.kind === "approval") known.approvals.set(record.id, id);
        else if (record?.kind === "spend") known.spends.set(record.group, record);
      }
      known.lastId = ids.at(-1) as number;
    }
    known.appended = appended;
    return known;
  }

  /** When the oldest live change or resume was admitted. Waits, spend records and replays are meant to stay long. */
  async oldestAt(): Promise<number | undefined> {
    const known = await this.#current();
    // Usually the first entry is the answer.
    for (let bounds = { itemsMax: 1, bytesMax: 1 }; this.journal.snapshot.waiting > 0; bounds = limits.page) {
      const page = await this.journal.readAfter(known.passedId, bounds);
      for (const { id, at, text } of page) {
        if ((kindOf(text) ?? "resume") === "resume" && !isInReplay(text)) return at;
        known.passedId = id;
      }
      if (bounds === limits.page && isLastPage(page)) break;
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
    return (this.#known = {
      rollbacks,
      approvals: new Map(),
      spends: new Map(),
      lastId: -1,
      appended: 0,
      passedId: -1,
    });
  }
}
