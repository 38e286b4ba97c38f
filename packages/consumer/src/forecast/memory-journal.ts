import type { Clock, QueueBounds } from "@drasi-agent-router/runtime";
import type {
  Finished,
  Journal,
  JournalEntry,
  JournalLease,
  JournalSnapshot,
  JournalWrite,
} from "../journal/journal.ts";
import { countAppended, countFinishedEntry } from "../journal/queue-journal.ts";
import { emptyState, type JournalState } from "../journal/state.ts";

/** Finished entries are cleared from the list once they are this many, and outnumber the rest. */
const clearedAtOnceMin = 64;

/**
 * A journal with one holder and no store. It encodes nothing, never fails and has no bounds. Its state is changed in
 * place, which is safe since no write is ever tried twice.
 */
export class MemoryJournal implements Journal {
  readonly rollbacks = 0;
  readonly #clock: Clock;
  readonly #state = emptyState();
  readonly #unfinished = new Map<number, JournalEntry>();
  /** Rising. Some may have finished. */
  #ids: number[] = [];
  #appended = 0;
  #bytes = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get snapshot(): JournalSnapshot {
    const [state, entries] = [this.#state, this.#unfinished.size];
    const { wait, approval, spend, appended } = state.records;
    const waiting = entries - wait - approval - spend;
    return { admitted: this.#appended - appended, waiting, entries, bytes: this.#bytes, state };
  }

  /** Appends at once. */
  add(text: string, bytes: number = Buffer.byteLength(text)): void {
    const id = this.#appended++;
    this.#unfinished.set(id, { id, at: this.#clock.now(), bytes, text });
    this.#ids.push(id);
    this.#bytes += bytes;
    countAppended(this.#state, text);
  }

  admittedAt(id: number): number | undefined {
    return this.#unfinished.get(id)?.at;
  }

  async refresh(): Promise<JournalSnapshot> {
    return this.snapshot;
  }

  async append(text: string): Promise<boolean> {
    this.add(text);
    return true;
  }

  async appendWith(texts: readonly string[], change: (state: JournalState) => void): Promise<void> {
    change(this.#state);
    for (const text of texts) this.add(text);
  }

  async replace(entry: Finished): Promise<boolean> {
    return this.#finish(entry);
  }

  async readAfter(id: number, { itemsMax, bytesMax }: QueueBounds): Promise<JournalEntry[]> {
    const page: JournalEntry[] = [];
    for (let [at, bytes] = [this.#indexAfter(id), 0]; page.length < itemsMax && bytes < bytesMax; at++) {
      if (at === this.#ids.length) break;
      const entry = this.#unfinished.get(this.#ids[at] as number);
      if (entry) page.push(entry);
      bytes += entry?.bytes ?? 0;
    }
    return page;
  }

  async read(ids: readonly number[]): Promise<JournalEntry[]> {
    return [...new Set(ids)].sort((a, b) => a - b).flatMap((id) => this.#unfinished.get(id) ?? []);
  }

  async setPaused(isPaused: boolean): Promise<void> {
    if (this.#state.isPaused && !isPaused) this.#state.resumedAt = this.#clock.now();
    this.#state.isPaused = isPaused;
  }

  async takeLease(): Promise<JournalLease> {
    return {
      isTakeover: false,
      ended: new AbortController().signal,
      needsCompaction: false,
      commit: async (write) => this.#commit(write),
      compact: async () => false,
      repair: async () => 0,
      release: async () => {},
    };
  }

  #commit({ finished, change }: JournalWrite): void {
    for (const entry of finished) this.#finish(entry);
    change(this.#state, (text) => this.add(text));
    const { size } = this.#unfinished;
    if (this.#ids.length - size >= Math.max(clearedAtOnceMin, size)) this.#ids = [...this.#unfinished.keys()];
  }

  #finish(entry: Finished): boolean {
    const { id, bytes, successor } = entry;
    if (!this.#unfinished.delete(id)) return false;
    this.#bytes -= bytes;
    countFinishedEntry(this.#state, entry, this.#clock.now());
    if (successor) this.add(successor);
    return true;
  }

  #indexAfter(id: number): number {
    let [low, high] = [0, this.#ids.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((this.#ids[middle] as number) <= id) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
