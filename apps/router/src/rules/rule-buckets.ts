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
import { reportRollback } from "../rollback-report.ts";
import { BucketSweep } from "./bucket-sweep.ts";
import { ChangeRecord } from "./change-record.ts";
import { storedPythonRules, takeOver } from "./python-rules.ts";
import { readEach } from "./read-each.ts";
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
import { repairBucket } from "./rule-repair.ts";
import { RuleTable } from "./rule-table.ts";

export interface RuleBucketsOptions {
  readonly routerId: string;
  readonly storage: Storage;
  readonly log: Logger;
  /** Whether other routers change the same rules. */
  readonly replicas?: boolean | undefined;
}

const settleBackoff = { initialMs: 100, maxMs: 5_000 };

/** The stored rules, and the table that follows them. Nothing enters the table before it is durable. */
export class RuleBuckets {
  readonly table: RuleTable = new RuleTable();
  readonly #options: RuleBucketsOptions;
  readonly #documents: SharedDocument<Bucket>[];
  /** Each bucket's fence, as the table has it. */
  readonly #fences: number[];
  readonly #changes: ChangeRecord | undefined;
  readonly #manifest: SharedDocument<Manifest>;
  readonly #sweep: BucketSweep;
  /** Buckets whose last write failed but may still land. Neither the table nor other replicas would know of it. */
  readonly #doubtful = new Set<number>();
  readonly #closing = new AbortController();
  /**
   * - `noticed`: the store went back, and any bucket may have. Left when a recovery begins.
   * - `recovering`: left when every bucket has been read and repaired, or for `noticed` if that fails.
   */
  #rollback: "none" | "noticed" | "recovering" = "none";
  #settling: Promise<void> | undefined;
  #sweeping: Promise<void> | undefined;

  /** Brings in every change that any replica confirmed before this call. Rejects with a `StorageError`. */
  readonly catchUp: () => Promise<void> = freshReads(async () => {
    const ahead = (await this.#changes?.aheadOf(this.#fences)) ?? [];
    if (ahead.length > 0) await readEach(ahead, (index) => this.reload(index));
    // After a rollback, the change record may not name every bucket that has changed.
    if (this.#changes && this.isRecovering) await this.#recover();
  });

  readonly #recover: () => Promise<void> = freshReads(async () => {
    if (this.#rollback === "none") return;
    this.#rollback = "recovering";
    try {
      await this.#repairAll();
    } catch (error) {
      this.#rollback = "noticed";
      throw error;
    }
    if (this.#rollback !== "recovering") return;
    this.#rollback = "none";
    this.#options.log.warn({ rules: this.table.size }, "The rules that the state store lost are stored again.");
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
    const buckets = new RuleBuckets(options, manifest, layout?.bucket_count ?? newBucketCount);
    await buckets.#load();
    if (!layout) {
      const pythonRules = await storedPythonRules(routerId, storage.state);
      if (pythonRules) await takeOver(buckets.#documents, pythonRules, options.log);
      await buckets.#storeManifest();
    }
    // We may have loaded a change whose writer died before recording it. Record it, so that every replica uses it.
    await buckets.#changes?.raise(buckets.#fences, [...buckets.#fences.keys()]);
    buckets.#sweeping = buckets.#sweep.run(buckets.#closing.signal);
    return buckets;
  }

  private constructor(options: RuleBucketsOptions, manifest: SharedDocument<Manifest>, bucketCount: number) {
    const onRollback = (): void => this.#noticeRollback();
    this.#manifest = manifest;
    this.#options = options;
    this.#fences = Array<number>(bucketCount).fill(0);
    this.#changes = options.replicas ? new ChangeRecord(options.routerId, options.storage, onRollback) : undefined;
    this.#sweep = new BucketSweep({
      ...options,
      bucketCount,
      catchUp: this.catchUp,
      reload: (index) => this.reload(index),
    });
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
            const isTakenOver = bucket.fence === 0 && bucket.subscribers.length > 0;
            if (bucket.fence !== this.#fences[index] || isTakenOver) this.#sweep.noteChange(index);
            this.#fences[index] = bucket.fence;
          },
          onRollback,
          planRepair: () => {
            const known = { fence: this.#fences[index] ?? 0, subscribers: this.table.entriesOf(index) };
            return (stored) => repairBucket(stored, known, options.replicas ? this.table.removals : undefined);
          },
        }),
    );
  }

  /** The store went back, and may still lack rules that the table has. */
  get isRecovering(): boolean {
    return this.#rollback !== "none";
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
      // A bucket that went back may be behind the change record, and other replicas would not see it rise.
      bucket.fence = Math.max(bucket.fence, this.#changes?.fenceOf(index) ?? 0) + 1;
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

  #storeManifest(): Promise<void> {
    return this.#manifest.update((draft) => {
      draft.layout ??= { router_id: this.#options.routerId, bucket_count: this.#documents.length };
    });
  }

  #noticeRollback(): void {
    if (this.#rollback === "none") reportRollback(this.#options.log, "rules");
    this.#rollback = "noticed";
    this.#settling ??= this.#settle();
  }

  async #repairAll(): Promise<void> {
    await readEach([...this.#documents.keys()], (index) => this.reload(index));
    const damaged = [...this.#documents.keys()].filter((index) => this.#documents[index]?.needsRepair);
    // What these reads noticed is repaired below, and needs no further round.
    this.#rollback = "recovering";
    await readEach(damaged, (index) => this.#write(index, () => {}));
    await this.#storeManifest();
    await this.#changes?.raise(this.#fences, [...this.#fences.keys()]);
  }

  /** A failed write may still land after a read. A new write makes it fail if it does, and shows what is stored. */
  async #settle(): Promise<void> {
    const { storage, log } = this.#options;
    const { signal } = this.#closing;
    for (let round = 1; (this.#doubtful.size > 0 || this.isRecovering) && !signal.aborted; round++) {
      await sleep(storage.clock, backoffMs(settleBackoff, round, storage.random), signal);
      if (signal.aborted) break;
      await this.#recover().catch((error: unknown) => {
        log.warn({ cause: describeError(error) }, "Cannot yet store the rules that the state store lost.");
      });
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
