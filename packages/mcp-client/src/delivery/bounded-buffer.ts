import type { Limits } from "../options.ts";

/** First in, first out. Adding never waits: the oldest makes room, of the same query if that is over its share. */
export class BoundedBuffer<Item extends { readonly queryId: string }> {
  readonly #limits: Limits;
  readonly #all = new Set<Item>();
  readonly #byQuery = new Map<string, Set<Item>>();

  constructor(limits: Limits) {
    this.#limits = limits;
  }

  get size(): number {
    return this.#all.size;
  }

  /** Gives the item that was dropped, if one was. */
  add(item: Item): Item | undefined {
    const own = this.#byQuery.get(item.queryId) ?? new Set();
    this.#byQuery.set(item.queryId, own.add(item));
    this.#all.add(item);
    if (own.size > this.#limits.bufferedPerQueryMax) return this.take(item.queryId);
    return this.#all.size > this.#limits.bufferedMax ? this.take() : undefined;
  }

  /** The oldest of one query, or of all. */
  take(queryId?: string): Item | undefined {
    const [item] = (queryId === undefined ? this.#all : this.#byQuery.get(queryId)) ?? [];
    if (!item) return undefined;
    this.#all.delete(item);
    const own = this.#byQuery.get(item.queryId);
    own?.delete(item);
    if (own?.size === 0) this.#byQuery.delete(item.queryId);
    return item;
  }
}
