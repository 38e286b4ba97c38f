import { parseStoredItem } from "@drasi-agent-router/runtime";
import { receiptOf } from "./receipt.ts";
import type { JournalRecord } from "./record.ts";
import type { SeenStore } from "./seen-store.ts";

export interface DuplicateMemory {
  /** How many changes' fingerprints are remembered, at least. */
  readonly countMax: number;
  readonly ageMsMax: number;
}

/** A page, one item of the queue, is a list of these. */
type StoredSighting = readonly [fingerprint: string, journalId: number];

interface Sighting {
  readonly journalId: number;
  /** The page that holds it, and when that was stored. */
  readonly pageId: number;
  readonly at: number;
}

/** Forgetting is put off until this many can go in one write. */
const forgetAtOnce = 500;
const forgetBounds = { itemsMax: 1_000, bytesMax: 64 * 1024 };
const readBounds = { itemsMax: 2_000, bytesMax: 512 * 1024 };
/** More than a holder lets gather before it forgets them. */
const spareInMemoryMax = 4 * forgetAtOnce;

/** Every fingerprint that is stored, a page at a time. */
export async function* storedFingerprints(seen: SeenStore): AsyncGenerator<string[]> {
  await seen.refresh();
  for await (const { text } of seen.queue.items()) {
    yield parseStoredItem<StoredSighting[]>("agent's fingerprints", text).map(([fingerprint]) => fingerprint);
  }
}

/**
 * Remembers which journal item first carried each fingerprint. A sighting is stored before its item can finish,
 * so whoever holds the journal after a crash tells first copies from later ones in the same way.
 */
export class Fingerprints {
  readonly #seen: SeenStore;
  readonly #memory: DuplicateMemory;
  /** In the order of their pages. */
  readonly #first = new Map<string, Sighting>();
  /** A wake need not wait for these to be stored. */
  readonly #unstored = new Map<string, number>();
  #lastPageId = -1;
  #rollbacksSeen = 0;
  /** No sighting is older than this, so the map need not be walked to find one that has expired. */
  #oldestAt = Number.POSITIVE_INFINITY;

  constructor(seen: SeenStore, memory: DuplicateMemory) {
    this.#seen = seen;
    this.#memory = memory;
  }

  /** Learns what other holders of the journal have seen. What was not stored is found again in the journal. */
  async catchUp(): Promise<void> {
    this.#unstored.clear();
    await this.#seen.refresh();
    await this.#readNewPages();
  }

  /** Notes entries, given in journal order, and their delivery numbers. Gives the IDs of the later copies among them. */
  duplicatesAmong(reads: readonly { entry: { id: number }; record: JournalRecord }[]): Set<number> {
    const expiredAt = this.#expiredAt();
    const duplicates = new Set<number>();
    for (const { entry, record } of reads) {
      this.#seen.note(receiptOf(record.drasidelivery, record.data));
      const known = this.#first.get(record.fingerprint);
      const firstId =
        this.#unstored.get(record.fingerprint) ?? (known && known.at > expiredAt ? known.journalId : undefined);
      if (firstId === undefined) this.#unstored.set(record.fingerprint, entry.id);
      else if (firstId < entry.id) duplicates.add(entry.id);
    }
    return duplicates;
  }

  /** Stores what has been noted. Call it before any item finishes. */
  async store(): Promise<void> {
    if (this.#unstored.size === 0) return this.#seen.flush();
    await this.#seen.append(JSON.stringify([...this.#unstored]));
    await this.#readNewPages();
    this.#unstored.clear();
    await this.#forget();
  }

  /** Keeps what waits in memory to be stored, and so the size of a page, within bounds. */
  async storeIfOver(count: number): Promise<void> {
    if (Math.max(this.#unstored.size, this.#seen.unstoredCount) >= count) await this.store();
  }

  #expiredAt(): number {
    return this.#seen.queue.storage.clock.now() - this.#memory.ageMsMax;
  }

  async #readNewPages(): Promise<void> {
    const { queue } = this.#seen;
    for (;;) {
      const pages = await queue.scan(this.#lastPageId, readBounds);
      if (queue.rollbacks !== this.#rollbacksSeen) {
        // The store has lost some sightings, and the journal's IDs will be used again.
        [this.#rollbacksSeen, this.#lastPageId] = [queue.rollbacks, -1];
        this.#first.clear();
        continue;
      }
      if (pages.length === 0) return;
      for (const { id: pageId, at, text } of pages) {
        for (const [fingerprint, journalId] of parseStoredItem<StoredSighting[]>("agent's fingerprints", text)) {
          this.#first.delete(fingerprint);
          this.#first.set(fingerprint, { journalId, pageId, at });
        }
        this.#lastPageId = pageId;
        this.#oldestAt = Math.min(this.#oldestAt, at);
      }
      // What another holder has forgotten meanwhile is gone from the store, and would otherwise stay here.
      this.#dropFirst(this.#first.size - this.#memory.countMax - spareInMemoryMax);
    }
  }

  async #forget(): Promise<void> {
    const { queue } = this.#seen;
    const [{ countMax }, expiredAt] = [this.#memory, this.#expiredAt()];
    const countMin = Math.min(forgetAtOnce, Math.max(1, countMax));
    if (this.#first.size - countMax < countMin && this.#oldestAt > expiredAt) return;
    let [spare, firstKeptPageId] = [0, this.#lastPageId + 1];
    for (const { pageId, at } of this.#first.values()) {
      if (at > expiredAt && this.#first.size - spare <= countMax) {
        firstKeptPageId = pageId;
        break;
      }
      spare++;
    }
    if (spare < countMin) return;
    for (let mayBeMore = true; mayBeMore && queue.rollbacks === this.#rollbacksSeen; ) {
      const pages = await queue.scan(-1, forgetBounds);
      const finish = pages.filter(({ id }) => id < firstKeptPageId);
      if (finish.length > 0 && queue.rollbacks === this.#rollbacksSeen) await queue.commit({ finish });
      mayBeMore = finish.length > 0 && finish.length === pages.length;
    }
    this.#dropFirst(spare);
  }

  #dropFirst(count: number): void {
    if (count <= 0) return;
    let left = count;
    this.#oldestAt = Number.POSITIVE_INFINITY;
    for (const [fingerprint, { at }] of this.#first) {
      if (left-- === 0) return void (this.#oldestAt = at);
      this.#first.delete(fingerprint);
    }
  }
}
