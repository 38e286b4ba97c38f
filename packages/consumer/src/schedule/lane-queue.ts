import FlatQueue from "flatqueue";
import { placeNewest } from "./key-order.ts";
import { keysOf, type MergedChange, mayMerge, type PendingChange } from "./pending-change.ts";

export interface WalkTerms {
  readonly nowMs: number;
  readonly isCoalescing: boolean;
  /** When, on the monotonic clock, it may run. */
  readonly readyMs: (merged: MergedChange) => number;
}

/** Up to this length a key's list is copied to grow, since `push` would reserve room for many more. */
const shortListMax = 8;

/**
 * One lane's changes that are in no wake yet. Only the first change of each key is looked at, and only when it may be
 * ready, so finding the next batch costs the same however many wait.
 */
export class LaneQueue {
  /** Each key's changes in the order in which they must run. A lone one needs no list. */
  readonly #byKey = new Map<string, PendingChange | PendingChange[]>();
  /** For each key, how many changes in stored wakes have it. */
  readonly #busy = new Map<string, number>();
  /** By ID, the changes that may be ready. A keyed one may be here twice, or have gone since. */
  readonly #due = new FlatQueue<PendingChange>();
  /** Those that were looked at too early, by when to look again. */
  readonly #later = new FlatQueue<PendingChange>();
  /** What the last walk took from `#due`. Whatever is not removed goes back. */
  readonly #lookedAt = new Set<PendingChange>();

  /** When a walk may next find more than the last one did. */
  get nextReadyMs(): number {
    return this.#later.peekValue() ?? Number.POSITIVE_INFINITY;
  }

  /** Changes must be added in the order of their IDs. */
  add(change: PendingChange): void {
    if (change.key === undefined) return this.#due.push(change, change.id);
    for (const key of keysOf(change)) {
      const held = this.#changesOf(key);
      // Sharing one copy of the text saves memory.
      if (held[0]?.key === change.key) change.key = held[0].key;
      const changes = held.length < shortListMax ? held.concat(change) : (held.push(change), held);
      const first = held[0];
      placeNewest(changes, key);
      this.#byKey.set(key, changes.length === 1 ? change : changes);
      if (changes[0] !== first) this.#offer(key);
    }
  }

  /** The last in order of the key's waiting changes that pass the test. */
  lastOfKey(key: string, test: (change: PendingChange) => boolean): PendingChange | undefined {
    return this.#changesOf(key).findLast(test);
  }

  /**
   * The changes that are ready and whose keys are free, oldest first. A key's later changes follow as if the earlier
   * had been taken. Nothing leaves the queue until `remove`, which must come after the walk and before the next.
   */
  *walk({ nowMs, isCoalescing, readyMs }: WalkTerms): Generator<MergedChange> {
    this.#gatherDue(nowMs);
    const passed = new Map<string, number>();
    const followers = new FlatQueue<PendingChange>();
    const isNext = (change: PendingChange, key: string): boolean =>
      !this.#busy.has(key) && this.#changesOf(key)[passed.get(key) ?? 0] === change;
    while (this.#due.length + followers.length > 0) {
      const isFollower = (followers.peekValue() ?? Infinity) < (this.#due.peekValue() ?? Infinity);
      const change = (isFollower ? followers : this.#due).pop() as PendingChange;
      const keys = keysOf(change);
      // It is offered again when what is before it has gone.
      if (!keys.every((key) => isNext(change, key))) continue;
      const merged = isCoalescing && mayMerge(change) ? this.#mergedFrom(change, passed) : ([change] as const);
      const atMs = readyMs(merged);
      if (atMs > nowMs) {
        if (!isFollower) this.#later.push(change, atMs);
        continue;
      }
      if (!isFollower) this.#lookedAt.add(change);
      for (const key of keys) {
        const count = (passed.get(key) ?? 0) + merged.length;
        const follower = this.#changesOf(key)[count];
        passed.set(key, count);
        if (follower) followers.push(follower, follower.id);
      }
      yield merged;
    }
  }

  /** Takes out changes that the last walk gave. */
  remove(changes: readonly PendingChange[]): void {
    const counts = new Map<string, number>();
    for (const change of changes) {
      this.#lookedAt.delete(change);
      for (const key of keysOf(change)) counts.set(key, (counts.get(key) ?? 0) + 1);
    }
    const removed = new Set(counts.size > 0 ? changes : []);
    for (const [key, count] of counts) {
      let rest = this.#changesOf(key);
      if (rest.slice(0, count).every((change) => removed.has(change))) rest.splice(0, count);
      else rest = rest.filter((change) => !removed.has(change));
      if (rest.length === 0) this.#byKey.delete(key);
      else this.#byKey.set(key, rest);
      this.#offer(key);
    }
  }

  /** The change is in a stored wake, so the rest of its key must wait. */
  occupy(change: PendingChange): void {
    for (const key of keysOf(change)) this.#busy.set(key, (this.#busy.get(key) ?? 0) + 1);
  }

  vacate(change: PendingChange): void {
    for (const key of keysOf(change)) {
      const count = (this.#busy.get(key) ?? 0) - 1;
      if (count > 0) this.#busy.set(key, count);
      else if (this.#busy.delete(key)) this.#offer(key);
    }
  }

  /** Every waiting change, in no order. The queue cannot be used afterwards. */
  drain(): PendingChange[] {
    this.#gatherDue(Number.POSITIVE_INFINITY);
    const changes = new Set([...this.#byKey.values()].flat());
    for (let change = this.#due.pop(); change; change = this.#due.pop()) {
      if (change.key === undefined) changes.add(change);
    }
    return [...changes];
  }

  #changesOf(key: string): PendingChange[] {
    const held = this.#byKey.get(key);
    return held === undefined ? [] : Array.isArray(held) ? held : [held];
  }

  #offer(key: string): void {
    const [first] = this.#changesOf(key);
    if (first && !this.#busy.has(key)) this.#due.push(first, first.id);
  }

  #gatherDue(nowMs: number): void {
    // A heap keeps what it has given out until it is told to shrink.
    for (const heap of [this.#due, this.#later]) if (heap.length === 0) heap.shrink();
    for (const change of this.#lookedAt) this.#due.push(change, change.id);
    this.#lookedAt.clear();
    while (this.#later.length > 0 && this.nextReadyMs <= nowMs) {
      const change = this.#later.pop() as PendingChange;
      this.#due.push(change, change.id);
    }
  }

  #mergedFrom(first: PendingChange, passed: ReadonlyMap<string, number>): MergedChange {
    const key = first.key as string;
    const [changes, start] = [this.#changesOf(key), passed.get(key) ?? 0];
    let end = start + 1;
    while (end < changes.length && mayMerge(changes[end] as PendingChange)) end++;
    return changes.slice(start, end) as unknown as MergedChange;
  }
}
