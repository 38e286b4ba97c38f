import { CodedError, StorageError } from "../errors.ts";
import { backoffMs, sleep } from "../ports/clock.ts";
import type { Control } from "./control.ts";
import type { DurableQueue, QueueChange } from "./durable-queue.ts";

/** Another process has taken the queue, or this one gave it up. Nothing was written. */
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

/** The sole right to work on a queue's items. It renews itself, and its epoch fences every write made through it. */
export class Lease<State> {
  readonly #queue: DurableQueue<State>;
  readonly #terms: LeaseTerms;
  readonly #epoch: number;
  readonly #ended = new AbortController();
  #cancelTimers = (): void => {};

  private constructor(queue: DurableQueue<State>, terms: LeaseTerms, lease: Control<State>["lease"]) {
    this.#queue = queue;
    this.#terms = terms;
    this.#epoch = lease.epoch;
    this.#heldUntil(lease.until);
  }

  /** Resolves with nothing while another process holds the lease. */
  static async take<State>(queue: DurableQueue<State>, terms: LeaseTerms): Promise<Lease<State> | undefined> {
    let taken: Control<State>["lease"] | undefined;
    await queue.commit({
      guard(control) {
        const { epoch, holder, until } = control.lease;
        const now = queue.storage.clock.now();
        const isFree = holder === null || holder === terms.holder || until <= now || terms.hasDied?.(holder);
        taken = isFree ? { epoch: epoch + 1, holder: terms.holder, until: now + terms.durationMs } : undefined;
        control.lease = taken ?? control.lease;
      },
    });
    return taken && new Lease(queue, terms, taken);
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
        await sleep(clock, backoffMs(commitBackoff, failures, random), this.#terms.stopping);
      }
    }
  }

  /** Lets the next process in at once. If the store does not answer, the lease runs out instead. */
  async release(): Promise<void> {
    this.#end();
    const guard = ({ lease }: Control<State>): void => {
      if (lease.epoch === this.#epoch) lease.holder = null;
    };
    await this.#queue.commit({ guard }).catch(() => {});
  }

  async #commitOnce<Result>(change: QueueChange<State, Result>): Promise<Result> {
    let until = 0;
    const result = await this.#queue.commit({
      ...change,
      guard: (control) => {
        if (control.lease.epoch !== this.#epoch || control.lease.holder === null) {
          this.#end();
          throw new LeaseLost();
        }
        change.guard?.(control);
        control.lease.until = until = this.#queue.storage.clock.now() + this.#terms.durationMs;
      },
    });
    this.#heldUntil(until);
    return result;
  }

  #heldUntil(until: number): void {
    this.#cancelTimers();
    if (this.ended.aborted) return;
    const { clock } = this.#queue.storage;
    const { durationMs } = this.#terms;
    // The last fifth is left for work to stop in, and for clocks that differ.
    const safeMs = until - durationMs / 5 - clock.now();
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
