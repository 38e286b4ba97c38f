import type { QueueBounds } from "@drasi-agent-router/runtime";
import type { Fate } from "./outcomes.ts";
import type { JournalState } from "./state.ts";

export interface JournalEntry {
  /** Rises in the order of admission. */
  readonly id: number;
  /** When it was admitted. */
  readonly at: number;
  readonly bytes: number;
  /** A `JournalRecord`. */
  readonly text: string;
}

export interface JournalSnapshot {
  /** Entries ever appended. */
  readonly admitted: number;
  /** The unfinished entries, and their size. */
  readonly waiting: number;
  readonly bytes: number;
  readonly state: Readonly<JournalState>;
}

/** Whether any replica has admitted a change, paused or resumed between the two. */
export function hasNews(earlier: JournalSnapshot, later: JournalSnapshot): boolean {
  return later.admitted !== earlier.admitted || later.state.isPaused !== earlier.state.isPaused;
}

/**
 * The deliveries that an agent has accepted and has yet to finish. Any replica may append and read, and only the holder
 * of the lease finishes. Methods reject with a `StorageError`.
 */
export interface Journal {
  /** As this process last read or wrote it. */
  readonly snapshot: JournalSnapshot;
  /** Rises whenever the store is found to have gone back. IDs are then used again, and the lease ends. */
  readonly rollbacks: number;
  refresh(): Promise<JournalSnapshot>;
  /** Resolves with false if the journal is full. */
  append(text: string): Promise<boolean>;
  /** Unfinished entries with later IDs, oldest first, as of `snapshot`. The entry that passes a bound is the last. */
  readAfter(id: number, bounds: QueueBounds): Promise<JournalEntry[]>;
  /** Those of these entries that are unfinished, oldest first. */
  read(ids: readonly number[]): Promise<JournalEntry[]>;
  setPaused(isPaused: boolean): Promise<void>;
  /** Resolves with nothing while another process holds the lease. */
  takeLease(terms: LeaseTerms): Promise<JournalLease | undefined>;
}

export interface LeaseTerms {
  readonly holder: string;
  readonly durationMs: number;
  /** Once this aborts, a commit that fails is not tried again. */
  readonly stopping: AbortSignal;
}

export interface Finished {
  readonly id: number;
  readonly bytes: number;
  readonly fate: Fate;
}

export interface JournalLease {
  /** The holder before this one never gave the lease up, so it has died or lost touch. */
  readonly isTakeover: boolean;
  /** Aborts when the lease is lost or released, or shortly before it would run out. No wake may start then. */
  readonly ended: AbortSignal;
  /** Unfinished entries are scattered among so many finished ones that every write has become long. */
  readonly needsCompaction: boolean;
  /**
   * Finishes entries, counts them, and changes the state, all in one write. It tries until the store answers, so
   * `change` must do nothing when it has been applied already. Rejects with `LeaseLost` if another holder has come.
   */
  commit(finished: readonly Finished[], change: (state: JournalState) => void): Promise<void>;
  /** One step of it, which changes no entry or ID. Resolves with whether it did anything. */
  compact(): Promise<boolean>;
  /** Takes out entries whose documents the store has lost, and resolves with how many. Damage still rejects. */
  repair(): Promise<number>;
  release(): Promise<void>;
}
