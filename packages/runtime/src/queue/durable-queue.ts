import { StorageError } from "../errors.ts";
import type { Storage } from "../storage/shared-document.ts";
import { Compactor } from "./compactor.ts";
import type { Control } from "./control.ts";
import {
  addEntries,
  finishItems,
  hasRoom,
  type QueueBounds,
  type QueueItemRef,
  unbounded,
  type Weighed,
  weighed,
  weightOf,
} from "./entries.ts";
import type { LeaseWatch } from "./lease-watch.ts";
import { MissingFile, partLengthMax } from "./queue-files.ts";
import { groupWeightMax, type QueueOptions, QueueStore } from "./queue-store.ts";
import { locate, type QueueItem, readAfter, readAmong, type Snapshot } from "./reading.ts";
import { dropMissing } from "./repair.ts";

export type { QueueItem };

export interface QueueChange<State, Result> {
  readonly finish?: readonly QueueItemRef[];
  /** Runs first, and may throw to refuse the whole change. */
  guard?(control: Control<State>): void;
  /**
   * Alters the owner's state in the same write. Is given the items that were not finished before, and a way to append
   * items, past any bound, that together weigh no more than `appendWeight`.
   */
  change?(state: State, finished: readonly QueueItemRef[], append: (text: string) => void): Result;
  /** By `weightOf`, and at most `groupWeightMax`. */
  readonly appendWeight?: number;
}

export const pageBounds: QueueBounds = { itemsMax: 500, bytesMax: 4 * 1024 * 1024 };

/**
 * A bounded log whose items finish in any order. Any number of processes may append, read and finish.
 * Methods reject with a `StorageError`; after code `unavailable` a change may have been made, or may yet be.
 */
export class DurableQueue<State> {
  readonly storage: Storage;
  /** For `Lease`. */
  readonly leaseWatch: LeaseWatch;
  readonly #store: QueueStore<State>;
  readonly #compactor: Compactor<State>;
  #compacting: Promise<boolean> | undefined;

  constructor(options: QueueOptions<State>) {
    this.storage = options.storage;
    this.#store = new QueueStore(options);
    this.#compactor = new Compactor(this.#store, options.storage.clock);
    this.leaseWatch = this.#store.leaseWatch;
  }

  /** The control document as this process last read or wrote it. */
  get latest(): Readonly<Control<State>> {
    return this.#store.latest;
  }

  /** As of `latest`: the unfinished items, their bytes, and how many items were ever appended. */
  get totals(): { readonly items: number; readonly bytes: number; readonly appended: number } {
    const { items, bytes, appended } = this.latest;
    return { items, bytes, appended };
  }

  /** The owner's state, as of `latest`. */
  get state(): Readonly<State> {
    return this.latest.state;
  }

  /** Who took the lease and has not released it, as of `latest`. Only `Lease.take` can tell whether it has run out. */
  get holder(): { readonly name: string; readonly until: number } | undefined {
    const { holder, until } = this.latest.lease;
    return holder === null ? undefined : { name: holder, until };
  }

  /** How often the store was found to have gone back. Each time, the IDs that were read before lose their meaning. */
  get rollbacks(): number {
    return this.#store.rollbacks;
  }

  get needsCompaction(): boolean {
    return this.#compactor.isDue;
  }

  refresh(): Promise<Readonly<Control<State>>> {
    return this.#store.refresh();
  }

