import { StorageError } from "../errors.ts";
import { storedBytes } from "../storage/document-format.ts";
import { SharedDocument, type Storage } from "../storage/shared-document.ts";
import {
  type Control,
  isFinished,
  marksOf,
  nextSegment,
  openNextSegment,
  partSuffixes,
  type QueueKind,
  segmentOf,
  segmentSlots,
  segmentSuffix,
} from "./control.ts";
import { addEntries, finishItem, hasRoom, type QueueBounds, type QueueItemRef, type Weighed } from "./entries.ts";
import { partLengthMax, QueueFiles } from "./queue-files.ts";

export interface QueueItem extends QueueItemRef {
  readonly at: number;
  readonly text: string;
}

export interface QueueChange<State, Result> {
  readonly finish?: readonly QueueItemRef[];
  /** Runs first, and may throw to refuse the whole change. */
  guard?(control: Control<State>): void;
  /** Alters the owner's state in the same write. Is given the items that were not finished before. */
  change?(state: State, finished: readonly QueueItemRef[]): Result;
}

export interface DurableQueueOptions<State> {
  readonly storage: Storage;
  readonly key: string;
  readonly kind: QueueKind<State>;
}

export const pageBounds: QueueBounds = { itemsMax: 500, bytesMax: 4 * 1024 * 1024 };

// Weights are stored bytes. Every commit rewrites the open segment, so it is sealed while small.
const sealWeight = 16 * 1024;
const groupWeightMax = 256 * 1024;
const entryWeight = 64;
/** Far longer than any write can stay in flight. */
const uploadAgeMsMax = 10 * 60_000;

/**
 * A bounded log whose items finish in any order. Any number of processes may append, read and finish.
 * Methods reject with a `StorageError`; after code `unavailable` a change may have been made, or may yet be.
 */
export class DurableQueue<State> {
  readonly storage: Storage;
  readonly #key: string;
  readonly #document: SharedDocument<Control<State>>;
  readonly #files: QueueFiles;
  readonly #deleted = new Set<string>();
  #latest: Control<State>;
  #sealed: number | undefined;

