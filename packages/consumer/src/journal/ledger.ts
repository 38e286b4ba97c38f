import type { DocumentFormat } from "@drasi-agent-router/runtime";
import { z } from "zod";
import { limits } from "../limits.ts";
import type { Mark, Receipt } from "./receipt.ts";

/** Numbers that have not come, with the deliveries on either side. A hole at the start of a run has none before it. */
export type Hole = [from: number, to: number, previous: Mark | null, next: Mark];

/** What has come of one run: every number up to `highest`, but for the holes. */
export interface Run {
  readonly token: string;
  readonly queryId: string;
  readonly incarnation: string;
  readonly startedAt: number;
  /** What was routed before this time may have come without being noted, so no hole opens after it. */
  readonly notedSince: number;
  /** A number past this may never have reached the broker, and was then sent again in another run. */
  confirmed: number;
  highest: number;
  last: Mark | null;
  /** In order. */
  holes: Hole[];
}

export interface StoredGap {
  /** Counts from 1. */
  readonly id: number;
  readonly queryId: string;
  readonly incarnation?: string | undefined;
  readonly missed: number;
  readonly since: number;
  readonly previous: Mark | null;
  readonly next: Mark;
  readonly reportedAt: number;
  /** `onGap` has been called with it. */
  isAnnounced: boolean;
}

/** Which numbered deliveries have come. Noting one twice changes nothing, so any replica may note any at any time. */
export interface Ledger {
  /** Of a run that is not listed, what was routed before this time may have come. Null until that is known. */
  notedSince: number | null;
  runs: Run[];
  /** The latest, oldest first. */
  gaps: StoredGap[];
  totals: { gaps: number; missed: number };
}

const decimal = z.string().regex(/^\d+$/);
const mark = z.tuple([decimal, decimal, z.number()]);

const run = z.object({
  token: z.string(),
  queryId: z.string(),
  incarnation: z.string(),
  startedAt: z.number(),
  notedSince: z.number(),
  confirmed: z.int(),
  highest: z.int(),
  last: mark.nullable(),
  holes: z.array(z.tuple([z.int(), z.int(), mark.nullable(), mark])),
});

const gap = z.object({
  id: z.int(),
  queryId: z.string(),
  incarnation: z.string().optional(),
  missed: z.int(),
  since: z.number(),
  previous: mark.nullable(),
  next: mark,
  reportedAt: z.number(),
  isAnnounced: z.boolean(),
});

/** It is the state of the queue of fingerprints, which version 1 left empty. */
export const ledgerFormat: DocumentFormat<Ledger> = {
  name: "agent's fingerprints",
  version: 2,
  schema: z.object({
    notedSince: z.number().nullable(),
    runs: z.array(run),
    gaps: z.array(gap),
    totals: z.object({ gaps: z.int(), missed: z.number() }),
  }),
  upgrades: { 1: () => ({ ...emptyLedger() }) },
};

export function emptyLedger(): Ledger {
  return { notedSince: null, runs: [], gaps: [], totals: { gaps: 0, missed: 0 } };
}

export function noteReceipts(ledger: Ledger, receipts: readonly Receipt[], now: number): void {
  if (receipts.length === 0) return;
  const notedSince = (ledger.notedSince ??= now);
  const runCount = ledger.runs.length;
  let run: Run | undefined;
  // In the order of their numbers they open no hole that a later one closes.
  for (const receipt of receipts.toSorted((a, b) => a.number - b.number)) {
    if (run?.token !== receipt.token) run = ledger.runs.find(({ token }) => token === receipt.token);
    if (!run) ledger.runs.push((run = newRun(receipt, notedSince)));
    noteReceipt(run, receipt);
  }
  if (ledger.runs.length > runCount) forgetSpareRuns(ledger);
  forgetSpareHoles(ledger);
}

/** The run's holes up to a number that the broker is known to have had. */
export function holesThrough({ holes }: Run, number: number): Hole[] {
  return holes.filter(([from]) => from <= number);
}

