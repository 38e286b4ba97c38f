import { once } from "node:events";
import { type Clock, freshReads, TimeSlice } from "@drasi-agent-router/runtime";
import type { DecisionRecord } from "../journal/decision-record.ts";
import { isLastPage, type Journal, type JournalEntry, type JournalSnapshot } from "../journal/journal.ts";
import { MarkIndex } from "../journal/mark-index.ts";
import { decodeRecord } from "../journal/record.ts";
import { decodeTypedRecord, kindOf, type TypedRecord, watchKeysOf } from "../journal/typed-record.ts";
import { limits } from "../limits.ts";

export interface SearchSources {
  readonly clock: Clock;
  /** The agent's own. Only its snapshot is used. */
  readonly journal: Journal;
  /** A reader of its own leaves the cached segments of the running wakes alone. */
  readonly openJournal: () => Journal;
  readonly record: Pick<DecisionRecord, "keepIndexed">;
  /** The key's columns, by query, for each subscription that has one. */
  readonly keys: () => ReadonlyMap<string, readonly string[]>;
}

export interface Sought {
  readonly queryId: string;
  /** Those by which a row is sought, if one is. */
  readonly columns: readonly string[];
  /** Event IDs, the decision record's key hashes, and a key from `watchKeysOf`. */
  readonly marks: Iterable<string>;
}

interface Indexed {
  readonly marks: MarkIndex;
  /** By query, the sets of columns whose values it has, each under its `nameOf`. */
  readonly columns: Map<string, Map<string, readonly string[]>>;
  readonly rollbacks: number;
}

type Columns = Pick<Sought, "queryId" | "columns">;

/** Under this many new or finished entries, catching up at the next question is quick enough. */
const warmingChanges = 2_000;
/** How many entries that have finished an index may hold, beyond four times as many as are unfinished. */
const finishedMax = 10_000;

const kindMark = (kind: TypedRecord["kind"]): string => `kind ${kind}`;

/**
 * Finds a row's entries in the journal without reading the rest, in any replica. It indexes each entry once, by its
 * event ID and its key. An agent that no operator can ask builds no index.
 */
export class JournalSearch {
  readonly #sources: SearchSources;
  #journal: Journal | undefined;
  #indexed: Indexed | undefined;
  /** The columns that questions have used and that are no subscription's key, the latest last. */
  #asked: Columns[] = [];
  #warmth: "unwanted" | "wanted" | "stopped" = "unwanted";
  #warming: Promise<unknown> | undefined;
  #warmedAt = 0;

  constructor(sources: SearchSources) {
    this.#sources = sources;
  }

