import FlatQueue from "flatqueue";
import type { PendingChange } from "./pending-change.ts";

/** The changes of a lane without `groupBy` are one group. */
export const groupOf = ({ group = "" }: PendingChange): string => group;

/** Resumes go first, since what they continue has had its turn already. */
const rankOf = ({ id, resume }: PendingChange): number => (resume ? id - Number.MAX_SAFE_INTEGER : id);

/** A lane's changes that may be ready, by group and oldest first, and the order in which the groups take turns. */
export class DueChanges {
  readonly #heaps = new Map<string, FlatQueue<PendingChange>>();
  /** In the order of their turns. A parked group is left out. */
  readonly #turns = new Set<string>();
  #lastServed: string | undefined;
  /** When parked groups get their turns back, and the latest such time of each. */
  readonly #returns = new FlatQueue<string>();
  readonly #returnsAtMs = new Map<string, number>();
  size = 0;

  get nextReturnMs(): number {
    return this.#returns.peekValue() ?? Number.POSITIVE_INFINITY;
  }

  /** Gives its group a turn, even if that was parked. */
  add(change: PendingChange): void {
    this.putBack(change);
    this.#giveTurn(groupOf(change));
  }

  putBack(change: PendingChange): void {
    const heap = this.#heaps.get(groupOf(change)) ?? new FlatQueue();
    this.#heaps.set(groupOf(change), heap);
    heap.push(change, rankOf(change));
    this.size++;
  }

  peek(group: string): PendingChange | undefined {
    return this.#heaps.get(group)?.peek();
  }

  take(group: string): PendingChange | undefined {
    const heap = this.#heaps.get(group);
    if (!heap) return undefined;
    // A heap keeps what it has given out.
    if (heap.length === 1) this.#heaps.delete(group);
    this.size--;
    return heap.pop();
  }

  /** The groups that have changes here and are not parked, in the order of their turns. */
  *groups(nowMs: number): Generator<string> {
    while (this.nextReturnMs <= nowMs) {
      const group = this.#returns.pop() as string;
      this.#returnsAtMs.delete(group);
      this.#giveTurn(group);
    }
    // A group that is moved back meanwhile comes up again.
    const given = new Set<string>();
    for (const group of this.#turns) {
      if (given.has(group)) continue;
      given.add(group);
      if (this.#heaps.has(group)) yield group;
      else this.#turns.delete(group);
    }
  }

  served(group: string): void {
    this.#lastServed = group;
    this.#moveToBack(group);
  }

  /** The group gets no turn until that time, or until another of its changes is added. */
  park(group: string, untilMs: number): void {
    this.#turns.delete(group);
    if ((this.#returnsAtMs.get(group) ?? Number.POSITIVE_INFINITY) <= untilMs) return;
    this.#returnsAtMs.set(group, untilMs);
    this.#returns.push(group, untilMs);
  }

  /** Takes out every change, in no order. */
  drain(): PendingChange[] {
    const changes = [...this.#heaps.values()].flatMap(({ ids, length }) => ids.slice(0, length));
    this.#heaps.clear();
    this.size = 0;
    return changes;
  }

  /** A newcomer goes after the groups that are waiting, but before the one that has just had its turn. */
  #giveTurn(group: string): void {
    if (this.#turns.has(group)) return;
    this.#turns.add(group);
    if (this.#lastServed !== undefined) this.#moveToBack(this.#lastServed);
  }

  #moveToBack(group: string): void {
    if (this.#turns.delete(group)) this.#turns.add(group);
  }
}
