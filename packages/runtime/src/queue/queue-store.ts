import { SharedDocument, type Storage } from "../storage/shared-document.ts";
import { type Control, type Overflow, partSuffixes, type QueueKind } from "./control.ts";
import { GarbageCollector } from "./garbage.ts";
import { LeaseWatch } from "./lease-watch.ts";
import { isLive, nextPage, openNextSegment, type Page, segmentPage } from "./pages.ts";
import { type MissingFile, QueueFiles } from "./queue-files.ts";

export interface QueueOptions<State> {
  readonly storage: Storage;
  readonly key: string;
  readonly kind: QueueKind<State>;
  /** For the segments kept in memory while the queue has items. The default is 8 MiB. */
  readonly cacheBytesMax?: number;
}

/** The most that one write appends. */
export const groupWeightMax: number = 256 * 1024;
/** Every commit rewrites the open segment, so it is sealed while small. */
const sealWeight = 16 * 1024;
/** A process without the lease keeps this much of what it seals, for a reader close behind the writer. */
const sealedBytesCachedMax = 128 * 1024;
/** Far longer than any write can stay in flight. */
const uploadAgeMsMax = 10 * 60_000;

/** One process's view of a queue's documents, and the upkeep that goes with each write. */
export class QueueStore<State> {
  readonly key: string;
  readonly leaseWatch: LeaseWatch;
  readonly #options: QueueOptions<State>;
  readonly #document: SharedDocument<Control<State>>;
  #files: QueueFiles;
  #garbage: GarbageCollector;
  #latest: Control<State>;
  #sealed: Page | undefined;
  #rollbacks = 0;
  /** What was known just before the last rollback, and the open segment just after it. */
  #lastRollback: { readonly before: Control<State>; openNumber?: number } | undefined;

  constructor(options: QueueOptions<State>) {
    const { storage, key, kind } = options;
    this.key = key;
    this.leaseWatch = new LeaseWatch(storage.clock, () => this.#onRollback());
    this.#options = options;
    [this.#files, this.#garbage] = this.#openFiles();
    this.#latest = kind.initial();
    this.#document = new SharedDocument({
      storage,
      key,
      format: kind.format,
      initial: () => kind.initial(),
      prepare: (control) => this.#prepare(control),
      groupWeightMax,
      onContent: (control) => this.#onContent(control),
      onRollback: () => this.leaseWatch.reportRollback(),
    });
  }

  get latest(): Control<State> {
    return this.#latest;
  }

  get rollbacks(): number {
    return this.#rollbacks;
  }

  /** Take it together with `latest`: a rollback replaces both. */
  get files(): QueueFiles {
    return this.#files;
  }

  async refresh(): Promise<Control<State>> {
    await this.#document.read();
    return this.#latest;
  }

  update<Result>(change: (draft: Control<State>) => Result | Promise<Result>, weight = 0): Promise<Result> {
    return this.#document.update(change, weight);
  }

  collectGarbage(): Promise<void> {
    return this.#garbage.collect();
  }

  async isUploading({ number }: Overflow, at: number): Promise<boolean> {
    return (await this.refresh()).uploads.started.some((upload) => upload.number === number && upload.at === at);
  }

  /** Whether this process saw every item of the document finish, in a write that a rollback then undid. */
  sawFinished({ suffix, page }: MissingFile): boolean {
    if (!this.#lastRollback) return false;
    const { before, openNumber = 0 } = this.#lastRollback;
    if (!page) return before.garbage.includes(suffix);
    return page.to <= openNumber && page.to <= (nextPage(before, page.from)?.from ?? 0);
  }

  #openFiles(): [QueueFiles, GarbageCollector] {
    const { storage, key, cacheBytesMax = 8 * 1024 * 1024 } = this.#options;
    const files = new QueueFiles(storage.state, key, cacheBytesMax);
    const list = { listed: () => this.#latest.garbage, write: () => this.update(() => {}) };
    return [files, new GarbageCollector(files, list)];
  }

  #onContent(control: Control<State>): void {
    this.#latest = control;
    if (this.#lastRollback) this.#lastRollback.openNumber ??= control.open.number;
    this.#files.cache.prune(control);
    this.leaseWatch.see(control.lease);
  }

  /** Segment and upload numbers will be used again. Calls still in flight can fill only the old cache. */
  #onRollback(): void {
    this.#rollbacks++;
    this.#lastRollback = { before: this.#latest };
    this.#garbage.stop();
    [this.#files, this.#garbage] = this.#openFiles();
  }

  async #prepare(control: Control<State>): Promise<void> {
    const files = this.#files;
    this.#garbage.unlistDeleted(control);
    const [kept, oldestMs] = [control.uploads.started, this.#options.storage.clock.now() - uploadAgeMsMax];
    control.uploads.started = kept.filter((upload) => upload.at > oldestMs);
    control.garbage.push(...kept.filter((upload) => upload.at <= oldestMs).flatMap(partSuffixes));

    // This process may have been so slow to seal that it wrote a segment which others had finished and deleted.
    if (this.#sealed && this.#sealed.from < control.open.number && !isLive(control, this.#sealed)) {
      await files.delete(this.#sealed.suffix).catch(() => {});
    }
    this.#sealed = undefined;
    if (control.open.weight >= sealWeight) await this.#seal(control, files);
  }

  /**
   * A committed open segment that is full is never altered: every writer seals it first. So all who race to write
   * its key write the same text, and no one but the winner of the control document has added anything.
   */
  async #seal(control: Control<State>, files: QueueFiles): Promise<void> {
    const { number, entries, weight } = control.open;
    const page = (this.#sealed = segmentPage(number));
    const isWanted = async (): Promise<boolean> =>
      JSON.stringify((await this.refresh()).open) === JSON.stringify(control.open);
    await files.writePage(page, { entries }, isWanted);
    const willBeRead = this.leaseWatch.isHeldHere || files.cache.bytes + weight <= sealedBytesCachedMax;
    if (willBeRead) files.cache.add(page, { entries });
    openNextSegment(control);
  }
}