  /**
   * Appends in order, and resolves with how many were taken before the queue was full. A long append is several
   * writes, so a rejection may leave its first items in. `admit` runs in each write, and may throw to refuse it.
   */
  async append(texts: readonly string[], bounds: QueueBounds, admit?: (state: State) => void): Promise<number> {
    let taken = 0;
    while (taken < texts.length) {
      const chunk = await this.#nextChunk(texts, taken, bounds);
      if (chunk.length === 0) break;
      const weight = chunk.reduce((sum, each) => sum + each.weight, 0);
      const add = (control: Control<State>): number => {
        admit?.(control.state);
        return addEntries(control, chunk, bounds);
      };
      const added = await this.leaseWatch.makingWay(() => this.#store.update(add, weight));
      taken += added;
      if (added < chunk.length) break;
    }
    return taken;
  }

  /** Unfinished items with IDs above `afterId`, oldest first, as of `latest`. The item that passes a bound is the last. */
  scan(afterId: number, bounds: QueueBounds): Promise<QueueItem[]> {
    return this.#collect(async (snapshot, items) => {
      let bytes = items.reduce((sum, item) => sum + item.bytes, 0);
      await readAfter(snapshot, items.at(-1)?.id ?? afterId, (item) => {
        bytes += item.bytes;
        return items.push(item) < bounds.itemsMax && bytes < bounds.bytesMax;
      });
      // Otherwise a caller that reads until the queue is empty would loop for ever.
      if (afterId < 0 && items.length === 0 && snapshot.control.items > 0 && snapshot.control === this.latest) {
        throw new StorageError("corrupt", `The queue "${this.#store.key}" counts items that it does not hold.`);
      }
    });
  }

  /** The unfinished items among these, oldest first, as of `latest`. */
  read(ids: readonly number[]): Promise<QueueItem[]> {
    const rising = [...new Set(ids)].sort((a, b) => a - b);
    return this.#collect((snapshot, items) => {
      const left = rising.filter((id) => id > (items.at(-1)?.id ?? -1));
      return readAmong(snapshot, left, (item) => items.push(item));
    });
  }

  /** Every unfinished item with an ID above `afterId`, oldest first, read a page at a time. */
  async *items(afterId = -1): AsyncGenerator<QueueItem> {
    for (let page = await this.scan(afterId, pageBounds); page.length > 0; ) {
      yield* page;
      page = await this.scan((page.at(-1) as QueueItem).id, pageBounds);
    }
  }

  /**
   * Finishes items and changes the owner's state in one write. Finishing an item twice does nothing.
   * `onCommitted` is called as soon as that is durable, before what it made garbage is deleted.
   */
  async commit<Result = void>(change: QueueChange<State, Result>, onCommitted?: () => void): Promise<Result> {
    const { finish = [], appendWeight } = change;
    const [{ rollbacks }, at] = [this, this.storage.clock.now()];
    const apply = async (control: Control<State>): Promise<Result | undefined> => {
      const isStale = (): boolean => finish.length > 0 && this.rollbacks !== rollbacks;
      const found = await locate({ control, files: this.#store.files }, isStale() ? [] : finish);
      change.guard?.(control);
      if (isStale()) throw new StorageError("unavailable", `The store of "${this.#store.key}" went back meanwhile.`);
      for (const page of found.pages) finishItems(control, page);
      const append = (text: string): void => void addEntries(control, [weighed(text, at)], unbounded);
      return change.change?.(control.state, found.items, append);
    };
    const result = await this.#following(() => this.#store.update(apply, appendWeight));
    onCommitted?.();
    // A holder deletes its own garbage, and can undo that after a rollback. A process that stands by leaves it alone.
    if (finish.length > 0 || !this.leaseWatch.isHeldElsewhere) await this.#store.collectGarbage();
    return result as Result;
  }

  /**
   * Takes one bounded step toward a small control document, and resolves with false once there is little to gain.
   * Items keep their IDs. A release that does not know packs would take packed items for finished, so a queue that is
   * compacted needs a format version which such a release refuses.
   */
  async compact(): Promise<boolean> {
    if (!this.#compacting && !this.needsCompaction) return false;
    this.#compacting ??= this.#following((snapshot) => this.#compactor.step(snapshot)).finally(() => {
      this.#compacting = undefined;
    });
    return this.#compacting;
  }

  /**
   * Takes out the items whose documents are missing from the store, and resolves with how many those were. It reads
   * the whole queue. If any document is there but damaged, it rejects with code `corrupt` and changes nothing.
   */
  async repair(): Promise<number> {
    await this.#compactor.restoreReplaced();
    return dropMissing(this.#store, () => true);
  }

  /** `read` adds to `items`. It may be called again to go on from the last, in a newer snapshot. */
  async #collect(read: (snapshot: Snapshot, items: QueueItem[]) => Promise<void>): Promise<QueueItem[]> {
    for (;;) {
      const [items, rollbacks] = [[] as QueueItem[], this.rollbacks];
      await this.#following((snapshot) => read(snapshot, items));
      if (this.rollbacks === rollbacks) return items;
    }
  }

  /**
   * Runs `work` on the latest snapshot, and on a newer one if a document has been deleted since. A document is lost
   * only if the newer one still names it.
   */
  async #following<Result>(work: (snapshot: Snapshot) => Promise<Result>): Promise<Result> {
    const store = this.#store;
    const missed = new Set<string>();
    for (;;) {
      try {
        return await work({ control: store.latest, files: store.files });
      } catch (error) {
        if (!(error instanceof MissingFile)) throw error;
        if (missed.has(error.suffix)) await this.#mendAfterRollback(error);
        missed.add(error.suffix);
        await store.refresh();
      }
    }
  }

  /** A delete can land just after the store went back to a control document that still needs what was deleted. */
  async #mendAfterRollback(file: MissingFile): Promise<void> {
    const store = this.#store;
    if (await this.#compactor.restoreReplaced()) return;
    if (!store.sawFinished(file)) throw file;
    await dropMissing(store, (each) => store.sawFinished(each));
  }

  async #nextChunk(texts: readonly string[], from: number, bounds: QueueBounds): Promise<Weighed[]> {
    const at = this.storage.clock.now();
    const chunk: Weighed[] = [];
    let total = 0;
    for (let index = from; index < texts.length; index++) {
      const text = texts[index] as string;
      const item = text.length > groupWeightMax ? undefined : weighed(text, at);
      if (!item || (total += item.weight) > groupWeightMax) return index === from ? this.#upload(text, bounds) : chunk;
      chunk.push(item);
    }
    return chunk;
  }

  async #upload(text: string, bounds: QueueBounds): Promise<Weighed[]> {
    const store = this.#store;
    const at = this.storage.clock.now();
    const bytes = Buffer.byteLength(text);
    const overflow = await store.update((control) => {
      if (!hasRoom(control, bytes, bounds)) return undefined;
      const started = { number: control.uploads.next++, parts: Math.ceil(text.length / partLengthMax) };
      control.uploads.started.push({ ...started, at });
      return started;
    });
    if (!overflow) return [];
    await store.files.writeOverflow(overflow, text, () => store.isUploading(overflow, at));
    return [{ entry: [at, bytes, overflow], weight: weightOf(overflow) }];
  }
}
