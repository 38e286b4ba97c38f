import type { Random } from "@drasi-agent-router/runtime";
import {
  type JournalState,
  type LaneRecord,
  laneRecordOf,
  putLaneRecord,
  type Reservation,
  type Spent,
  type StoredWake,
} from "../journal/state.ts";
import { isReplaying } from "../journal/replays.ts";
import type { SpendRecord } from "../journal/typed-record.ts";
import type { Amount } from "../subscriptions/spend-options.ts";
import { charge, stillCounted } from "./budget.ts";
import type { Pacing, Retry } from "./options.ts";
import { type AttemptResult, afterAttempt } from "./retries.ts";
import { addCharge, stillCharged } from "./spend.ts";

// The holder's changes to the stored state. A write may be tried again, so each does nothing the second time.

export interface StateTerms {
  readonly now: number;
  readonly pacing: Pacing;
  readonly retry: Retry;
  readonly random: Random;
  /** That of the agent's own `spend`. */
  readonly spendPeriodMs: number;
}

export interface EndedCall {
  readonly key: string;
  readonly startedAt: number;
  readonly result: AttemptResult;
  readonly reserved: Reservation | undefined;
  /** What it is charged. */
  readonly used: Amount;
}

/** Replicas' clocks may differ a little without any having been set. */
const clockSlackMs = 1_000;

function isOf(wake: StoredWake, { queryId, replayId }: LaneRecord): boolean {
  return wake.queryId === queryId && wake.replayId === replayId;
}

export function addWake(state: JournalState, wake: StoredWake): void {
  if (!state.wakes.some(({ key }) => key === wake.key)) state.wakes.push(wake);
}

export function startWake(state: JournalState, key: string, reserved: Reservation): void {
  const index = state.wakes.findIndex((wake) => wake.key === key);
  const wake = state.wakes[index];
  if (wake?.status.is !== "waiting" || state.isPaused) return;
  if (wake.replayId !== undefined && !isReplaying(state, wake.replayId)) return;
  const call = ++state.calls;
  state.wakes[index] = { ...wake, call, status: { is: "running" }, reserved };
  putLaneRecord(state, { ...laneRecordOf(state, wake.queryId, wake.replayId), lastCall: call });
}

/** A call is charged as it stops running, so doing this twice charges it once. Gives whether it was still running. */
export function endCall(state: JournalState, call: EndedCall, terms: StateTerms): boolean {
  const { key, startedAt, result, reserved, used } = call;
  const { now, pacing, spendPeriodMs } = terms;
  const index = state.wakes.findIndex((wake) => wake.key === key && wake.status.is === "running");
  const wake = state.wakes[index];
  if (!wake) return false;
  const record = laneRecordOf(state, wake.queryId, wake.replayId);
  const othersFailing = state.wakes.filter(
    (each) => isOf(each, record) && each.status.is === "waiting" && each.attempts > 0 && each.call > record.lastSuccess,
  ).length;
  const { wakes, lane: afterCall } = afterAttempt({ ...wake, reserved: undefined }, record, result, {
    ...terms,
    calls: state.calls,
    othersFailing,
  });
  const charged = (spent: Spent): Spent => charge(spent, Math.min(startedAt, now), now, pacing);
  state.wakes.splice(index, 1, ...wakes);
  state.spent = charged(state.spent);
  state.charges = addCharge(state.charges, used, now, spendPeriodMs);
  putLaneRecord(state, afterCall);
  const lane = laneRecordOf(state, wake.queryId);
  const charges = addCharge(lane.charges, used, now, reserved?.periodMs ?? spendPeriodMs);
  putLaneRecord(state, { ...lane, spent: charged(lane.spent), charges });
  return true;
}

/** A group's record on the clock as it now stands. */
export function followedRecord(record: SpendRecord, { setBackMs }: Pick<JournalState, "setBackMs">): SpendRecord {
  const stepMs = setBackMs - (record.setBackMs ?? 0);
  if (stepMs === 0) return record;
  return { ...record, spent: movedBack(record.spent, stepMs), charges: movedBack(record.charges, stepMs), setBackMs };
}

function movedBack<Slice extends [number, ...number[]]>(slices: readonly Slice[], stepMs: number): Slice[] {
  return slices.map(([at, ...amounts]) => [at - stepMs, ...amounts] as Slice);
}

/** A group's record once one more of its calls has ended. */
export function chargeGroup(record: SpendRecord, call: EndedCall, terms: StateTerms): SpendRecord {
  const { now, pacing, spendPeriodMs } = terms;
  return {
    ...record,
    spent: charge(record.spent, Math.min(call.startedAt, now), now, pacing),
    charges: addCharge(record.charges, call.used, now, call.reserved?.periodMs ?? spendPeriodMs),
  };
}

export function wasClockSetBack({ writtenAt }: Readonly<JournalState>, now: number): boolean {
  return now < writtenAt - clockSlackMs;
}

/** Comes first in each write. If the clock has been set back, every stored time goes back with it. */
export function followClock(state: JournalState, now: number): void {
  const stepMs = wasClockSetBack(state, now) ? state.writtenAt - now : 0;
  state.writtenAt = now;
  if (stepMs === 0) return;
  state.setBackMs += stepMs;
  state.spent = movedBack(state.spent, stepMs);
  state.charges = movedBack(state.charges, stepMs);
  state.resumedAt = Math.min(state.resumedAt, now);
  state.wakes = state.wakes.map(({ status, ...wake }) => ({
    ...wake,
    status: status.is === "waiting" ? { ...status, until: status.until - stepMs } : status,
  }));
  state.lanes = state.lanes.map(({ spent, outage, capped, ...lane }) => ({
    ...lane,
    spent: movedBack(spent, stepMs),
    charges: movedBack(lane.charges, stepMs),
    outage: outage && { ...outage, since: outage.since - stepMs, probeAt: outage.probeAt - stepMs },
    capped: capped && { ...capped, until: capped.until - stepMs },
  }));
}

/** Comes last in each write, and drops what no longer says anything. */
export function pruneLanes(state: JournalState, { now, pacing }: StateTerms): void {
  const nameOf = ({ queryId, replayId }: StoredWake | LaneRecord): string => replayId ?? queryId;
  const withWakes = new Set(state.wakes.map(nameOf));
  const keepsTurn = ({ replayId }: LaneRecord): boolean => replayId !== undefined && isReplaying(state, replayId);
  state.lanes = state.lanes
    .map((lane) => ({
      ...lane,
      spent: stillCounted(lane.spent, now, pacing),
      charges: stillCharged(lane.charges, now),
      outage: withWakes.has(nameOf(lane)) ? lane.outage : null,
      capped: lane.capped && lane.capped.until > now ? lane.capped : null,
    }))
    .filter(
      (lane) =>
        withWakes.has(nameOf(lane)) ||
        keepsTurn(lane) ||
        lane.spent.length + lane.charges.length > 0 ||
        lane.capped !== null,
    );
}
