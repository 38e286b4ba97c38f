import { type Backoff, backoffMs, type Random } from "@drasi-agent-router/runtime";
import { digest } from "../digest.ts";
import type { Failure } from "../journal/outcomes.ts";
import type { LaneRecord, Outage, StoredWake, WakeStatus } from "../journal/state.ts";
import { limits } from "../limits.ts";
import { isActive } from "./lane-state.ts";
import type { Retry } from "./options.ts";

/** A sign that the fault lies with a service that the handler calls. */
export interface ProviderFault {
  readonly kind: "rate_limited" | "unavailable";
  readonly retryAfterMs?: number | undefined;
}

export type AttemptResult =
  | { readonly is: "finished" }
  | { readonly is: "failed"; readonly failure: Failure; readonly provider?: ProviderFault | undefined }
  | { readonly is: "gave_up"; readonly failure: Failure }
  /** It threw `RetryAfter`. */
  | { readonly is: "postponed"; readonly delayMs: number }
  /** We ended it, through no fault of its own. */
  | { readonly is: "stopped" }
  /** We ended it, since all its rows had gone. */
  | { readonly is: "aborted" }
  /** The process stood still until the lease ran out. */
  | { readonly is: "blocked"; readonly wasAlone: boolean }
  /** The process died. */
  | { readonly is: "interrupted" };

export interface RetryTerms {
  readonly retry: Retry;
  readonly now: number;
  readonly random: Random;
  /** The number of the agent's latest call. */
  readonly calls: number;
  /** How many other wakes of the lane have failed since its last success. */
  readonly othersFailing: number;
}

export interface AfterAttempt {
  /** What takes the wake's place. */
  readonly wakes: StoredWake[];
  readonly lane: LaneRecord;
}

const waitingUntil = (until: number): WakeStatus => ({ is: "waiting", until });
const atOnce = waitingUntil(0);
/** For a `RetryAfter` too short to be meant, as from a missing header. */
const leastWait: Backoff = { initialMs: 250, maxMs: 60_000 };
const shortDelayMs = 1_000;

/** It may be what kills its process, so it runs alone. */
export const isSuspect = (wake: StoredWake): boolean => wake.interruptions >= limits.suspectInterruptions;

/** What becomes of a wake and its lane after one call. */
export function afterAttempt(
  wake: StoredWake,
  lane: LaneRecord,
  result: AttemptResult,
  terms: RetryTerms,
): AfterAttempt {
  switch (result.is) {
    case "finished":
      return { wakes: [], lane: afterSuccess(lane, wake.call) };
    case "failed":
      return afterFailure(wake, lane, result, terms);
    case "gave_up":
      return { wakes: splitOrFail(withFailure(wake, false), result.failure), lane };
    case "postponed": {
      const postponements = wake.postponements + 1;
      const leastMs = result.delayMs < shortDelayMs ? backoffMs(leastWait, postponements, terms.random) : 0;
      const status = waitingUntil(terms.now + Math.max(result.delayMs, leastMs));
      const outage = lane.outage && afterProbe(lane.outage, wake, 0, terms);
      return { wakes: [{ ...wake, postponements, interruptions: 0, status }], lane: { ...lane, outage } };
    }
    case "stopped":
      return { wakes: [{ ...wake, status: atOnce }], lane };
    case "aborted":
      return { wakes: [], lane };
    case "blocked":
      return { wakes: afterBlocking(wake, result.wasAlone, terms.retry), lane };
    case "interrupted": {
      const detail = `Its process died ${wake.interruptions + 1} times while it ran.`;
      return { wakes: afterInterruption(wake, { reason: "interrupted", detail }), lane };
    }
  }
}

function afterSuccess(lane: LaneRecord, call: number): LaneRecord {
  // A slow call from before the outage says nothing of how things are now.
  const outage = lane.outage && call <= lane.outage.afterCall ? lane.outage : null;
  return { ...lane, lastSuccess: Math.max(lane.lastSuccess, call), failing: [], outage };
}