  /** Its snapshot is at least as new as the last search. */
  get journal(): Journal {
    return (this.#journal ??= this.#sources.openJournal());
  }

  /** In rising order, the IDs of the entries that may be what is sought. Some may have finished. */
  async find({ marks, ...sought }: Sought): Promise<number[]> {
    this.keepWarm();
    const name = nameOf(sought.columns);
    const isSought = ({ queryId, columns }: Columns): boolean => queryId === sought.queryId && nameOf(columns) === name;
    for (;;) {
      if (sought.columns.length > 0 && !this.#wantedColumns().some(isSought)) {
        this.#asked = [...this.#asked, sought].slice(-limits.askedColumnsMax);
      }
      const indexed = await this.#whole();
      if (sought.columns.length === 0 || covers(indexed, sought)) return indexed.marks.find(marks);
    }
  }

  /** As `find`, for the typed records of these kinds with later IDs. */
  async findRecords(kinds: readonly TypedRecord["kind"][], afterId: number): Promise<number[]> {
    return (await this.#whole()).marks.find(kinds.map(kindMark), afterId);
  }

  /** From now on, a long backlog is indexed as it grows, and not at the first question. */
  keepWarm(): void {
    if (this.#warmth === "unwanted") this.#warmth = "wanted";
    this.noticeJournal();
  }

  /** Call it whenever the agent's journal has been read or written. */
  noticeJournal(): void {
    if (this.#warmth !== "wanted" || this.#warming) return;
    const progress = progressOf(this.#sources.journal.snapshot);
    if (Math.abs(progress - this.#warmedAt) < warmingChanges) return;
    this.#warmedAt = progress;
    // What cannot be read now is read at the next question, which reports the failure.
    this.#warming = Promise.allSettled([this.#warm(), this.#sources.record.keepIndexed()]).then(() => {
      this.#warming = undefined;
      this.noticeJournal();
    });
  }

  /** Resolves once the agent is stopping, and nothing is read any more except for a question. */
  async run(stopping: AbortSignal): Promise<void> {
    if (!stopping.aborted) await once(stopping, "abort");
    this.#warmth = "stopped";
    await this.#warming;
  }

  async #warm(): Promise<void> {
    const slice = new TimeSlice(this.#sources.clock);
    while (this.#warmth === "wanted" && !(await this.#readOn())) await slice.pauseIfOver();
  }

  async #whole(): Promise<Indexed> {
    for (const slice = new TimeSlice(this.#sources.clock); ; await slice.pauseIfOver()) {
      const indexed = await this.#readOn();
      if (indexed) return indexed;
    }
  }

  /** Indexes one more page, and gives the index if that was the last. Callers that ask at once share a reading. */
  readonly #readOn = freshReads(async (): Promise<Indexed | undefined> => {
    const { journal } = this;
    await journal.refresh();
    const [oldest] = await journal.readAfter(-1, { itemsMax: 1, bytesMax: 1 });
    this.#indexed?.marks.dropBefore(oldest?.id ?? Number.POSITIVE_INFINITY);
    const indexed = (this.#indexed = this.#usable());
    const page = await journal.readAfter(indexed.marks.lastId, limits.page);
    if (journal.rollbacks !== indexed.rollbacks) return undefined;
    for (const entry of page) indexed.marks.add(entry.id, marksOf(entry, indexed));
    return isLastPage(page) ? indexed : undefined;
  });

  /** The index so far or, if that will not do, an empty one. */
  #usable(): Indexed {
    const [{ rollbacks, snapshot }, known, wanted] = [this.journal, this.#indexed, this.#wantedColumns()];
    const isLean = known && known.marks.size <= 4 * snapshot.entries + finishedMax;
    if (isLean && known.rollbacks === rollbacks && wanted.every((each) => covers(known, each))) return known;
    const indexed: Indexed = { marks: new MarkIndex(), columns: new Map(), rollbacks };
    for (const { queryId, columns } of wanted) {
      indexed.columns.set(queryId, (indexed.columns.get(queryId) ?? new Map()).set(nameOf(columns), columns));
    }
    return indexed;
  }

  #wantedColumns(): Columns[] {
    return [...Array.from(this.#sources.keys(), ([queryId, columns]) => ({ queryId, columns })), ...this.#asked];
  }
}

function covers(indexed: Indexed, { queryId, columns }: Columns): boolean {
  return indexed.columns.get(queryId)?.has(nameOf(columns)) ?? false;
}

function marksOf({ text }: JournalEntry, indexed: Indexed): string[] {
  if (kindOf(text)) {
    const record = decodeTypedRecord(text);
    if (record.kind === "spend") return [kindMark(record.kind)];
    return [kindMark(record.kind), record.eventId, ...record.keyHashes, ...(record.watch ? [record.watch.key] : [])];
  }
  const { eventId, event } = decodeRecord(text, "value").data;
  const { queryId } = event.payload.source;
  const marks = [eventId];
  for (const columns of indexed.columns.get(queryId)?.values() ?? []) {
    marks.push(...watchKeysOf(queryId, columns, event.payload));
  }
  return marks;
}

const nameOf = (columns: readonly string[]): string => JSON.stringify(columns.toSorted());

/** Rises by one for each entry that is appended, and for each that finishes. */
function progressOf({ admitted, entries, state }: JournalSnapshot): number {
  return 2 * (admitted + state.records.appended) - entries;
}
