import { z } from "zod";
import { limits } from "../limits.ts";
import type { Fate } from "./outcomes.ts";

/** Which of a query's past changes a replay sends. Times are by the router's clock, and both ends are included. */
export interface ReplaySpan {
  readonly queryId: string;
  /** Null for the start of the history. */
  readonly since: number | null;
  readonly until: number;
  readonly where?: string | undefined;
  readonly key?: Readonly<Record<string, string>> | undefined;
  /** The gap that it fills. */
  readonly gap?: FilledGap | undefined;
}

export interface FilledGap {
  readonly id: number;
  readonly missed: number;
  /** That of the subscription which missed them. */
  readonly incarnation: string;
  /** Those of the deliveries that came before and after the gap. */
  readonly sequences: readonly [previous: string | null, next: string];
}

/** What has been found in the part of a span that has been read. */
export interface ReplayFindings {
  /** The changes that were chosen. */
  readonly count: number;
  /** Those left out since they could not be read, or `where` could not judge them. */
  readonly skipped: number;
  /** Of a gap, the changes that had never come, before any filter. */
  readonly missedFound: number;
  readonly isTruncated: boolean;
  readonly keptSince: number | null;
}

export type ReplayStatus =
  /** Left when the end of the span has been read. */
  | { readonly is: "reading"; readonly cursor: string | null }
  /** It has ended once none of its changes is in the journal. */
  | { readonly is: "read" }
  /** After these two, its changes leave the journal, except those in a call that is running. */
  | { readonly is: "cancelled" }
  | { readonly is: "failed"; readonly detail: string };

/** Each write that appends or finishes its changes also counts them here. */
export interface StoredReplay extends ReplaySpan, ReplayFindings {
  readonly id: string;
  readonly incarnation: string;
  readonly status: ReplayStatus;
  readonly startedAt: number;
  readonly endedAt: number | null;
  /** Its changes that are in the journal, and their size. */
  readonly waiting: number;
  readonly waitingBytes: number;
  readonly handled: number;
  readonly deadLetters: number;
}

export const storedReplaySchema: z.ZodType<StoredReplay> = z.object({
  id: z.string(),
  queryId: z.string(),
  incarnation: z.string(),
  since: z.number().nullable(),
  until: z.number(),
  where: z.string().optional(),
  key: z.record(z.string(), z.string()).optional(),
  gap: z
    .object({
      id: z.int(),
      missed: z.int(),
      incarnation: z.string(),
      sequences: z.tuple([z.string().regex(/^\d+$/).nullable(), z.string().regex(/^\d+$/)]),
    })
    .optional(),
  status: z.discriminatedUnion("is", [
    z.object({ is: z.literal("reading"), cursor: z.string().nullable() }),
    z.object({ is: z.literal("read") }),
    z.object({ is: z.literal("cancelled") }),
    z.object({ is: z.literal("failed"), detail: z.string() }),
  ]),
  startedAt: z.number(),
  endedAt: z.number().nullable(),
  count: z.int(),
  skipped: z.int(),
  missedFound: z.int(),
  isTruncated: z.boolean(),
  keptSince: z.number().nullable(),
  waiting: z.int(),
  waitingBytes: z.int(),
  handled: z.int(),
  deadLetters: z.int(),
});

interface WithReplays {
  /** Oldest first. */
  replays: StoredReplay[];
}

export const noFindings: ReplayFindings = { count: 0, skipped: 0, missedFound: 0, isTruncated: false, keptSince: null };

export function replayOf({ replays }: Readonly<WithReplays>, id: string): StoredReplay | undefined {
  return replays.find((replay) => replay.id === id);
}

/** Whether its changes may still start. False for one that has been forgotten. */
export function isReplaying(state: Readonly<WithReplays>, id: string): boolean {
  return replayOf(state, id)?.endedAt === null;
}

/** Differs whenever a replay has been cancelled or has failed. */
export function stoppedReplaysOf({ replays }: Readonly<WithReplays>): string {
  return replays.flatMap(({ id, status }) => (status.is === "cancelled" || status.is === "failed" ? id : [])).join();
}

/** Stores a replay in its place, and ends it if it has nothing left to do. */
export function putReplay(state: WithReplays, replay: StoredReplay, now: number): void {
  const { id, status, waiting } = replay;
  const isOver = status.is === "read" ? waiting === 0 : status.is !== "reading";
  const index = state.replays.findIndex((each) => each.id === id);
  state.replays[index === -1 ? state.replays.length : index] = isOver
    ? { ...replay, endedAt: replay.endedAt ?? now }
    : replay;
}

/** Does nothing to a replay that has ended. */
export function stopReplay(
  state: WithReplays,
  id: string,
  { status, now }: { status: Extract<ReplayStatus, { is: "cancelled" | "failed" }>; now: number },
): void {
  const replay = replayOf(state, id);
  if (replay?.endedAt === null) putReplay(state, { ...replay, status }, now);
}

export interface FinishedChange {
  readonly replayId: string;
  readonly bytes: number;
  readonly fate: Fate;
}

/** Counts a change that has just left the journal. */
export function countFinished(state: WithReplays, { replayId, bytes, fate }: FinishedChange, now: number): void {
  const replay = replayOf(state, replayId);
  if (!replay) return;
  const counts = {
    waiting: Math.max(0, replay.waiting - 1),
    waitingBytes: Math.max(0, replay.waitingBytes - bytes),
    handled: replay.handled + Number(fate === "handled"),
    deadLetters: replay.deadLetters + Number(fate === "dead"),
  };
  putReplay(state, { ...replay, ...counts }, now);
  // The dead letters are bounded, and a replay that fails throughout would push out those of live changes.
  if (counts.deadLetters < limits.replayDeadLettersMax) return;
  const detail = `${limits.replayDeadLettersMax} of its changes became dead letters.`;
  stopReplay(state, replayId, { status: { is: "failed", detail }, now });
}

/** The state is rewritten at each admission, so only a few replays that have ended are kept, and not for long. */
export function forgetEndedReplays(state: WithReplays, now: number): void {
  if (state.replays.length === 0) return;
  const kept = state.replays
    .filter(({ endedAt }) => endedAt !== null && endedAt > now - limits.endedReplayMsMax)
    .sort((a, b) => (a.endedAt as number) - (b.endedAt as number))
    .slice(-limits.replaysMax);
  state.replays = state.replays.filter((replay) => replay.endedAt === null || kept.includes(replay));
}
