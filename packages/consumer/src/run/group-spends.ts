import FlatQueue from "flatqueue";
import type { Finished } from "../journal/journal.ts";
import type { SpendRecord } from "../journal/typed-record.ts";
import type { TypedEntry } from "../journal/typed-record-reader.ts";
import { limits } from "../limits.ts";

/** The holder's copy of each group's spend record. Its times are as if the clock had never been set back. */
export class GroupSpends {
  readonly #wakesPeriodMs: number;
  readonly #byGroup = new Map<string, TypedEntry<SpendRecord>>();
  /** Each group once, by a time no later than that at which its record stops counting. */
  readonly #expiries = new FlatQueue<string>();

  constructor(wakesPeriodMs: number) {
    this.#wakesPeriodMs = wakesPeriodMs;
  }

  get nextExpiryAt(): number {
    return this.#expiries.peekValue() ?? Number.POSITIVE_INFINITY;
  }

  readonly spendOf = (group: string): SpendRecord | undefined => this.#byGroup.get(group)?.record;

  /** What finishes the group's record, if it has one. */
  finishing(group: string): Finished[] {
    const entry = this.#byGroup.get(group);
    return entry ? [{ id: entry.id, bytes: entry.bytes, fate: "spend" }] : [];
  }

  take(entry: TypedEntry<SpendRecord>): void {
    const { group } = entry.record;
    if (!this.#byGroup.has(group)) this.#expiries.push(group, this.#expiryOf(entry.record));
    this.#byGroup.set(group, entry);
  }

  /** Forgets records that no longer count, and gives what finishes them. */
  takeExpired(now: number): Finished[] {
    const expired: Finished[] = [];
    while (this.nextExpiryAt <= now && expired.length < limits.completionsAtOnceMax) {
      const group = this.#expiries.pop() as string;
      const expiryAt = this.#expiryOf(this.spendOf(group) as SpendRecord);
      if (expiryAt > now) this.#expiries.push(group, expiryAt);
      else {
        expired.push(...this.finishing(group));
        this.#byGroup.delete(group);
      }
    }
    return expired;
  }

  #expiryOf({ spent, charges, setBackMs = 0 }: SpendRecord): number {
    return (
      setBackMs + 1 + Math.max(...spent.map(([at]) => at + this.#wakesPeriodMs), ...charges.map(([until]) => until))
    );
  }
}
