import { CodedError, StorageError } from "../errors.ts";
import { backoffMs, monotonicMs, sleep } from "../ports/clock.ts";
import { type Control, type StoredLease, usualLeaseMs } from "./control.ts";
import type { DurableQueue, QueueChange } from "./durable-queue.ts";
import type { OwnLease } from "./lease-watch.ts";

/** Another process has taken the queue, this one gave it up, or the store went back. Nothing was written. */
export class LeaseLost extends CodedError<"lease_lost"> {
  constructor() {
    super("lease_lost", "Another process now holds the queue.");
  }
}

export interface LeaseTerms {
  /** Names this process. A holder may take its own lease again at once. */
  readonly holder: string;
  readonly durationMs: number;
  /** Once this aborts, a commit that fails is not tried again. */
  readonly stopping: AbortSignal;
  /** Lets a lease be taken early from a holder that is known to be dead. */
  hasDied?(holder: string): boolean;
}

const commitBackoff = { initialMs: 50, maxMs: 2_000 };
/** The first tries do not back off, so that one of them falls in a pause that a busy appender leaves. */
const quickTries = 12;

/** A write that took or renewed the lease. */
interface Renewal {
  readonly until: number;
  /** On the monotonic clock, just before the write. */
  readonly atMs: number;
}

interface Taken extends Renewal {
  readonly epoch: number;
  readonly rollbacks: number;
}

/**
 * The sole right to work on a queue's items. It renews itself, and its holder and epoch fence every write made
 * through it. A rollback of the store ends it, since the IDs that its holder has read will be used again.
 */
export class Lease<State> {
  readonly #queue: DurableQueue<State>;
  readonly #terms: LeaseTerms;
  readonly #own: OwnLease;
  readonly #rollbacks: number;
  readonly #ended = new AbortController();
  /** The time of day less the monotonic time, at its highest. With it, `until` goes on rising if the clock steps back. */
  #offsetMs: number;
  #storedUntil = 0;
  #cancelTimers = (): void => {};

  private constructor(queue: DurableQueue<State>, terms: LeaseTerms, taken: Taken) {
    this.#queue = queue;
    this.#terms = terms;
    this.#rollbacks = taken.rollbacks;
    this.#offsetMs = taken.until - terms.durationMs - taken.atMs;
    this.#own = queue.leaseWatch.own = { holder: terms.holder, epoch: taken.epoch, onRollback: () => this.#end() };
    if (queue.rollbacks === taken.rollbacks) this.#renewed(taken);
    else this.#end();
  }

  /**
   * Resolves with nothing while another process holds the lease. Try again on the same `DurableQueue`: after the clock
   * has stepped back, a dead holder is known only by a lease that the queue has seen unchanged for its duration.
   */
  static async take<State>(queue: DurableQueue<State>, terms: LeaseTerms): Promise<Lease<State> | undefined> {
    const { clock } = queue.storage;
    const { holder, durationMs } = terms;
    let taken: Taken | undefined;
    let lease: Lease<State> | undefined;
    const guard = (control: Control<State>): void => {
      taken = undefined;
      if (!isFree(queue, control.lease, terms)) return;
      const [epoch, until] = [control.lease.epoch + 1, clock.now() + durationMs];
      control.lease = { epoch, holder, until, ...(durationMs !== usualLeaseMs && { durationMs }) };
      taken = { epoch, until, atMs: monotonicMs(clock), rollbacks: queue.rollbacks };
    };
    await queue.commit({ guard }, () => (lease = taken && new Lease(queue, terms, taken)));
    return lease;
  }

  /** Aborts when the lease is lost or released, or shortly before it would run out. No new work may start then. */
  get ended(): AbortSignal {
    return this.#ended.signal;
  }

