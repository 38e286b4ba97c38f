import type { QueueBounds } from "@drasi-agent-router/runtime";
import { limits } from "../limits.ts";
import type { Fate } from "./outcomes.ts";
import { stoppedReplaysOf } from "./replays.ts";
import { doneLoadsOf } from "./row-loads.ts";
import type { JournalState } from "./state.ts";

export interface JournalEntry {
  /** Rises in the order of admission. */
  readonly id: number;
  /** When it was admitted. */
  readonly at: number;
  readonly bytes: number;
  /** A `JournalRecord` or a `TypedRecord`. */
  readonly text: string;
}

export interface JournalSnapshot {
  /** Changes and resumes: how many were ever appended, and how many are unfinished. */
  readonly admitted: number;
  readonly waiting: number;
  /** The unfinished entries of every kind, and their size. */
  readonly entries: number;
  readonly bytes: number;
  readonly state: Readonly<JournalState>;
}

/** Whether any replica has admitted a change, paused, resumed, finished loading rows or stopped a replay between the two. */
export function hasNews(earlier: JournalSnapshot, later: JournalSnapshot): boolean {
  const isSteered =
    later.state.isPaused !== earlier.state.isPaused ||
    doneLoadsOf(later.state) !== doneLoadsOf(earlier.state) ||
    stoppedReplaysOf(later.state) !== stoppedReplaysOf(earlier.state);
  return later.admitted !== earlier.admitted || isSteered;
}

/** Whether a read with `limits.page` reached the journal's end. */
export function isLastPage(page: readonly JournalEntry[]): boolean {
  const bytes = page.reduce((sum, entry) => sum + entry.bytes, 0);
  return page.length < limits.page.itemsMax && bytes < limits.page.bytesMax;
}

/**
 * The deliveries that an agent has accepted and has yet to finish. Any replica may append, read and decide an
 * approval, and only the holder of the lease finishes anything else. Methods reject with a `StorageError`.
 */
export interface Journal {
  /** As this process last read or wrote it. */
  readonly snapshot: JournalSnapshot;
  /** Rises whenever the store is found to have gone back. IDs are then used again, and the lease ends. */
  readonly rollbacks: number;
  refresh(): Promise<JournalSnapshot>;
  /** Resolves with false if the journal is full. */
  append(text: string): Promise<boolean>;
  /**
   * Appends in one write, past the journal's bounds, and alters the state in it. `change` may throw to refuse both. The
   * texts are one of any length, or several that weigh no more than `groupWeightMax`.
   */
  appendWith(texts: readonly string[], change: (state: JournalState) => void): Promise<void>;
  /** Finishes one entry and appends its successor. Resolves with false if it had finished already. */
  replace(entry: Finished): Promise<boolean>;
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
  /** For a typed record that is not a resume, its kind. */
  readonly fate: Fate | "wait" | "approval" | "spend";
  /** A typed record that is appended by the write that finishes this one, and by no other. */
  readonly successor?: string | undefined;
  /** The replay that counts it. */
  readonly replayId?: string | undefined;
}

export interface JournalWrite {
  readonly finished: readonly Finished[];
  /** May append typed records. */
  readonly change: (state: JournalState, append: (text: string) => void) => void;
  /** The most that `change` appends. With the successors, at most `groupWeightMax`. */
  readonly appendWeight?: number | undefined;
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
  commit(write: JournalWrite): Promise<void>;
  /** One step of it, which changes no entry or ID. Resolves with whether it did anything. */
  compact(): Promise<boolean>;
  /** Takes out entries whose documents the store has lost, and resolves with how many. Damage still rejects. */
  repair(): Promise<number>;
  release(): Promise<void>;
}
