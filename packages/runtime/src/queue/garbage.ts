import pLimit from "p-limit";
import { freshReads } from "../storage/fresh-reads.ts";
import type { Control } from "./control.ts";
import type { QueueFiles } from "./queue-files.ts";

const deletesInFlightMax = 8;
/** Up to this many deleted keys may stay listed until the next write. Another process may delete them once more. */
const deletedButListedMax = 16;

export interface GarbageList {
  /** As this process last read or wrote it. */
  listed(): readonly string[];
  /** Makes a write of the control document, which calls `unlistDeleted` as every write does. */
  write(): Promise<void>;
}

/** Deletes the documents that a control document lists as garbage. What could not be deleted stays on the list. */
export class GarbageCollector {
  /** Never rejects. Calls that overlap share the work. */
  readonly collect: () => Promise<void>;
  readonly #files: QueueFiles;
  readonly #list: GarbageList;
  readonly #deleted = new Set<string>();
  #hasUnlisted = false;
  #isStopped = false;

  constructor(files: QueueFiles, list: GarbageList) {
    this.#files = files;
    this.#list = list;
    this.collect = freshReads(async () => {
      await this.#deleteAll(new Set(list.listed()));
      await this.#storeProgress();
    });
  }

  /** Takes what was deleted off the list, in a draft of the next write. */
  unlistDeleted(control: Control<unknown>): void {
    control.garbage = control.garbage.filter((suffix) => !this.#deleted.has(suffix));
  }

  /** After a rollback, what was listed may be in use again. */
  stop(): void {
    this.#isStopped = true;
  }

  /**
   * Only this object knows what it has deleted, so any other would delete it all again. A few deletes can go with the
   * next write, but not an object's first: many queues are opened for one call, and make no next write.
   */
  async #storeProgress(): Promise<void> {
    if (this.#isStopped || this.#deleted.size <= (this.#hasUnlisted ? deletedButListedMax : 0)) return;
    this.#hasUnlisted = true;
    await this.#list.write().catch(() => {});
  }

  async #deleteAll(listed: ReadonlySet<string>): Promise<void> {
    for (const suffix of this.#deleted) if (!listed.has(suffix)) this.#deleted.delete(suffix);
    const left = [...listed].filter((suffix) => !this.#deleted.has(suffix));
    if (left.length === 0) return;
    let hasFailed = false;
    await pLimit(deletesInFlightMax).map(left, async (suffix) => {
      if (hasFailed || this.#isStopped) return;
      try {
        await this.#files.delete(suffix);
        this.#deleted.add(suffix);
      } catch {
        hasFailed = true;
      }
    });
  }
}
