import { outcomes } from "../journal/outcomes.ts";
import type { StoredWake } from "../journal/state.ts";
import { limits } from "../limits.ts";
import { followsItsRow } from "../schedule/pending-change.ts";
import type { Plan } from "../schedule/plan.ts";
import { type SweepTerms, staleMembersOf, sweepKey } from "../schedule/stale-sweep.ts";
import { membersOf } from "../schedule/stored-wakes.ts";
import type { IndexedLane } from "./indexed-lane.ts";
import type { MergedFilter } from "./merged-filter.ts";
import type { RunningWakes } from "./running-wakes.ts";

export interface SweepInput {
  readonly lanes: Iterable<IndexedLane>;
  readonly wakes: readonly StoredWake[];
  readonly filter: MergedFilter;
  readonly running: Pick<RunningWakes, "abort">;
  readonly nowMs: number;
}

/** Adds what has gone stale to the plan. Resolves with false if that must be stored before any wake is planned. */
export async function sweepLanes({ lanes, wakes, filter, running, nowMs }: SweepInput, plan: Plan): Promise<boolean> {
  for (const lane of lanes) {
    const { queryId, policy, toSweep } = lane;
    if (!policy || lane.isSuspended) continue;
    const terms: SweepTerms = {
      lane,
      policy,
      nowMs,
      async judge(first, latest) {
        const outcome = await filter.judge(first, latest, { queryId, where: policy.where });
        return outcome === outcomes.filtered ? outcomes.noLongerMatches : outcome;
      },
    };
    const unstarted = wakes.filter((wake) => wake.queryId === queryId && hasFallenBehind(wake, lane));
    if (unstarted.length > 0) {
      for (const { key, members } of unstarted) plan.trimmedWakes.set(key, members.flat());
      lane.startAfresh();
      return false;
    }
    if (policy.stale !== "run") {
      for (const wake of wakes) if (wake.queryId === queryId) await sweepWake(wake, terms, { plan, running });
    }
    toSweep.gather(nowMs);
    for (const key of toSweep.now) {
      if (plan.completions.length >= limits.completionsAtOnceMax) return false;
      const { completions, againMs } = await sweepKey(key, terms);
      for (const completion of completions) plan.completions.push(completion);
      toSweep.now.delete(key);
      if (againMs !== undefined) toSweep.addLater(key, againMs);
    }
    plan.waitMs = Math.min(plan.waitMs, toSweep.nextMs - nowMs);
  }
  return plan.trimmedWakes.size === 0;
}

/** A wake can be stored and not started, as when the store fails just then. It is made anew if a row has changed since. */
function hasFallenBehind(wake: StoredWake, lane: IndexedLane): boolean {
  const { call, attempts, isHalf, status } = wake;
  if (call > 0 || attempts > 0 || isHalf || status.is !== "waiting" || status.until > 0) return false;
  return membersOf(wake, lane).some(
    ([first]) =>
      followsItsRow(first, lane.policy?.stale !== "run") && lane.queue.changesOf(first.key as string).length > 0,
  );
}

async function sweepWake(
  wake: StoredWake,
  terms: SweepTerms,
  { plan, running }: Pick<SweepInput, "running"> & { plan: Plan },
): Promise<void> {
  const { key, status, members } = wake;
  if (status.is === "failed" || (status.is === "running" && terms.policy.stale !== "abort")) return;
  const stale = await staleMembersOf(wake, terms);
  if (stale.length === 0) return;
  if (status.is === "running") {
    if (stale.length === members.length) running.abort(key, stale);
    return;
  }
  plan.completions.push(...stale);
  plan.trimmedWakes.set(
    key,
    stale.map(({ changes }) => changes[0].id),
  );
}
