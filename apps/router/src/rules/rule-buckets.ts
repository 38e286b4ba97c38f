import type { Subscriber } from "@drasi-agent-router/contracts";
import {
  backoffMs,
  describeError,
  type Logger,
  SharedDocument,
  type Storage,
  StorageError,
  sleep,
} from "@drasi-agent-router/runtime";
import pLimit from "p-limit";
import {
  auditBucket,
  type Bucket,
  bucketFormat,
  bucketOf,
  type Manifest,
  manifestFormat,
  newBucketCount,
  ruleKey,
  type SubscriberEntry,
} from "./rule-format.ts";
import { RuleTable } from "./rule-table.ts";

export interface RuleBucketsOptions {
  readonly routerId: string;
  readonly storage: Storage;
  readonly log: Logger;
}

const readsInFlightMax = 32;
const settleBackoff = { initialMs: 100, maxMs: 5_000 };

/** The stored rules, and the table that follows them. Nothing enters the table before it is durable. */
export class RuleBuckets {
  readonly table: RuleTable = new RuleTable();
  readonly #options: RuleBucketsOptions;
  readonly #documents: SharedDocument<Bucket>[];
  /** Buckets with a write that may have landed, or may yet, without the table's knowledge. */
  readonly #doubtful = new Set<SharedDocument<Bucket>>();
  readonly #closing = new AbortController();
  #settling: Promise<void> | undefined;

  /** Loads every rule, or rejects with a `StorageError`. */
  static async open(options: RuleBucketsOptions): Promise<RuleBuckets> {
    const { routerId, storage } = options;
    const key = ruleKey(routerId, "manifest");
    const initial = (): Manifest => ({ layout: null });
    const manifest = new SharedDocument({ storage, key, format: manifestFormat, initial });
    const { layout } = await manifest.read();
    if (layout && layout.router_id !== routerId) {
      throw new StorageError(
        "corrupt",
        `The rule manifest stored at "${key}" is another router's. It was left as it is.`,
      );
    }
    // Buckets are read even without a manifest, so that losing that one key cannot empty the table.
    const buckets = new RuleBuckets(options, layout?.bucket_count ?? newBucketCount);
    await buckets.#load();
    if (!layout) {
      await manifest.update((draft) => {
        draft.layout ??= { router_id: routerId, bucket_count: newBucketCount };
      });
    }
    return buckets;
  }

  private constructor(options: RuleBucketsOptions, bucketCount: number) {
    this.#options = options;
    this.#documents = Array.from(
      { length: bucketCount },
      (_, index) =>
        new SharedDocument<Bucket>({
          storage: options.storage,
          key: ruleKey(options.routerId, index),
          format: bucketFormat,
          initial: () => ({ fence: 0, subscribers: [] }),
          onContent: (bucket) => this.table.replaceBucket(index, bucket),
        }),
    );
  }

  indexOf(subscriber: Subscriber): number {
    return bucketOf(subscriber, this.#documents.length);
  }

  /** Brings the table up to one bucket as it stood at some moment after this call. */
  async reload(index: number): Promise<void> {
    await this.#documents[index]?.read();
  }

  /** Changes one subscriber's entry in one write, on the terms of `SharedDocument.update`. */
  async change<Result>(subscriber: Subscriber, change: (entry: SubscriberEntry) => Result): Promise<Result> {
    const { namespace, app_id, agent_name } = subscriber;
    const document = this.#documents[this.indexOf(subscriber)] as SharedDocument<Bucket>;
    try {
      return await document.update((bucket) => {
        const { subscribers } = bucket;
        const found = subscribers.find(({ id }) => id[2] === agent_name && id[1] === app_id && id[0] === namespace);
        const entry = found ?? { id: [namespace, app_id, agent_name], rules: [] };
        const result = change(entry);
        const isKept = entry.rules.length > 0 || entry.retired_at_ms !== undefined;
        if (isKept && !found) subscribers.push(entry);
        if (!isKept && found) subscribers.splice(subscribers.indexOf(found), 1);
        bucket.fence++;
        return result;
      });
    } catch (error) {
      if (error instanceof StorageError && error.code === "unavailable") {
        this.#doubtful.add(document);
        this.#settling ??= this.#settle();
      }
      throw error;
    }
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#settling;
  }

  async #load(): Promise<void> {
    const bucketCount = this.#documents.length;
    const limit = pLimit(readsInFlightMax);
    try {
      await limit.map(this.#documents, async (document, index) => {
        auditBucket(await document.read(), { key: ruleKey(this.#options.routerId, index), index, bucketCount });
      });
    } finally {
      limit.clearQueue();
    }
  }

  /** A read would miss a write that is still on its way. A write of our own shuts it out, and shows what stands. */
  async #settle(): Promise<void> {
    const { storage, log } = this.#options;
    const { signal } = this.#closing;
    for (let round = 1; this.#doubtful.size > 0 && !signal.aborted; round++) {
      await sleep(storage.clock, backoffMs(settleBackoff, round, storage.random), signal);
      for (const document of Array.from(this.#doubtful)) {
        if (signal.aborted) break;
        this.#doubtful.delete(document);
        try {
          await document.update((bucket) => bucket.fence++);
        } catch (error) {
          this.#doubtful.add(document);
          log.warn({ cause: describeError(error) }, "Cannot yet tell whether a change to rules was stored.");
          if (error instanceof StorageError && error.code === "unavailable") break;
        }
      }
    }
    this.#settling = undefined;
  }
}