function afterFailure(
  wake: StoredWake,
  lane: LaneRecord,
  { failure, provider }: Extract<AttemptResult, { is: "failed" }>,
  terms: RetryTerms,
): AfterAttempt {
  const { retry, now, random } = terms;
  const retryAfterMs = provider?.retryAfterMs ?? 0;
  // It failed before a success and has failed after it, so the fault is its own.
  const isBad = wake.firstFailedCall !== null && lane.lastSuccess > wake.firstFailedCall;
  const followsAnother = lane.failing.length > 0 && !lane.failing.includes(wake.key);
  // A provider that comes back for a moment makes every waiting wake look bad.
  const isRelapse = provider !== undefined && terms.othersFailing >= limits.relapsedWakesMin;
  const isSign = isBad ? isRelapse : provider !== undefined || followsAnother;
  const begun =
    isSign && retry.outageMsMax > 0 ? { since: now, afterCall: terms.calls, failedProbes: 0, probeAt: 0 } : null;
  const known = lane.outage ?? begun;
  const outage = known && afterProbe(known, wake, retryAfterMs, terms);
  const isInOutage = isActive(outage, now, retry);

  // In an outage a batch still uses attempts, since splitting it may find that only one of its changes is bad.
  const isRateLimited = provider?.kind === "rate_limited";
  const failed = withFailure(wake, isRateLimited || (isInOutage && wake.members.length === 1));
  const used = failed.attempts - failed.excused;
  const backoff = isRateLimited
    ? backoffMs(probeBackoff(retry), failed.attempts, random)
    : backoffMs(retry, used, random);
  const status = waitingUntil(now + Math.max(retryAfterMs, isInOutage ? 0 : backoff));
  const isSpent = failed.excused === wake.excused && used >= attemptsAllowed(wake, retry);
  const wakes = isSpent ? splitOrFail(failed, failure) : [{ ...failed, status }];
  return { wakes, lane: { ...lane, outage, failing: isBad ? lane.failing : wakes.map(({ key }) => key) } };
}

/** Calls that were running when the outage began fail too, and do not lengthen the wait. */
function afterProbe(outage: Outage, wake: StoredWake, retryAfterMs: number, terms: RetryTerms): Outage {
  const failedProbes = outage.failedProbes + Number(wake.call > outage.afterCall);
  const waitMs = Math.max(retryAfterMs, backoffMs(probeBackoff(terms.retry), failedProbes + 1, terms.random));
  return { ...outage, failedProbes, probeAt: Math.max(outage.probeAt, terms.now + waitMs) };
}

/** A long outage tries the same failed changes less and less often, which spares the budget. */
export function repeatProbeAt({ since, probeAt }: Outage): number {
  const { afterMs, share, msMax } = limits.repeatProbeDelay;
  return probeAt + Math.min(msMax, Math.max(0, probeAt - since - afterMs) * share);
}

/** These waits end no attempt, so even `retry: { maxMs: 0 }` must not make them spin. */
function probeBackoff({ initialMs, maxMs }: Retry): Backoff {
  return { initialMs: Math.max(initialMs, 100), maxMs: Math.max(maxMs, 1_000) };
}

/** A half of a failed batch is only a step in the search for the bad change, so it is not retried. */
function attemptsAllowed({ isHalf, members }: StoredWake, retry: Retry): number {
  return isHalf && members.length > 1 ? 1 : retry.attemptsMax;
}

function withFailure(wake: StoredWake, isExcused: boolean): StoredWake {
  return {
    ...wake,
    attempts: wake.attempts + 1,
    excused: wake.excused + Number(isExcused),
    firstFailedCall: wake.firstFailedCall ?? wake.call,
    postponements: 0,
    interruptions: 0,
  };
}

/** Any of the wakes that were running may have blocked the process, so only one that ran alone uses an attempt. */
function afterBlocking(wake: StoredWake, wasAlone: boolean, retry: Retry): StoredWake[] {
  const failure = { reason: "blocked", detail: "The handler kept the event loop busy until the lease ran out." };
  const failed = { ...wake, attempts: wake.attempts + 1, excused: wake.excused + Number(!wasAlone) };
  const isSpent = wasAlone && failed.attempts - failed.excused >= attemptsAllowed(wake, retry);
  return isSpent ? splitOrFail(failed, failure) : afterInterruption(failed, failure);
}

function afterInterruption(wake: StoredWake, failure: Failure): StoredWake[] {
  const interrupted = { ...wake, interruptions: wake.interruptions + 1, status: atOnce };
  const isSearching = wake.isHalf && wake.members.length > 1 && isSuspect(wake);
  return isSearching || interrupted.interruptions >= limits.interruptionsMax
    ? splitOrFail(interrupted, failure)
    : [interrupted];
}

/** A batch is halved, as new wakes, so that only a change which fails alone becomes a dead letter. */
function splitOrFail(wake: StoredWake, failure: Failure): StoredWake[] {
  if (wake.members.length === 1) return [{ ...wake, status: { is: "failed", failure } }];
  const middle = Math.ceil(wake.members.length / 2);
  return [wake.members.slice(0, middle), wake.members.slice(middle)].map((members, half) => ({
    ...wake,
    key: digest(`${wake.key}/${half}`),
    members,
    isHalf: true,
    attempts: 0,
    excused: 0,
    // The halves of a suspect are suspects.
    interruptions: Math.min(wake.interruptions, limits.isolatedInterruptions),
    status: atOnce,
  }));
}
