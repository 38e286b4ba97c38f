import {
  DurableQueue,
  Lease,
  type QueueBounds,
  type QueueItem,
  type QueueKind,
  queueKind,
  unbounded,
  weightOf,
} from "@drasi-agent-router/runtime";
import { type AgentContext, storageKey } from "../context.ts";
import type {
  Finished,
  Journal,
  JournalEntry,
  JournalLease,
  JournalSnapshot,
  JournalWrite,
  LeaseTerms,
} from "./journal.ts";
import { countFinished } from "./replays.ts";
import { emptyState, type JournalState, stateFormat } from "./state.ts";
import { kindOf } from "./typed-record.ts";

const kind: QueueKind<JournalState> = queueKind(stateFormat, emptyState);

/** The journal on a durable queue. No other file of the consumer knows how it is stored. */
export class QueueJournal implements Journal {
  readonly #queue: DurableQueue<JournalState>;
  readonly #bounds: QueueBounds;
  /** A long entry is stored apart, and the queue must be told where in order to finish it. */
  readonly #overflows = new Map<number, QueueItem["overflow"]>();
  readonly #onSeen: () => void;

  /** `onSeen` is called after each `refresh`, each `append`, and each write that can finish an entry. */
  constructor(context: AgentContext, bounds: QueueBounds, onSeen: () => void = () => {}) {
    this.#queue = new DurableQueue({ storage: context.backend, key: storageKey(context, "journal"), kind });
    this.#bounds = bounds;
    this.#onSeen = onSeen;
  }

  get snapshot(): JournalSnapshot {
    const { totals, state } = this.#queue;
    const { wait, approval, spend, appended } = state.records;
    const waiting = Math.max(0, totals.items - wait - approval - spend);
    return { admitted: totals.appended - appended, waiting, entries: totals.items, bytes: totals.bytes, state };
  }

  get rollbacks(): number {
    return this.#queue.rollbacks;
  }

  async refresh(): Promise<JournalSnapshot> {
    await this.#queue.refresh();
    this.#onSeen();
    return this.snapshot;
  }

  async append(text: string): Promise<boolean> {
    // A resume comes this way when it is redriven.
    const count = kindOf(text) && ((state: JournalState): void => countAppended(state, text));
    const taken = await this.#queue.append([text], this.#bounds, count);
    this.#onSeen();
    return taken === 1;
  }

  async appendWith(texts: readonly string[], change: (state: JournalState) => void): Promise<void> {
    if (texts.length > 0) await this.#queue.append(texts, unbounded, change);
    else await this.#queue.commit({ change });
  }

  async replace(entry: Finished): Promise<boolean> {
    return (await this.#commit(this.#queue, { finished: [entry], change() {} })) === 1;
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
    await this.refresh();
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
      commit: async (write) => {
        await this.#commit(lease, write);
      },
      compact: () => queue.compact(),
      repair: () => queue.repair(),
      release: () => lease.release(),
    };
  }

  /** Resolves with how many of the entries this write finished. */
  async #commit(
    writer: Pick<Lease<JournalState>, "commit">,
    { finished, change, appendWeight = 0 }: JournalWrite,
  ): Promise<number> {
    const byId = new Map(finished.map((entry) => [entry.id, entry]));
    const now = this.#queue.storage.clock.now();
    const count = await writer.commit({
      finish: finished.map(({ id, bytes }) => ({ id, bytes, overflow: this.#overflows.get(id) })),
      appendWeight: finished.reduce((sum, { successor }) => sum + (successor ? weightOf(successor) : 0), appendWeight),
      change(state, newlyFinished, appendItem) {
        const append = (text: string): void => {
          appendItem(text);
          countAppended(state, text);
        };
        for (const { id } of newlyFinished) {
          const entry = byId.get(id) as Finished;
          countFinishedEntry(state, entry, now);
          if (entry.successor) append(entry.successor);
        }
        change(state, append);
        return newlyFinished.length;
      },
    });
    for (const { id } of finished) this.#overflows.delete(id);
    this.#onSeen();
    return count;
  }

  #noteOverflows(items: QueueItem[]): QueueItem[] {
    for (const { id, overflow } of items) if (overflow) this.#overflows.set(id, overflow);
    return items;
  }
}

export function countFinishedEntry(state: JournalState, { fate, replayId, bytes }: Finished, now: number): void {
  if (fate === "wait" || fate === "approval" || fate === "spend") state.records[fate]--;
  else {
    state.counts[fate] = (state.counts[fate] ?? 0) + 1;
    if (replayId !== undefined) countFinished(state, { replayId, bytes, fate }, now);
  }
}

export function countAppended({ records }: JournalState, text: string): void {
  const kind = kindOf(text);
  if (kind === "resume") records.resumes++;
  else if (kind) {
    records[kind]++;
    records.appended++;
  }
}
