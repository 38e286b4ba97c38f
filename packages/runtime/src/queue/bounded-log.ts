import { z } from "zod";
import type { Storage } from "../storage/shared-document.ts";
import { type QueueKind, queueKind, segmentSlots } from "./control.ts";
import { DurableQueue, pageBounds, type QueueItem } from "./durable-queue.ts";
import { type QueueBounds, type QueueItemRef, unbounded } from "./entries.ts";

export interface BoundedLogState {
  /** Hashes that its owner keeps of the latest items. */
  recent: string[];
  evicted: number;
}

const stateSchema = z.object({ recent: z.array(z.string()), evicted: z.int() });
/** A log is seldom empty and seldom read twice, and a process may have thousands. */
const cacheBytesMax = 128 * 1024;
const kinds = new Map<string, QueueKind<BoundedLogState>>();

/** A queue that never refuses an item: when it is full the oldest make room, and are counted. */
export class BoundedLog {
  readonly queue: DurableQueue<BoundedLogState>;
  readonly #bounds: QueueBounds;

  constructor({ storage, key, name, bounds }: { storage: Storage; key: string; name: string; bounds: QueueBounds }) {
    const kind =
      kinds.get(name) ??
      queueKind<BoundedLogState>({ name, version: 1, schema: stateSchema }, () => ({ recent: [], evicted: 0 }));
    kinds.set(name, kind);
    this.queue = new DurableQueue({ storage, key, kind, cacheBytesMax });
    this.#bounds = bounds;
  }

  async append(texts: readonly string[]): Promise<void> {
    await this.queue.append(texts, unbounded);
    await this.#evict();
  }

  /** Oldest first, a page at a time. */
  async *list(afterId = -1): AsyncGenerator<QueueItem> {
    await this.queue.refresh();
    yield* this.queue.items(afterId);
  }

  /** The newest items, oldest first. It reads back from the end, and no more than twice as far as it must. */
  async latest(count: number): Promise<QueueItem[]> {
    const { open, items: total } = await this.queue.refresh();
    for (let segments = 1; ; segments *= 2) {
      const firstId = Math.max(0, open.number - segments) * segmentSlots;
      const items = await this.queue.scan(firstId - 1, unbounded);
      if (firstId === 0 || items.length >= Math.min(count, total))
        return items.slice(Math.max(0, items.length - count));
    }
  }

  /** Resolves with how many of the items were still there. */
  remove(items: readonly QueueItemRef[]): Promise<number> {
    return this.queue.commit({ finish: items, change: (_, finished) => finished.length });
  }

  /** Every item appended since the time comes after this ID. It looks back from the end, twice as far at each step. */
  async idBefore(at: number): Promise<number> {
    const { open } = await this.queue.refresh();
    for (let segments = 0; segments < open.number; segments = 2 * segments || 1) {
      const id = (open.number - segments) * segmentSlots - 1;
      const [first] = await this.queue.scan(id, { itemsMax: 1, bytesMax: 1 });
      if (first && first.at < at) return id;
    }
    return -1;
  }

  async #evict(): Promise<void> {
    for (;;) {
      const { items, bytes } = this.queue.latest;
      const [itemsOver, bytesOver] = [items - this.#bounds.itemsMax, bytes - this.#bounds.bytesMax];
      if (items <= 1 || (itemsOver <= 0 && bytesOver <= 0)) return;
      const oldest = await this.queue.scan(-1, {
        itemsMax: Math.min(pageBounds.itemsMax, itemsOver > 0 ? itemsOver : items - 1),
        bytesMax: Math.min(pageBounds.bytesMax, itemsOver > 0 ? pageBounds.bytesMax : bytesOver),
      });
      await this.queue.commit({
        finish: oldest,
        change(state, finished) {
          state.evicted += finished.length;
        },
      });
    }
  }
}
