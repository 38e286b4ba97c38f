import type { DocumentFormat } from "@drasi-agent-router/runtime";
import { z } from "zod";
import { type Failure, type Fate, fates } from "./outcomes.ts";

/** Calls that have ended, oldest first, as the latest start and the count of each slice of time. */
export type Spent = [at: number, count: number][];

export type WakeStatus =
  /** Left when the handler's result is stored, or when the next holder finds that its process died. */
  | { readonly is: "running" }
  /** Left when its time has come and its lane has a turn, or when its subscription ends. */
  | { readonly is: "waiting"; readonly until: number }
  /** Left once its members are in the dead letters. */
  | { readonly is: "failed"; readonly failure: Failure };

/** Stored before the first attempt. Its key and members never change. */
export interface StoredWake {
  readonly key: string;
  /** Empty in a wake from version 1, until a holder has read its members. */
  readonly queryId: string;
  /** Journal IDs, one list for each change that the handler sees. */
  readonly members: number[][];
  /** Made by splitting a batch that failed. */
  readonly isHalf: boolean;
  /** Those that failed. */
  readonly attempts: number;
  /** How many of those do not count towards `attemptsMax`. */
  readonly excused: number;
  /** Times in a row that it asked to wait. */
  readonly postponements: number;
  /** Times in a row that its process died or stood still. */
  readonly interruptions: number;
  /** The number of its latest call. */
  readonly call: number;
  /** The number of the first call in which its changes failed. */
  readonly firstFailedCall: number | null;
  readonly status: WakeStatus;
}

export interface Outage {
  readonly since: number;
  /** The calls after this one are probes. */
  readonly afterCall: number;
  readonly failedProbes: number;
  readonly probeAt: number;
}

/** What is stored of one subscription's lane. It is dropped once it says nothing. */
export interface LaneRecord {
  readonly queryId: string;
  readonly spent: Spent;
  /** The numbers of its latest call, and of the latest that succeeded. */
  readonly lastCall: number;
  readonly lastSuccess: number;
  /** If its latest wake failed, the key of that wake or those of its halves. */
  readonly failing: readonly string[];
  readonly outage: Outage | null;
  /** How many keys `keyCap` has made to wait, and when the last of them may go on. */
  readonly capped: { readonly keys: number; readonly until: number } | null;
}

/** What the journal keeps beside its changes, in the same write. Times are those of the clock on the wall. */
export interface JournalState {
  /** Oldest first. */
  wakes: StoredWake[];
  lanes: LaneRecord[];
  /** Calls of a handler so far. Each has the next number. */
  calls: number;
  counts: Partial<Record<Fate, number>>;
  spent: Spent;
  isPaused: boolean;
  resumedAt: number;
  /** When a holder last wrote. A clock that shows less has been set back. */
  writtenAt: number;
}

const spent = z.array(z.tuple([z.number(), z.int()]));

const wake = z.object({
  key: z.string(),
  queryId: z.string(),
  members: z.array(z.array(z.int())),
  isHalf: z.boolean(),
  attempts: z.int(),
  excused: z.int(),
  postponements: z.int(),
  interruptions: z.int(),
  call: z.int(),
  firstFailedCall: z.int().nullable(),
  status: z.discriminatedUnion("is", [
    z.object({ is: z.literal("running") }),
    z.object({ is: z.literal("waiting"), until: z.number() }),
    z.object({ is: z.literal("failed"), failure: z.object({ reason: z.string(), detail: z.string() }) }),
  ]),
});

const lane = z.object({
  queryId: z.string(),
  spent,
  lastCall: z.int(),
  lastSuccess: z.int(),
  failing: z.array(z.string()),
  outage: z.object({ since: z.number(), afterCall: z.int(), failedProbes: z.int(), probeAt: z.number() }).nullable(),
  capped: z.object({ keys: z.int(), until: z.number() }).nullable(),
});

export const stateFormat: DocumentFormat<JournalState> = {
  name: "agent's journal",
  version: 2,
  schema: z.object({
    wakes: z.array(wake),
    lanes: z.array(lane),
    calls: z.int(),
    counts: z.partialRecord(z.enum(fates), z.int()),
    spent,
    isPaused: z.boolean(),
    resumedAt: z.number(),
    writtenAt: z.number(),
  }),
  upgrades: {
    1(state) {
      const added = { queryId: "", excused: 0, postponements: 0, call: 0, firstFailedCall: null };
      const wakes = (state.wakes as object[]).map((each) => ({ ...each, ...added }));
      return { ...state, wakes, lanes: [], calls: 0, writtenAt: 0 };
    },
  },
};

export function emptyState(): JournalState {
  return { wakes: [], lanes: [], calls: 0, counts: {}, spent: [], isPaused: false, resumedAt: 0, writtenAt: 0 };
}

export function laneRecordOf({ lanes }: Pick<JournalState, "lanes">, queryId: string): LaneRecord {
  const found = lanes.find((each) => each.queryId === queryId);
  return found ?? { queryId, spent: [], lastCall: 0, lastSuccess: 0, failing: [], outage: null, capped: null };
}

export function putLaneRecord(state: JournalState, record: LaneRecord): void {
  state.lanes = [...state.lanes.filter(({ queryId }) => queryId !== record.queryId), record];
}