  /**
   * Commits and renews, unless another process has taken the lease since. It tries until the store answers,
   * so `change` must do nothing when it has been applied already.
   */
  async commit<Result = void>(change: QueueChange<State, Result>): Promise<Result> {
    const { clock, random } = this.#queue.storage;
    for (let failures = 1; ; failures++) {
      try {
        return await this.#commitOnce(change);
      } catch (error) {
        const mayPass = error instanceof StorageError && error.code === "unavailable";
        if (!mayPass || this.#terms.stopping.aborted) throw error;
        await sleep(clock, backoffMs(commitBackoff, failures - quickTries, random), this.#terms.stopping);
      }
    }
  }

  /** Lets another process take the lease at once. If the store does not answer, the lease runs out instead. */
  async release(): Promise<void> {
    this.#end();
    const { leaseWatch } = this.#queue;
    const guard = ({ lease }: Control<State>): void => {
      // After a rollback, this process may have taken the same epoch again.
      if (leaseWatch.own === this.#own && this.#isOwn(lease)) lease.holder = null;
    };
    await this.#queue.commit({ guard }).catch(() => {});
  }

  async #commitOnce<Result>(change: QueueChange<State, Result>): Promise<Result> {
    if (this.#queue.rollbacks !== this.#rollbacks) throw new LeaseLost();
    let renewal: Renewal;
    const guard = (control: Control<State>): void => {
      this.#fence(control.lease);
      change.guard?.(control);
      renewal = this.#nextRenewal();
      control.lease.until = renewal.until;
    };
    return this.#queue.commit({ ...change, guard }, () => this.#renewed(renewal));
  }

  #isOwn({ epoch, holder }: StoredLease): boolean {
    return epoch === this.#own.epoch && holder === this.#own.holder;
  }

  #fence(lease: StoredLease): void {
    const queue = this.#queue;
    // The control document cannot show a rollback by itself once others have written many times since.
    const isOlder = lease.epoch < this.#own.epoch || (this.#isOwn(lease) && lease.until < this.#storedUntil);
    if (isOlder && queue.rollbacks === this.#rollbacks) queue.leaseWatch.reportRollback();
    if (this.#isOwn(lease) && queue.rollbacks === this.#rollbacks) return;
    this.#end();
    throw new LeaseLost();
  }

  #nextRenewal(): Renewal {
    const { clock } = this.#queue.storage;
    const atMs = monotonicMs(clock);
    this.#offsetMs = Math.max(this.#offsetMs, clock.now() - atMs);
    return { until: Math.max(this.#storedUntil, Math.round(atMs + this.#offsetMs + this.#terms.durationMs)), atMs };
  }

  #renewed({ until, atMs }: Renewal): void {
    this.#storedUntil = Math.max(this.#storedUntil, until);
    this.#cancelTimers();
    if (this.ended.aborted) return;
    const { clock } = this.#queue.storage;
    const { durationMs } = this.#terms;
    // The last fifth is left for work to stop in, and for clocks that differ.
    const safeMs = atMs + durationMs - durationMs / 5 - monotonicMs(clock);
    if (safeMs <= 0) return this.#end();
    const cancelLapse = clock.setTimer(safeMs, () => this.#end());
    let cancelRenewal = (): void => {};
    const renewAfter = (delayMs: number): void => {
      cancelRenewal = clock.setTimer(delayMs, () => {
        renewAfter(durationMs / 10);
        this.#commitOnce({}).catch(() => {});
      });
    };
    renewAfter(safeMs / 3);
    this.#cancelTimers = () => {
      cancelLapse();
      cancelRenewal();
    };
  }

  #end(): void {
    this.#cancelTimers();
    this.#ended.abort(new LeaseLost());
  }
}

function isFree<State>(queue: DurableQueue<State>, lease: StoredLease, terms: LeaseTerms): boolean {
  const { holder, until, durationMs = Math.max(usualLeaseMs, terms.durationMs) } = lease;
  if (holder === null || holder === terms.holder || until <= queue.storage.clock.now()) return true;
  return queue.leaseWatch.unchangedMs(lease) >= durationMs || terms.hasDied?.(holder) === true;
}