  constructor({ storage, key, kind }: DurableQueueOptions<State>) {
    this.storage = storage;
    this.#key = key;
    this.#files = new QueueFiles(storage.state, key);
    this.#latest = kind.initial();
    this.#document = new SharedDocument({
      storage,
      key,
      format: kind.format,
      initial: () => kind.initial(),
      prepare: (control) => this.#prepare(control),
      groupWeightMax,
      onContent: (control) => {
        this.#latest = control;
        if (control.items === 0) this.#files.forgetSegments();
      },
    });
  }

  /** The control document as this process last read or wrote it. */
  get latest(): Readonly<Control<State>> {
    return this.#latest;
  }

  /** As of `latest`: the unfinished items, their bytes, and how many items were ever appended. */
  get totals(): { readonly items: number; readonly bytes: number; readonly appended: number } {
    const { items, bytes, appended } = this.#latest;
    return { items, bytes, appended };
  }

  /** The owner's state, as of `latest`. */
  get state(): Readonly<State> {
    return this.#latest.state;
  }

  /** Who took the lease and has not released it, as of `latest`. It may have run out. */
  get holder(): { readonly name: string; readonly until: number } | undefined {
    const { holder, until } = this.#latest.lease;
    return holder === null ? undefined : { name: holder, until };
  }

  /** How often the store was found to have gone back. Each time, the IDs that were read before lose their meaning. */
  get rollbacks(): number {
    return 0;
  }

  get needsCompaction(): boolean {
    return false;
  }

  async compact(): Promise<boolean> {
    return false;
  }

  /** The unfinished items among these, oldest first, as of `latest`. */
  async read(ids: readonly number[]): Promise<QueueItem[]> {
    const items: QueueItem[] = [];
    for (const id of [...new Set(ids)].sort((a, b) => a - b)) {
      if (isFinished(this.#latest, id)) continue;
      const [item] = await this.scan(id - 1, { itemsMax: 1, bytesMax: 1 });
      if (item?.id === id) items.push(item);
    }
    return items;
  }

  async refresh(): Promise<Readonly<Control<State>>> {
    await this.#document.read();
    return this.#latest;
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
      const added = await this.#document.update((control) => {
        admit?.(control.state);
        return addEntries(control, chunk, bounds);
      }, weight);
      taken += added;
      if (added < chunk.length) break;
    }
    return taken;
  }

  /** Unfinished items with IDs above `afterId`, oldest first, as of `latest`. The item that passes a bound is the last. */
  async scan(afterId: number, bounds: QueueBounds): Promise<QueueItem[]> {
    const control = this.#latest;
    const items: QueueItem[] = [];
    let bytes = 0;
    let segment = nextSegment(control, segmentOf(afterId + 1));
    for (; segment <= control.open.number; segment = nextSegment(control, segment + 1)) {
      const first = segment * segmentSlots;
      const held = segment === control.open.number ? control.open : await this.#files.readSegment(segment);
      if (!held) {
        await this.#expectGone((fresh) => nextSegment(fresh, segment) !== segment);
        continue;
      }
      const marks = marksOf(control, segment);
      for (const [index, entry] of held.entries.entries()) {
        const id = first + index;
        if (entry === null || id <= afterId || (marks >> BigInt(index)) & 1n) continue;
        const [at, length, content] = entry;
        const overflow = typeof content === "string" ? undefined : content;
        const text = typeof content === "string" ? content : await this.#files.readOverflow(content);
        if (text === undefined) {
          await this.#expectGone((fresh) => isFinished(fresh, id));
          continue;
        }
        items.push({ id, at, bytes: length, text, overflow });
        bytes += length;
        if (items.length >= bounds.itemsMax || bytes >= bounds.bytesMax) return items;
      }
    }
    // Whoever works until the queue is empty would otherwise never stop.
    if (afterId < 0 && items.length === 0 && control.items > 0 && control === this.#latest) {
      throw new StorageError("corrupt", `The queue "${this.#key}" counts items that it does not hold.`);
    }
    return items;
  }

  /** Every unfinished item with an ID above `afterId`, oldest first, read a page at a time. */
  async *items(afterId = -1): AsyncGenerator<QueueItem> {
    for (let page = await this.scan(afterId, pageBounds); page.length > 0; ) {
      yield* page;
      page = await this.scan((page.at(-1) as QueueItem).id, pageBounds);
    }
  }

  /** Finishes items and changes the owner's state in one write. Finishing an item twice does nothing. */
  async commit<Result = void>({ finish = [], ...hooks }: QueueChange<State, Result>): Promise<Result> {
    const result = await this.#document.update(async (control) => {
      const sized: [QueueItemRef, number][] = [];
      for (const item of new Map(finish.map((each) => [each.id, each])).values()) {
        if (!isFinished(control, item.id)) sized.push([item, await this.#sizeOf(control, segmentOf(item.id))]);
      }
      hooks.guard?.(control);
      for (const [item, segmentSize] of sized) finishItem(control, item, segmentSize);
      return hooks.change?.(
        control.state,
        sized.map(([item]) => item),
      );
    });
    await this.#deleteGarbage();
    return result as Result;
  }

  async #nextChunk(texts: readonly string[], from: number, bounds: QueueBounds): Promise<Weighed[]> {
    const at = this.storage.clock.now();
    const chunk: Weighed[] = [];
    let total = 0;
    for (let index = from; index < texts.length; index++) {
      const text = texts[index] as string;
      const weight = text.length > groupWeightMax ? Number.POSITIVE_INFINITY : entryWeight + storedBytes(text);
      if (weight > groupWeightMax && chunk.length === 0) return this.#upload(text, bounds);
      if ((total += weight) > groupWeightMax) break;
      chunk.push({ entry: [at, Buffer.byteLength(text), text], weight });
    }
    return chunk;
  }

  async #upload(text: string, bounds: QueueBounds): Promise<Weighed[]> {
    const at = this.storage.clock.now();
    const bytes = Buffer.byteLength(text);
    const overflow = await this.#document.update((control) => {
      if (!hasRoom(control, bytes, bounds)) return undefined;
      const started = { number: control.uploads.next++, parts: Math.ceil(text.length / partLengthMax) };
      control.uploads.started.push({ ...started, at });
      return started;
    });
    if (!overflow) return [];
    await this.#files.writeOverflow(overflow, text);
    return [{ entry: [at, bytes, overflow], weight: entryWeight }];
  }

  /**
   * A committed open segment that is full is never altered: every writer seals it first. So all who race to write
   * its key write the same text, and no one but the winner of the control document has added anything.
   */
  async #prepare(control: Control<State>): Promise<void> {
    control.garbage = control.garbage.filter((suffix) => !this.#deleted.has(suffix));
    const [kept, oldestMs] = [control.uploads.started, this.storage.clock.now() - uploadAgeMsMax];
    control.uploads.started = kept.filter((upload) => upload.at > oldestMs);
    control.garbage.push(...kept.filter((upload) => upload.at <= oldestMs).flatMap(partSuffixes));

    // This process may have been so slow to seal that it wrote a segment which others had finished and deleted.
    if (this.#sealed !== undefined && nextSegment(control, this.#sealed) !== this.#sealed) {
      await this.#files.delete(segmentSuffix(this.#sealed)).catch(() => {});
    }
    this.#sealed = undefined;
    if (control.open.weight < sealWeight) return;
    const { number, entries, weight } = control.open;
    this.#sealed = number;
    await this.#files.writeSegment(number, { entries });
    if (weight < 2 * sealWeight) this.#files.cache(number, { entries });
    openNextSegment(control);
  }

  async #sizeOf(control: Control<State>, segment: number): Promise<number> {
    const size = segment === control.open.number ? control.open.entries.length : await this.#files.segmentSize(segment);
    if (size !== undefined) return size;
    throw new StorageError("unavailable", `A segment of "${this.#key}" was finished by another process meanwhile.`);
  }

  /** A missing document is fine if another process has since finished what it held. */
  async #expectGone(isGone: (fresh: Control<State>) => boolean): Promise<void> {
    if (isGone(await this.#document.read())) return;
    throw new StorageError("corrupt", `A document of the queue "${this.#key}" is missing from the state store.`);
  }

  /** The next write takes what was deleted off the list. What could not be deleted stays on it. */
  async #deleteGarbage(): Promise<void> {
    const listed = new Set(this.#latest.garbage);
    for (const suffix of this.#deleted) if (!listed.has(suffix)) this.#deleted.delete(suffix);
    for (const suffix of listed) {
      if (this.#deleted.has(suffix)) continue;
      try {
        await this.#files.delete(suffix);
      } catch {
        return;
      }
      this.#deleted.add(suffix);
    }
  }
}
