import type { DocumentFormat } from "@drasi-agent-router/runtime";
import { z } from "zod";
import { type Failure, type Fate, fates } from "./outcomes.ts";
import { type StoredReplay, storedReplaySchema } from "./replays.ts";

/** Calls that have ended, oldest first, as the latest start and the count of each slice of time. */
export type Spent = [at: number, count: number][];

/** What calls have been charged, as a sum for each slice of time and when it stops counting. */
export type Charges = [until: number, tokens: number, nanos: number][];

/** What is set aside for a running call. It is stored, so that the next holder can charge it after a crash. */
export interface Reservation {
  readonly tokens: number;
  readonly nanos: number;
  /** The subscription's. */
  readonly periodMs: number;
  /** Only if the group has a cap that needs a record. */
  readonly group?: string | undefined;
}

/** The rows up to a position reflect the query's changes up to a sequence, as of a time on the router's clock. A source with no sequence has -1. */
export type LoadedRange = [through: string | null, sequence: string, at: number];

/** A subscription's latest loading of current rows. Its lane is suspended until that is done. */
export interface RowLoad {
  readonly queryId: string;
  readonly incarnation: string;
  /** The key's columns, which give a row its position. */
  readonly key: readonly string[];
  readonly kind: "first" | "resync";
  /** Tells it from the subscription's other loads. */
  readonly token: string;
  /** The position of the last row that is in the journal, and how many those are. */
  readonly after: string | null;
  readonly count: number;
  readonly isDone: boolean;
  /** Those of the first load, in order. The last has no end once that is done. */
  readonly ranges: readonly LoadedRange[];
}

/** How many typed records the journal holds that are no work in themselves, and how many were ever appended. */
export interface RecordCounts {
  wait: number;
  approval: number;
  spend: number;
  appended: number;
  /** Resumes ever appended. They are work, and count as changes do. */
  resumes: number;
}

export type WakeStatus =
  /** Left when the handler's result is stored, or when the next holder finds that its process died. */
  | { readonly is: "running" }
  /** Left when its time has come and its lane has a turn, or when its subscription ends. */
  | { readonly is: "waiting"; readonly until: number }
  /** Left once its members are in the dead letters. */
  | { readonly is: "failed"; readonly failure: Failure };

/** Stored before the first attempt. Its key never changes, and it loses a member only when that goes stale. */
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
  readonly reserved?: Reservation | undefined;
  /** The replay that all its changes are from. */
  readonly replayId?: string | undefined;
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
  /** A replay has a record of its own for its turns, failures and outage. What it spends is in the lane's. */
  readonly replayId?: string | undefined;
  readonly spent: Spent;
  readonly charges: Charges;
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
  charges: Charges;
  records: RecordCounts;
  /** The waits and approvals up to this ID have been checked against current rows. */
  checkedId: number;
  loads: RowLoad[];
  /** Oldest first. */
  replays: StoredReplay[];
  isPaused: boolean;
  resumedAt: number;
  /** When a holder last wrote. A clock that shows less has been set back. */
  writtenAt: number;
  /** How far it has been set back in all. The groups' records are too many to move, so each notes this instead. */
  setBackMs: number;
}

const spent = z.array(z.tuple([z.number(), z.int()]));
const charges = z.array(z.tuple([z.number(), z.number(), z.number()])).default(() => []);
const noRecords = (): RecordCounts => ({ wait: 0, approval: 0, spend: 0, appended: 0, resumes: 0 });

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
  reserved: z
    .object({ tokens: z.number(), nanos: z.number(), periodMs: z.number(), group: z.string().optional() })
    .optional(),
  replayId: z.string().optional(),
});

const load = z.object({
  queryId: z.string(),
  incarnation: z.string(),
  key: z.array(z.string()),
  kind: z.enum(["first", "resync"]),
  token: z.string(),
  after: z.string().nullable(),
  count: z.int(),
  isDone: z.boolean(),
  ranges: z.array(z.tuple([z.string().nullable(), z.string().regex(/^-?\d+$/), z.number()])),
});

const lane = z.object({
  queryId: z.string(),
  replayId: z.string().optional(),
  spent,
  charges,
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
    charges,
    records: z
      .object({ wait: z.int(), approval: z.int(), spend: z.int(), appended: z.int(), resumes: z.int() })
      .default(noRecords),
    checkedId: z.int().default(-1),
    loads: z.array(load).default(() => []),
    replays: z.array(storedReplaySchema).default(() => []),
    isPaused: z.boolean(),
    resumedAt: z.number(),
    writtenAt: z.number(),
    setBackMs: z.number().default(0),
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
  const kept = {
    wakes: [],
    lanes: [],
    counts: {},
    spent: [],
    charges: [],
    records: noRecords(),
    loads: [],
    replays: [],
  };
  return { ...kept, checkedId: -1, calls: 0, isPaused: false, resumedAt: 0, writtenAt: 0, setBackMs: 0 };
}

export function laneRecordOf({ lanes }: Pick<JournalState, "lanes">, queryId: string, replayId?: string): LaneRecord {
  const found = lanes.find((each) => each.queryId === queryId && each.replayId === replayId);
  if (found) return found;
  const names = replayId === undefined ? { queryId } : { queryId, replayId };
  return { ...names, spent: [], charges: [], lastCall: 0, lastSuccess: 0, failing: [], outage: null, capped: null };
}

export function putLaneRecord(state: JournalState, record: LaneRecord): void {
  const others = state.lanes.filter(
    ({ queryId, replayId }) => queryId !== record.queryId || replayId !== record.replayId,
  );
  state.lanes = [...others, record];
}
