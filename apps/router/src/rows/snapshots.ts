import { ReadError } from "@drasi-agent-router/reaction";
import { type Clock, freshReads } from "@drasi-agent-router/runtime";
import type { RowOrigin } from "./row-origin.ts";
import { SortedRows } from "./sorted-rows.ts";

export interface Snapshot {
  readonly rows: SortedRows;
  readonly sequence: string | undefined;
  /** The time of day just before the rows were read. */
  readonly at: number;
  /** What `readsBegun` was when its read began. */
  readonly readNumber: number;
}

/** One query's rows, positioned by one key. */
export interface SnapshotSubject {
  readonly origin: RowOrigin;
  readonly queryId: string;
  readonly key: readonly string[] | undefined;
}

const snapshotLimits = {
  keptMax: 32,
  bytesMax: 256 * 1024 * 1024,
  idleMsMax: 60_000,
  takingMax: 8,
};

/** The newest sorted copy of each result that is being read, which all its readers share. */
export class Snapshots {
  /** Orders reads and other happenings in this process, as no clock can. */
  readsBegun = 0;
  readonly #clock: Clock;
  /** The least recently used comes first. */
  readonly #kept = new Map<string, { readonly snapshot: Snapshot; readonly cancelExpiry: () => void }>();
  readonly #taking = new Map<string, { readonly take: () => Promise<Snapshot>; callers: number }>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  kept(subject: SnapshotSubject): Snapshot | undefined {
    const name = nameOf(subject);
    const snapshot = this.#kept.get(name)?.snapshot;
    if (snapshot) this.#keep(name, snapshot);
    return snapshot;
  }

  /** From a read that began after this call. */
  async fresh(subject: SnapshotSubject): Promise<Snapshot> {
    const name = nameOf(subject);
    if (!this.#taking.has(name) && this.#taking.size >= snapshotLimits.takingMax) {
      throw new ReadError("unavailable", `The router is already reading ${snapshotLimits.takingMax} other results.`);
    }
    const taking = this.#taking.get(name) ?? { take: freshReads(() => this.#take(subject)), callers: 0 };
    this.#taking.set(name, taking);
    taking.callers++;
    try {
      return await taking.take();
    } finally {
      if (--taking.callers === 0) this.#taking.delete(name);
    }
  }

  clear(): void {
    for (const name of this.#kept.keys()) this.#drop(name);
  }

  async #take(subject: SnapshotSubject): Promise<Snapshot> {
    const [name, at, readNumber] = [nameOf(subject), this.#clock.now(), this.readsBegun++];
    const { rows, sequence } = await subject.origin.read(subject.queryId);
    const last = this.#kept.get(name)?.snapshot.rows;
    const sorted = last?.isMadeFrom(rows) ? last : await SortedRows.of(rows, subject.key, this.#clock);
    const snapshot = { rows: sorted, sequence, at, readNumber };
    this.#keep(name, snapshot);
    return snapshot;
  }

  /** The one just used stays even if it alone is over the limit, or each of its pages would need a sort. */
  #keep(name: string, snapshot: Snapshot): void {
    this.#drop(name);
    let bytes = [...this.#kept.values()].reduce((sum, each) => sum + each.snapshot.rows.bytes, snapshot.rows.bytes);
    for (const [oldest, each] of this.#kept) {
      if (this.#kept.size < snapshotLimits.keptMax && bytes <= snapshotLimits.bytesMax) break;
      bytes -= each.snapshot.rows.bytes;
      this.#drop(oldest);
    }
    const cancelExpiry = this.#clock.setTimer(snapshotLimits.idleMsMax, () => this.#drop(name));
    this.#kept.set(name, { snapshot, cancelExpiry });
  }

  #drop(name: string): void {
    this.#kept.get(name)?.cancelExpiry();
    this.#kept.delete(name);
  }
}

function nameOf({ origin, queryId, key }: SnapshotSubject): string {
  return JSON.stringify([origin.name, queryId, key?.toSorted()]);
}