/** Makes one gap of the run's holes up to this number, if it still has any. */
export function recordGap(ledger: Ledger, token: string, through: number, now: number): StoredGap | undefined {
  const run = ledger.runs.find((each) => each.token === token);
  const holes = run ? holesThrough(run, through) : [];
  const [first, last] = [holes[0], holes.at(-1)];
  if (!run || !first || !last) return undefined;
  const [[, , previous], [, lastTo, lastPrevious, next]] = [first, last];
  const rest: Hole[] = lastTo > through ? [[through + 1, lastTo, lastPrevious, next]] : [];
  run.holes.splice(0, holes.length, ...rest);
  const missed = holes.reduce((sum, [from, to]) => sum + Math.min(to, through) - from + 1, 0);
  ledger.totals.missed += missed;
  const [id, since] = [++ledger.totals.gaps, previous?.[2] ?? run.startedAt];
  const { queryId, incarnation } = run;
  const gap = { id, queryId, incarnation, missed, since, previous, next, reportedAt: now, isAnnounced: false };
  ledger.gaps = [...ledger.gaps.filter((each) => !each.isAnnounced || each.id > id - limits.listedGapsMax), gap];
  return gap;
}

function newRun({ token, queryId, incarnation, startedAt }: Receipt, ledgerNotedSince: number): Run {
  const notedSince = startedAt < ledgerNotedSince ? ledgerNotedSince : 0;
  return { token, queryId, incarnation, startedAt, notedSince, confirmed: 0, highest: 0, last: null, holes: [] };
}

function noteReceipt(run: Run, { number, confirmed, mark }: Receipt): void {
  run.confirmed = Math.max(run.confirmed, confirmed);
  if (number > run.highest) {
    const isNoted = (run.last?.[2] ?? run.startedAt) >= run.notedSince;
    if (number > run.highest + 1 && isNoted) run.holes.push([run.highest + 1, number - 1, run.last, mark]);
    [run.highest, run.last] = [number, mark];
    return;
  }
  const index = run.holes.findLastIndex(([from]) => from <= number);
  const hole = run.holes[index];
  if (!hole || hole[1] < number) return;
  const [from, to, previous, next] = hole;
  const sides: Hole[] = [
    [from, number - 1, previous, mark],
    [number + 1, to, mark, next],
  ];
  run.holes.splice(index, 1, ...sides.filter(([first, last]) => first <= last));
}

const lastRoutedAt = ({ last, startedAt }: Run): number => Math.max(last?.[2] ?? 0, startedAt);
const hasOpenHole = (run: Run): boolean => holesThrough(run, run.confirmed).length > 0;

/** Nothing says that a run has ended, so those that have been silent longest go, and those with a hole go last. */
function forgetSpareRuns(ledger: Ledger): void {
  const byWorth = ledger.runs.toSorted(
    (a, b) => Number(hasOpenHole(b)) - Number(hasOpenHole(a)) || lastRoutedAt(b) - lastRoutedAt(a),
  );
  const keptByQuery = new Map<string, { count: number; latestAt: number }>();
  ledger.runs = [];
  for (const run of byWorth) {
    const { count, latestAt } = keptByQuery.get(run.queryId) ?? { count: 0, latestAt: 0 };
    const isReplaced = !hasOpenHole(run) && lastRoutedAt(run) < latestAt - limits.replacedRunMsMax;
    if (isReplaced || count >= limits.runsPerQueryMax || ledger.runs.length >= limits.runsMax) {
      ledger.notedSince = Math.max(ledger.notedSince ?? 0, lastRoutedAt(run) + 1);
      continue;
    }
    ledger.runs.push(run);
    keptByQuery.set(run.queryId, { count: count + 1, latestAt: Math.max(latestAt, lastRoutedAt(run)) });
  }
}

/** The narrowest go, so that a gap may be understated but is never made up. */
function forgetSpareHoles({ runs }: Ledger): void {
  if (runs.reduce((sum, { holes }) => sum + holes.length, 0) <= limits.holesMax) return;
  const widestFirst = runs
    .flatMap(({ holes }) => holes)
    .sort(([fromA, toA], [fromB, toB]) => toB - fromB - (toA - fromA));
  const kept = new Set(widestFirst.slice(0, limits.holesMax));
  for (const run of runs) run.holes = run.holes.filter((hole) => kept.has(hole));
}
