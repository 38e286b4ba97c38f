import { freshReads } from "../storage/fresh-reads.ts";
import type { Control } from "./control.ts";
import type { QueueFiles } from "./queue-files.ts";

const deletesInFlightMax = 8;

/** Deletes the documents that a control document lists as garbage. What could not be deleted stays on the list. */
export class GarbageCollector {
  /** Never rejects. Calls that overlap share the work. */
  readonly collect: () => Promise<void>;
  readonly #files: QueueFiles;
  readonly #deleted = new Set<string>();
  #isStopped = false;

  constructor(files: QueueFiles, listed: () => readonly string[]) {
    this.#files = files;
    this.collect = freshReads(() => this.#deleteAll(new Set(listed())));
  }

  /** Takes what was deleted off the list, in a draft of the next write. */
  unlistDeleted(control: Control<unknown>): void {
    control.garbage = control.garbage.filter((suffix) => !this.#deleted.has(suffix));
  }

  /** After a rollback, what was listed may be in use again. */
  stop(): void {
    this.#isStopped = true;
  }

  async #deleteAll(listed: ReadonlySet<string>): Promise<void> {
    for (const suffix of this.#deleted) if (!listed.has(suffix)) this.#deleted.delete(suffix);
    const left = [...listed].filter((suffix) => !this.#deleted.has(suffix));
    for (let from = 0; from < left.length && !this.#isStopped; from += deletesInFlightMax) {
      const results = await Promise.allSettled(
        left.slice(from, from + deletesInFlightMax).map(async (suffix) => {
          await this.#files.delete(suffix);
          this.#deleted.add(suffix);
        }),
      );
      if (results.some(({ status }) => status === "rejected")) return;
    }
  }
}
