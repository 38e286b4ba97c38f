import type { Random } from "@drasi-agent-router/runtime";
import { type JournalState, laneRecordOf, putLaneRecord, type Spent, type StoredWake } from "../journal/state.ts";
import { charge, stillCounted } from "./budget.ts";
import type { Pacing, Retry } from "./options.ts";
import { type AttemptResult, afterAttempt } from "./retries.ts";

// The holder's changes to the stored state. A write may be tried again, so each does nothing the second time.

export interface StateTerms {
  readonly now: number;
  readonly pacing: Pacing;
  readonly retry: Retry;
  readonly random: Random;
}

/** Replicas' clocks may differ a little without any having been set. */
const clockSlackMs = 1_000;

export function addWake(state: JournalState, wake: StoredWake): void {
  if (!state.wakes.some(({ key }) => key === wake.key)) state.wakes.push(wake);
}

export function startWake(state: JournalState, key: string): void {
  const index = state.wakes.findIndex((wake) => wake.key === key);
  const wake = state.wakes[index];
  if (wake?.status.is !== "waiting" || state.isPaused) return;
  const call = ++state.calls;
  state.wakes[index] = { ...wake, call, status: { is: "running" } };
  putLaneRecord(state, { ...laneRecordOf(state, wake.queryId), lastCall: call });
}

/** A call is charged as it stops running, so doing this twice charges it once. */
export function endCall(
  state: JournalState,
  { key, startedAt, result }: { key: string; startedAt: number; result: AttemptResult },
  terms: StateTerms,
): void {
  const { now, pacing } = terms;
  const index = state.wakes.findIndex((wake) => wake.key === key && wake.status.is === "running");
  const wake = state.wakes[index];
  if (!wake) return;
  const record = laneRecordOf(state, wake.queryId);
  const othersFailing = state.wakes.filter(
    ({ queryId, status, attempts, call }) =>
      queryId === wake.queryId && status.is === "waiting" && attempts > 0 && call > record.lastSuccess,
  ).length;
  const { wakes, lane } = afterAttempt(wake, record, result, { ...terms, calls: state.calls, othersFailing });
  const charged = (spent: Spent): Spent => charge(spent, Math.min(startedAt, now), now, pacing);
  state.wakes.splice(index, 1, ...wakes);
  state.spent = charged(state.spent);
  putLaneRecord(state, { ...lane, spent: charged(lane.spent) });
}

export function wasClockSetBack({ writtenAt }: Readonly<JournalState>, now: number): boolean {
  return now < writtenAt - clockSlackMs;
}

/** Comes first in each write. If the clock has been set back, every stored time goes back with it. */
export function followClock(state: JournalState, now: number): void {
  const stepMs = wasClockSetBack(state, now) ? state.writtenAt - now : 0;
  state.writtenAt = now;
  if (stepMs === 0) return;
  const moved = (spent: Spent): Spent => spent.map(([at, count]) => [at - stepMs, count]);
  state.spent = moved(state.spent);
  state.resumedAt = Math.min(state.resumedAt, now);
  state.wakes = state.wakes.map(({ status, ...wake }) => ({
    ...wake,
    status: status.is === "waiting" ? { ...status, until: status.until - stepMs } : status,
  }));
  state.lanes = state.lanes.map(({ spent, outage, capped, ...lane }) => ({
    ...lane,
    spent: moved(spent),
    outage: outage && { ...outage, since: outage.since - stepMs, probeAt: outage.probeAt - stepMs },
    capped: capped && { ...capped, until: capped.until - stepMs },
  }));
}

/** Comes last in each write, and drops what no longer says anything. */
export function pruneLanes(state: JournalState, { now, pacing }: StateTerms): void {
  const withWakes = new Set(state.wakes.map(({ queryId }) => queryId));
  state.lanes = state.lanes
    .map((lane) => ({
      ...lane,
      spent: stillCounted(lane.spent, now, pacing),
      outage: withWakes.has(lane.queryId) ? lane.outage : null,
      capped: lane.capped && lane.capped.until > now ? lane.capped : null,
    }))
    .filter(({ queryId, spent, capped }) => withWakes.has(queryId) || spent.length > 0 || capped !== null);
}
