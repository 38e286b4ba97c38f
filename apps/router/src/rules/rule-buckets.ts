import type { Subscriber } from "@drasi-agent-router/contracts";
import {
  backoffMs,
  describeError,
  freshReads,
  type Logger,
  SharedDocument,
  type Storage,
  StorageError,
  sleep,
} from "@drasi-agent-router/runtime";
import pLimit from "p-limit";
import { ChangeRecord } from "./change-record.ts";
import { storedPythonRules } from "./python-rules.ts";
import { type Rule, subscriberKey } from "./rule.ts";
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
  /** Whether other routers change the same rules. */
  readonly replicas?: boolean | undefined;
}

const readsInFlightMax = 32;
const settleBackoff = { initialMs: 100, maxMs: 5_000 };
const sweep = { everyMs: 1_000, buckets: 16 };

/** The stored rules, and the table that follows them. Nothing enters the table before it is durable. */
export class RuleBuckets {
  readonly table: RuleTable = new RuleTable();
  readonly #options: RuleBucketsOptions;
  readonly #documents: SharedDocument<Bucket>[];
  /** Each bucket's fence, as the table has it. */
  readonly #fences: number[];
  readonly #changes: ChangeRecord | undefined;
  /** Buckets with a write that may have landed, or may yet, without the knowledge of the table or of other replicas. */
  readonly #doubtful = new Set<number>();
  readonly #closing = new AbortController();
  #settling: Promise<void> | undefined;
  #sweeping: Promise<void> | undefined;

  /** Brings in every change that any replica confirmed before this call. Rejects with a `StorageError`. */
  readonly catchUp: () => Promise<void> = freshReads(async () => {
    const ahead = (await this.#changes?.aheadOf(this.#fences)) ?? [];
    if (ahead.length > 0) await readEach(ahead, (index) => this.reload(index));
  });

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
      const pythonRules = await storedPythonRules(routerId, storage.state);
      if (pythonRules) await buckets.#takeOver(pythonRules);
      await manifest.update((draft) => {
        draft.layout ??= { router_id: routerId, bucket_count: newBucketCount };
      });
    }
    if (buckets.#changes) {
      // We may have loaded a change whose author died before recording it. What we route by, all must.
      await buckets.#changes.raise(buckets.#fences, [...buckets.#fences.keys()]);
      buckets.#sweeping = buckets.#sweep();
    }
    return buckets;
  }

  private constructor(options: RuleBucketsOptions, bucketCount: number) {
    this.#options = options;
    this.#fences = Array<number>(bucketCount).fill(0);
    this.#changes = options.replicas ? new ChangeRecord(options.routerId, options.storage) : undefined;
    this.#documents = Array.from(
      { length: bucketCount },
      (_, index) =>
        new SharedDocument<Bucket>({
          storage: options.storage,
          key: ruleKey(options.routerId, index),
          format: bucketFormat,
          initial: () => ({ fence: 0, subscribers: [] }),
          onContent: (bucket) => {
            this.table.replaceBucket(index, bucket);
            this.#fences[index] = bucket.fence;
          },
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
    const index = this.indexOf(subscriber);
    // The limit on all rules counts those made at other replicas.
    if (this.#changes) await this.catchUp();
    try {
      return await this.#write(index, (bucket) => {
        const { subscribers } = bucket;
        const found = subscribers.find(({ id }) => id[2] === agent_name && id[1] === app_id && id[0] === namespace);
        const entry = found ?? { id: [namespace, app_id, agent_name], rules: [] };
        const result = change(entry);
        const isKept = entry.rules.length > 0 || entry.retired_at_ms !== undefined;
        if (isKept && !found) subscribers.push(entry);
        if (!isKept && found) subscribers.splice(subscribers.indexOf(found), 1);
        return result;
      });
    } catch (error) {
      if (error instanceof StorageError && error.code === "unavailable") {
        this.#doubtful.add(index);
        this.#settling ??= this.#settle();
      }
      throw error;
    }
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.all([this.#settling, this.#sweeping]);
  }

  /** Even a request that alters nothing is recorded: it may be the retry of one that stopped between the two writes. */
  async #write<Result>(index: number, change: (bucket: Bucket) => Result): Promise<Result> {
    const result = await (this.#documents[index] as SharedDocument<Bucket>).update((bucket) => {
      const outcome = change(bucket);
      bucket.fence++;
      return outcome;
    });
    await this.#changes?.raise(this.#fences, [index]);
    return result;
  }

  async #load(): Promise<void> {
    const bucketCount = this.#documents.length;
    await readEach([...this.#documents.entries()], async ([index, document]) => {
      auditBucket(await document.read(), { key: ruleKey(this.#options.routerId, index), index, bucketCount });
    });
  }

  /**
   * Leaves the fences at zero, and so does the same however often it is begun again. A bucket that has served
   * a request is left alone, since a slow replica must not bring back a rule that another has since removed.
   */
  async #takeOver(rules: readonly Rule[]): Promise<void> {
    const buckets = this.#documents.map(() => new Map<string, SubscriberEntry>());
    for (const { subscriber, queryId, operations, incarnation } of rules) {
      const [entries, key] = [buckets[this.indexOf(subscriber)], subscriberKey(subscriber)];
      const entry = entries?.get(key) ?? {
        id: [subscriber.namespace, subscriber.app_id, subscriber.agent_name],
        rules: [],
      };
      entry.rules.push([queryId, operations, incarnation]);
      entries?.set(key, entry);
    }
    await readEach([...this.#documents.entries()], ([index, document]) =>
      document.update((bucket) => {
        if (bucket.fence === 0) bucket.subscribers = [...(buckets[index]?.values() ?? [])];
      }),
    );
    this.#options.log.info({ rules: rules.length }, "Took over the Python router's rules. Its document is unchanged.");
  }

  /** Finds the change of a replica that died between its two writes, if no one retries it and no replica starts. */
  async #sweep(): Promise<void> {
    const { storage, log } = this.#options;
    const { signal } = this.#closing;
    for (let first = 0; ; first += sweep.buckets) {
      await sleep(storage.clock, sweep.everyMs, signal);
      if (signal.aborted) return;
      const indexes = Array.from(
        { length: Math.min(sweep.buckets, this.#documents.length) },
        (_, step) => (first + step) % this.#documents.length,
      );
      for (const read of await Promise.allSettled(indexes.map((index) => this.reload(index)))) {
        if (read.status === "rejected") log.debug({ cause: describeError(read.reason) }, "Could not reread a bucket.");
      }
    }
  }

  /** A read would miss a write that is still on its way. A write of our own shuts it out, and shows what stands. */
  async #settle(): Promise<void> {
    const { storage, log } = this.#options;
    const { signal } = this.#closing;
    for (let round = 1; this.#doubtful.size > 0 && !signal.aborted; round++) {
      await sleep(storage.clock, backoffMs(settleBackoff, round, storage.random), signal);
      for (const index of Array.from(this.#doubtful)) {
        if (signal.aborted) break;
        this.#doubtful.delete(index);
        try {
          await this.#write(index, () => {});
        } catch (error) {
          this.#doubtful.add(index);
          log.warn({ cause: describeError(error) }, "Cannot yet tell whether a change to rules was stored.");
          if (error instanceof StorageError && error.code === "unavailable") break;
        }
      }
    }
    this.#settling = undefined;
  }
}

/** Begins no further read once one has failed. */
async function readEach<Item>(items: readonly Item[], read: (item: Item) => Promise<void>): Promise<void> {
  const limit = pLimit(readsInFlightMax);
  try {
    await limit.map(items, read);
  } finally {
    limit.clearQueue();
  }
}
