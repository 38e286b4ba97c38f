import {
  DurableQueue,
  Lease,
  type QueueBounds,
  type QueueItem,
  type QueueKind,
  queueKind,
} from "@drasi-agent-router/runtime";
import { type AgentContext, storageKey } from "../context.ts";
import type { Finished, Journal, JournalEntry, JournalLease, JournalSnapshot, LeaseTerms } from "./journal.ts";
import { emptyState, type JournalState, stateFormat } from "./state.ts";

const kind: QueueKind<JournalState> = queueKind(stateFormat, emptyState);

/** The journal on a durable queue. No other file of the consumer knows how it is stored. */
export class QueueJournal implements Journal {
  readonly #queue: DurableQueue<JournalState>;
  readonly #bounds: QueueBounds;
  /** A long entry is stored apart, and the queue must be told where in order to finish it. */
  readonly #overflows = new Map<number, QueueItem["overflow"]>();

  constructor(context: AgentContext, bounds: QueueBounds) {
    this.#queue = new DurableQueue({ storage: context.backend, key: storageKey(context, "journal"), kind });
    this.#bounds = bounds;
  }

  get snapshot(): JournalSnapshot {
    const { totals, state } = this.#queue;
    return { admitted: totals.appended, waiting: totals.items, bytes: totals.bytes, state };
  }

  get rollbacks(): number {
    return this.#queue.rollbacks;
  }

  async refresh(): Promise<JournalSnapshot> {
    await this.#queue.refresh();
    return this.snapshot;
  }

  async append(text: string): Promise<boolean> {
    return (await this.#queue.append([text], this.#bounds)) === 1;
  }

  async readAfter(id: number, bounds: QueueBounds): Promise<JournalEntry[]> {
    return this.#noteOverflows(await this.#queue.scan(id, bounds));
  }

  async read(ids: readonly number[]): Promise<JournalEntry[]> {
    return this.#noteOverflows(await this.#queue.read(ids));
  }

  setPaused(isPaused: boolean): Promise<void> {
    return this.#queue.commit({
      change: (state) => {
        if (state.isPaused && !isPaused) state.resumedAt = this.#queue.storage.clock.now();
        state.isPaused = isPaused;
      },
    });
  }

  async takeLease(terms: LeaseTerms): Promise<JournalLease | undefined> {
    const queue = this.#queue;
    await queue.refresh();
    const isTakeover = (queue.holder?.name ?? terms.holder) !== terms.holder;
    const lease = await Lease.take(queue, terms);
    if (!lease) return undefined;
    this.#overflows.clear();
    return {
      isTakeover,
      ended: lease.ended,
      get needsCompaction() {
        return queue.needsCompaction;
      },
      commit: (finished, change) => this.#commit(lease, finished, change),
      compact: () => queue.compact(),
      repair: () => queue.repair(),
      release: () => lease.release(),
    };
  }

  async #commit(
    lease: Lease<JournalState>,
    finished: readonly Finished[],
    change: (state: JournalState) => void,
  ): Promise<void> {
    const fates = new Map(finished.map(({ id, fate }) => [id, fate]));
    await lease.commit({
      finish: finished.map(({ id, bytes }) => ({ id, bytes, overflow: this.#overflows.get(id) })),
      change(state, newlyFinished) {
        for (const { id } of newlyFinished) {
          const fate = fates.get(id) as Finished["fate"];
          state.counts[fate] = (state.counts[fate] ?? 0) + 1;
        }
        change(state);
      },
    });
    for (const { id } of finished) this.#overflows.delete(id);
  }

  #noteOverflows(items: QueueItem[]): QueueItem[] {
    for (const { id, overflow } of items) if (overflow) this.#overflows.set(id, overflow);
    return items;
  }
}
