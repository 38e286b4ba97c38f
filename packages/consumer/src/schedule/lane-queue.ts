import FlatQueue from "flatqueue";
import { DueChanges, groupOf } from "./due-changes.ts";
import { placeNewest } from "./key-order.ts";
import { followsItsRow, keysOf, type MergedChange, mayMerge, type PendingChange } from "./pending-change.ts";

export interface WalkTerms {
  readonly nowMs: number;
  readonly group: string;
  readonly isCoalescing: boolean;
  readonly isSkippingStale: boolean;
  /** When, on the monotonic clock, it may run. */
  readonly readyMs: (merged: MergedChange) => number;
}

/** Up to this length a key's list is copied to grow, since `push` would reserve room for many more. */
const shortListMax = 8;
/** How many changes that have gone may stay among the due ones, beyond as many as are waiting. */
const goneChangesMax = 10_000;

/**
 * One lane's changes that are in no wake yet. Only the first change of each key is looked at, and only when it may be
 * ready, so finding the next batch costs the same however many wait.
 */
export class LaneQueue {
  /** Each key's changes in the order in which they must run. A lone one needs no list. */
  readonly #byKey = new Map<string, PendingChange | PendingChange[]>();
  /** For each key, how many changes in stored wakes have it. */
  readonly #busy = new Map<string, number>();
  /** A keyed change may be here twice, or have gone since. */
  readonly #due = new DueChanges();
  /** Those that were looked at too early, by when to look again. */
  readonly #later = new FlatQueue<PendingChange>();
  /** What walks have taken from `#due`. Whatever is not removed goes back. */
  readonly #lookedAt = new Set<PendingChange>();
  /** The IDs of resumes that have left the journal, and are still among the due changes. */
  readonly #withdrawn = new Set<number>();
  #size = 0;

