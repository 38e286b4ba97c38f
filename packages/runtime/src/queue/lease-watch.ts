import { type Clock, monotonicMs, sleep } from "../ports/clock.ts";
import { type StoredLease, usualLeaseMs } from "./control.ts";

/** A lease that this process took. */
export interface OwnLease {
  readonly holder: string;
  readonly epoch: number;
  onRollback(): void;
}

/** While the holder gets no write through, a busy appender is silent for the end of each cycle. */
const cycleMs = 600;
const pauseMs = 200;
/** Shares of a lease's duration. A renewal is due at 0.27, and the holder gives up at 0.8. */
const overdueShare = 0.35;
const givenUpShare = 0.8;
const overduePauseMsMax = 2_500;

/** What one process has seen of a queue's lease, timed on the monotonic clock. Every write by a holder changes it. */
export class LeaseWatch {
  /** The lease that this process took last. */
  own: OwnLease | undefined;
  readonly #clock: Clock;
  readonly #onRollback: () => void;
  #seen: { readonly lease: StoredLease; readonly sinceMs: number } | undefined;
  /** The time in which this process has appended with no gap as long as a pause. */
  #busy = { fromMs: 0, toMs: Number.NEGATIVE_INFINITY };

  constructor(clock: Clock, onRollback: () => void) {
    this.#clock = clock;
    this.#onRollback = onRollback;
  }

  get isHeldHere(): boolean {
    const [own, lease] = [this.own, this.#seen?.lease];
    return own !== undefined && lease?.holder === own.holder && lease.epoch === own.epoch;
  }

  get isHeldElsewhere(): boolean {
    const lease = this.#seen?.lease;
    return lease !== undefined && lease.holder !== null && !this.isHeldHere && lease.until > this.#clock.now();
  }

  see(lease: StoredLease): void {
    if (!this.#isSeen(lease)) this.#seen = { lease: { ...lease }, sinceMs: monotonicMs(this.#clock) };
  }

  /** How long ago this process first saw the lease as it now is. */
  unchangedMs(lease: StoredLease): number {
    return this.#seen && this.#isSeen(lease) ? monotonicMs(this.#clock) - this.#seen.sinceMs : 0;
  }

  reportRollback(): void {
    this.#seen = undefined;
    this.#onRollback();
    this.own?.onRollback();
  }

  /**
   * Runs an append, after a pause if the holder may need one. A holder that is further from the store loses every
   * conditional put to an appender that never rests.
   */
  async makingWay<Result>(append: () => Promise<Result>): Promise<Result> {
    if (!this.isHeldElsewhere) return append();
    const nowMs = monotonicMs(this.#clock);
    if (nowMs - this.#busy.toMs >= pauseMs) this.#busy.fromMs = nowMs;
    const waitMs = nowMs - this.#busy.fromMs < pauseMs ? 0 : this.#pauseLeftMs(nowMs);
    this.#busy.toMs = Math.max(this.#busy.toMs, nowMs + waitMs);
    if (waitMs > 0) await sleep(this.#clock, waitMs);
    const result = await append();
    this.#busy.toMs = Math.max(this.#busy.toMs, monotonicMs(this.#clock));
    return result;
  }

  /** Cycles count from the holder's last write, which all busy appenders see together. So they pause together too. */
  #pauseLeftMs(nowMs: number): number {
    if (!this.#seen) return 0;
    const { durationMs = usualLeaseMs } = this.#seen.lease;
    const ageMs = nowMs - this.#seen.sinceMs;
    if (ageMs >= durationMs * overdueShare) {
      return Math.max(0, Math.min(overduePauseMsMax, durationMs * givenUpShare - ageMs));
    }
    const leftMs = cycleMs - (ageMs % cycleMs);
    return leftMs <= pauseMs ? leftMs : 0;
  }

  #isSeen({ epoch, holder, until }: StoredLease): boolean {
    const seen = this.#seen?.lease;
    return seen?.epoch === epoch && seen.holder === holder && seen.until === until;
  }
}
