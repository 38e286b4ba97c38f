import { activity, bucketStart, type WakeBucket } from "@drasi-agent-router/admin";
import { type Clock, freshReads } from "@drasi-agent-router/runtime";
import type { Audit, AuditRecord } from "../run/audit.ts";

type Bucket = { -readonly [Name in keyof WakeBucket]: WakeBucket[Name] };

/** The last hour's wakes and spend, from the audit of all replicas. Asking again reads only what is new. */
export class WakeActivity {
  readonly #audit: Audit;
  readonly #clock: Clock;
  readonly #buckets = new Map<number, Bucket>();
  /** The latest record that has been counted. Its ID means nothing once the store has gone back. */
  #last: { readonly id: number; readonly rollbacks: number } | undefined;

  constructor(audit: Audit, clock: Clock) {
    this.#audit = audit;
    this.#clock = clock;
  }

  /** Oldest first. Callers that ask at once share a reading. */
  readonly buckets: () => Promise<WakeBucket[]> = freshReads(() => this.#read());

  async #read(): Promise<WakeBucket[]> {
    const since = this.#clock.now() - activity.keptMs;
    const rollbacks = await this.#audit.rollbacks();
    if (this.#last?.rollbacks !== rollbacks) {
      this.#buckets.clear();
      this.#last = { id: await this.#audit.idBefore(since), rollbacks };
    }
    for await (const { id, record } of this.#audit.after(this.#last.id)) {
      this.#count(record);
      this.#last = { id, rollbacks };
    }
    for (const at of this.#buckets.keys()) if (at < bucketStart(since)) this.#buckets.delete(at);
    return Array.from(this.#buckets.values(), (bucket) => ({ ...bucket })).sort((a, b) => a.at - b.at);
  }

  #count({ at: startedAt, result, spend }: AuditRecord): void {
    if (result === "approved" || result === "rejected") return;
    const at = bucketStart(startedAt);
    const bucket = this.#buckets.get(at) ?? { at, wakes: 0, failed: 0, tokens: 0, cost: 0 };
    bucket.wakes++;
    bucket.failed += Number(result === "failed");
    bucket.tokens += spend?.tokens ?? 0;
    bucket.cost += spend?.cost ?? 0;
    this.#buckets.set(at, bucket);
  }
}