  /** When a walk may next find more than the last one did. */
  get nextReadyMs(): number {
    return Math.min(this.#later.peekValue() ?? Number.POSITIVE_INFINITY, this.#due.nextReturnMs);
  }

  /** Changes must be added in the order of their IDs. */
  add(change: PendingChange): void {
    this.#size++;
    if (change.key === undefined) return this.#due.add(change);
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

  /** The key's waiting changes, in order. */
  changesOf(key: string): readonly PendingChange[] {
    return this.#changesOf(key);
  }

  isBusy(key: string): boolean {
    return this.#busy.has(key);
  }

  /** The groups that may have a change ready, in the order of their turns. Each may be walked once. */
  groups(nowMs: number): Iterable<string> {
    this.#gatherDue(nowMs);
    return this.#due.groups(nowMs);
  }

  served(group: string): void {
    this.#due.served(group);
  }

  /** Leaves the group out until that time, or until it has another change. */
  park(group: string, untilMs: number): void {
    this.#due.park(group, untilMs);
  }

  /**
   * The group's changes that are ready and whose keys are free, oldest first. A key's later changes follow as if the
   * earlier had been taken. Nothing leaves the queue until `remove`, which must come after the walk and before the next.
   */
  *walk(terms: WalkTerms): Generator<MergedChange> {
    const { nowMs, group, readyMs } = terms;
    const passed = new Map<string, number>();
    const followers = new FlatQueue<PendingChange>();
    const isNext = (change: PendingChange, key: string): boolean =>
      !this.#busy.has(key) && this.#changesOf(key)[passed.get(key) ?? 0] === change;
    for (let due = this.#due.peek(group); due || followers.length > 0; due = this.#due.peek(group)) {
      const isFollower = (followers.peekValue() ?? Infinity) < (due?.id ?? Infinity);
      const change = (isFollower ? followers.pop() : this.#due.take(group)) as PendingChange;
      const keys = keysOf(change);
      // It is offered again when what is before it has gone.
      if (!keys.every((key) => isNext(change, key)) || change.marker || groupOf(change) !== group) continue;
      if (change.resume && this.#withdrawn.delete(change.id)) {
        this.#size--;
        continue;
      }
      const merged = this.#mergedFrom(change, passed, terms);
      if (change.initial && this.#awaitsCancelling(change)) continue;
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

  /** Takes out changes that the last walk gave, or any that have keys. */
  remove(changes: readonly PendingChange[]): void {
    const counts = new Map<string, number>();
    for (const change of changes) {
      this.#lookedAt.delete(change);
      for (const key of keysOf(change)) counts.set(key, (counts.get(key) ?? 0) + 1);
    }
    const removed = new Set(counts.size > 0 ? changes : []);
    for (const [key, count] of counts) {
      let rest = this.#changesOf(key);
      const [first] = rest;
      if (rest.slice(0, count).every((change) => removed.has(change))) rest.splice(0, count);
      else rest = rest.filter((change) => !removed.has(change));
      if (rest.length === 0) this.#byKey.delete(key);
      else this.#byKey.set(key, rest);
      if (rest[0] !== first) this.#offer(key);
    }
    this.#size -= changes.length;
    if (this.#due.size > 2 * this.#size + goneChangesMax) this.#dropGone();
  }

  /** Takes out a resume. */
  withdraw(id: number): void {
    this.#withdrawn.add(id);
  }

  /** Moves changes of one key to the group that their row is now in. */
  regroup(changes: readonly PendingChange[], group: string): void {
    const moved = changes.filter((change) => change.group !== group);
    for (const change of moved) change.group = group;
    if (moved[0]) this.#offer(moved[0].key as string);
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

  /** Keeps the keys of another queue's changes busy while the work runs. */
  async whileOccupied<Result>(changes: readonly PendingChange[], work: () => Promise<Result>): Promise<Result> {
    for (const change of changes) this.occupy(change);
    try {
      return await work();
    } finally {
      for (const change of changes) this.vacate(change);
    }
  }

  /** Every waiting change, in no order. The queue cannot be used afterwards. */
  drain(): PendingChange[] {
    this.#gatherDue(Number.POSITIVE_INFINITY);
    const keyless = this.#due.drain().filter(({ key, id }) => key === undefined && !this.#withdrawn.has(id));
    return [...new Set([...this.#byKey.values()].flat()), ...keyless];
  }

  #changesOf(key: string): PendingChange[] {
    const held = this.#byKey.get(key);
    return held === undefined ? [] : Array.isArray(held) ? held : [held];
  }

  #offer(key: string): void {
    const [first] = this.#changesOf(key);
    if (first && !first.marker && !this.#busy.has(key)) this.#due.add(first);
  }

  #gatherDue(nowMs: number): void {
    // A heap keeps what it has given out until it is told to shrink.
    if (this.#later.length === 0) this.#later.shrink();
    for (const change of this.#lookedAt) this.#due.putBack(change);
    this.#lookedAt.clear();
    while (this.#later.length > 0 && (this.#later.peekValue() as number) <= nowMs) {
      this.#due.add(this.#later.pop() as PendingChange);
    }
  }

  /** No walk clears them away while the agent is paused or over its budget. */
  #dropGone(): void {
    for (const change of new Set(this.#due.drain())) {
      if (keysOf(change).every((key) => this.#changesOf(key)[0] === change)) this.#due.add(change);
    }
  }

  /** A current row with a delete behind it is left to the sweep, which ends both. */
  #awaitsCancelling({ key }: PendingChange): boolean {
    const next = this.#changesOf(key as string).find((each) => !mayMerge(each) || each.op === "d");
    return next !== undefined && mayMerge(next) && this.#changesOf(key as string)[0]?.initial === "first";
  }

  #mergedFrom(first: PendingChange, passed: ReadonlyMap<string, number>, terms: WalkTerms): MergedChange {
    if (!mayMerge(first) || !(terms.isCoalescing || followsItsRow(first, terms.isSkippingStale))) return [first];
    const key = first.key as string;
    const [changes, start] = [this.#changesOf(key), passed.get(key) ?? 0];
    let [end, isFollowing] = [start + 1, followsItsRow(first, terms.isSkippingStale)];
    for (let next = changes[end]; next && mayMerge(next) && next.group === first.group; next = changes[++end]) {
      if (isFollowing && next.op !== "d") continue;
      if (!terms.isCoalescing || next.marker) break;
      isFollowing = followsItsRow(next, terms.isSkippingStale);
    }
    return changes.slice(start, end) as unknown as MergedChange;
  }
}
