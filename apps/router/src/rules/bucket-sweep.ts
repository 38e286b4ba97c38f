import { describeError, type Logger, type Storage, sleep } from "@drasi-agent-router/runtime";

export interface BucketSweepOptions {
  readonly storage: Storage;
  readonly log: Logger;
  readonly replicas?: boolean | undefined;
  readonly bucketCount: number;
  reload(index: number): Promise<void>;
  catchUp(): Promise<void>;
}

const bucketsPerRound = 16;
const roundMs = { amongReplicas: 1_000, alone: 5_000 };

/**
 * Reads buckets again in turn, to find what no request would show: that the store has gone back, or the change of a
 * replica that died between its two writes.
 */
export class BucketSweep {
  readonly #options: BucketSweepOptions;
  /** Without replicas, a bucket that was never written need not be read. */
  readonly #swept: Set<number>;
  /** A store that fails over loses its latest writes, so this one is read in every round. */
  #lastChanged: number | undefined;

  constructor(options: BucketSweepOptions) {
    this.#options = options;
    this.#swept = new Set(options.replicas ? Array(options.bucketCount).keys() : []);
  }

  noteChange(index: number): void {
    this.#swept.add(index);
    this.#lastChanged = index;
  }

  async run(closing: AbortSignal): Promise<void> {
    const { storage, log, replicas } = this.#options;
    const waitMs = replicas ? roundMs.amongReplicas : roundMs.alone;
    let left: number[] = [];
    while ((await sleep(storage.clock, waitMs, closing), !closing.aborted)) {
      if (left.length === 0) left = [...this.#swept];
      const indexes = new Set(left.splice(0, bucketsPerRound));
      if (this.#lastChanged !== undefined) indexes.add(this.#lastChanged);
      const reads = Array.from(indexes, (index) => this.#options.reload(index));
      // A replica that no event reaches would fall behind, and after a rollback would put back rules that had ended.
      for (const read of await Promise.allSettled([...reads, this.#options.catchUp()])) {
        if (read.status === "rejected") log.debug({ cause: describeError(read.reason) }, "Could not reread a bucket.");
      }
    }
  }
}
