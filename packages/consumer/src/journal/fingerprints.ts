import { DurableQueue, type QueueItemRef, queueKind, unbounded, parseStoredItem } from "@drasi-agent-router/runtime";
import { z } from "zod";
import { type AgentContext, storageKey } from "../context.ts";

export interface DuplicateMemory {
  /** How many changes' fingerprints are remembered, at least. */
  readonly countMax: number;
  readonly ageMsMax: number;
}

type Sighting = readonly [fingerprint: string, journalId: number];

interface Page extends QueueItemRef {
  readonly at: number;
  readonly fingerprints: string[];
}

const kind = queueKind({ name: "agent's fingerprints", version: 1, schema: z.object({}) }, () => ({}));
/** Forgetting is put off until this many can go in one write. */
const forgetAtOnce = 100;

/**
 * Remembers which journal item first carried each fingerprint. A sighting is stored before its item can finish,
 * so whoever holds the journal after a crash tells first copies from later ones in the same way.
 */
export class Fingerprints {
  readonly #queue: DurableQueue<object>;
  readonly #memory: DuplicateMemory;
  readonly #first = new Map<string, { readonly journalId: number; readonly page: Page }>();
  readonly #pages = new Set<Page>();
  /** A wake need not wait for these to be stored. */
  readonly #unstored = new Map<string, number>();
  #lastPageId = -1;
  #rollbacksSeen = 0;

  constructor(context: AgentContext, memory: DuplicateMemory) {
    this.#queue = new DurableQueue({ storage: context.backend, key: storageKey(context, "seen"), kind });
    this.#memory = memory;
  }

  /** Learns what other holders of the journal have seen. What was not stored is found again in the journal. */
  async catchUp(): Promise<void> {
    this.#unstored.clear();
    await this.#queue.refresh();
    await this.#readNewPages();
  }

  /** Given sightings in journal order, gives the IDs of the later copies among them. */
  duplicatesAmong(sightings: readonly Sighting[]): Set<number> {
    const oldestMs = this.#oldestMs();
    const duplicates = new Set<number>();
    for (const [fingerprint, journalId] of sightings) {
      const known = this.#first.get(fingerprint);
      const firstId =
        this.#unstored.get(fingerprint) ?? (known && known.page.at > oldestMs ? known.journalId : undefined);
      if (firstId === undefined) this.#unstored.set(fingerprint, journalId);
      else if (firstId < journalId) duplicates.add(journalId);
    }
    return duplicates;
  }

  /** Stores the new sightings, if there are at least this many. Call it before any item finishes. */
  async store(countMin = 1): Promise<void> {
    if (this.#unstored.size < countMin) return;
    await this.#queue.append([JSON.stringify([...this.#unstored])], unbounded);
    await this.#readNewPages();
    this.#unstored.clear();
    await this.#forget(this.#oldestMs());
  }

  #oldestMs(): number {
    return this.#queue.storage.clock.now() - this.#memory.ageMsMax;
  }

  async #readNewPages(): Promise<void> {
    if (this.#queue.rollbacks !== this.#rollbacksSeen) {
      // The store has lost some sightings, and the journal's IDs will be used again.
      [this.#rollbacksSeen, this.#lastPageId] = [this.#queue.rollbacks, -1];
      this.#first.clear();
      this.#pages.clear();
    }
    for (const { text, ...item } of await this.#queue.scan(this.#lastPageId, unbounded)) {
      const sightings = parseStoredItem<Sighting[]>("agent's fingerprints", text);
      const page = { ...item, fingerprints: sightings.map(([fingerprint]) => fingerprint) };
      for (const [fingerprint, journalId] of sightings) this.#first.set(fingerprint, { journalId, page });
      this.#pages.add(page);
      this.#lastPageId = item.id;
    }
  }

  async #forget(oldestMs: number): Promise<void> {
    const spent: Page[] = [];
    let count = 0;
    for (const page of this.#pages) {
      const left = this.#first.size - count - page.fingerprints.length;
      if (page.at > oldestMs && left < this.#memory.countMax) break;
      spent.push(page);
      count += page.fingerprints.length;
    }
    if (count < Math.min(forgetAtOnce, Math.max(1, this.#memory.countMax))) return;
    await this.#queue.commit({ finish: spent });
    for (const page of spent) {
      this.#pages.delete(page);
      for (const each of page.fingerprints) if (this.#first.get(each)?.page === page) this.#first.delete(each);
    }
  }
}
