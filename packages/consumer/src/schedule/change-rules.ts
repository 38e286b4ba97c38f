import { type Outcome, outcomes } from "../journal/outcomes.ts";
import { limits } from "../limits.ts";
import type { Policy } from "../subscriptions/policy.ts";
import type { CapTerms, KeyCaps } from "./key-caps.ts";
import { type Lane, type Moment, wallTime } from "./lane.ts";
import type { Pacing } from "./options.ts";
import { keysOf, lastOf, type MergedChange, mayMerge, type PendingChange } from "./pending-change.ts";

export interface BatchTerms extends Moment {
  readonly pacing: Pacing;
  readonly keyCaps: KeyCaps;
  /** What the router sent before this time is a backlog. */
  readonly backlogBefore: number;
  /** Applies `where` and `changed` to a merged change, which takes its rows. */
  readonly filterMerged: (merged: MergedChange, lane: Lane, policy: Policy) => Promise<Outcome | undefined>;
  /** `keyCap` has begun to hold a key back. */
  readonly onCapped: (lane: Lane, until: number) => void;
}

/**
 * - `wake`: a place is free.
 * - `drop`: the budget is spent, and what is ready is dropped.
 * - `skip`: only what `catchUp` skips can go.
 */
export type BatchMode = "wake" | "drop" | "skip";

/** What a subscription's options say of its waiting changes at one moment. */
export class ChangeRules {
  readonly #lane: Lane;
  readonly #policy: Policy;
  readonly #terms: BatchTerms;
  readonly #capTerms: CapTerms;

  constructor(lane: Lane, policy: Policy, terms: BatchTerms) {
    this.#lane = lane;
    this.#policy = policy;
    this.#terms = terms;
    const predates = (change: PendingChange, wakeMs: number): boolean =>
      this.#isBacklog(change) || this.#sentAt(change) < wallTime(wakeMs, terms) - limits.routerClockSlackMs;
    this.#capTerms = { cap: policy.keyCap, nowMs: terms.nowMs, predates };
  }

  /** When it has waited long enough for late arrivals, for more to merge, for the rest of a backlog, and for its cap. */
  readyMs(merged: MergedChange): number {
    const { coalesce, catchUp, keyCap } = this.#policy;
    const [first] = merged;
    if (first.key === undefined) return first.arrivedMs;
    let [earliest, latest] = [first.arrivedMs, first.arrivedMs];
    for (const { arrivedMs } of merged) {
      earliest = Math.min(earliest, arrivedMs);
      latest = Math.max(latest, arrivedMs);
    }
    let atMs = earliest + limits.orderWindowMs;
    if (coalesce && first.oldKey === undefined) {
      atMs = Math.max(atMs, Math.min(latest + coalesce.quietMs, earliest + coalesce.waitMsMax));
    }
    if (catchUp === "latest" && mayMerge(first) && this.#isBacklog(first)) {
      const { backlogBefore, now, nowMs } = this.#terms;
      atMs = Math.max(atMs, Math.max(nowMs + backlogBefore - now, this.#lane.backlogReadMs) + limits.backlogQuietMs);
    }
    return keyCap.overCap === "wait" ? Math.max(atMs, this.#heldUntilMs(merged) ?? atMs) : atMs;
  }

  /** What `catchUp` makes of each change. It leaves a current row alone, with whatever has refreshed that. */
  skipped(merged: MergedChange): (Outcome | undefined)[] {
    if (merged[0].initial) return [];
    let isAnyKept = false;
    return merged.map((change) => {
      const outcome = this.#skipped(change) ?? (isAnyKept ? undefined : change.marker);
      isAnyKept ||= !outcome;
      return outcome;
    });
  }

  #skipped(change: PendingChange): Outcome | undefined {
    const { catchUp } = this.#policy;
    if (catchUp === "all" || change.isRedrive || change.resume || change.marker) return undefined;
    if (catchUp !== "latest") {
      return this.#terms.now - this.#sentAt(change) > catchUp.ageMsMax ? outcomes.tooOld : undefined;
    }
    if (!mayMerge(change) || !this.#isBacklog(change)) return undefined;
    const latest = this.#lane.queue.changesOf(change.key as string).findLast((each) => mayMerge(each) && !each.marker);
    return latest === change ? undefined : outcomes.superseded;
  }

  /** Any other change was filtered when it was read. */
  mayBeFiltered([first]: MergedChange): boolean {
    return this.#policy.coalesce !== undefined && first.key !== undefined && first.oldKey === undefined;
  }

  async filtered(merged: MergedChange): Promise<Outcome | undefined> {
    const [first] = merged;
    // The row came and went while it waited.
    if ((first.op === "i" || first.isRepair) && lastOf(merged).op === "d") return outcomes.cancelled;
    const { where, changed } = this.#policy;
    return where || changed ? this.#terms.filterMerged(merged, this.#lane, this.#policy) : undefined;
  }

  limited(merged: MergedChange, mode: BatchMode): Outcome | undefined {
    if (this.#heldUntilMs(merged) !== undefined) return outcomes.keyCap;
    return mode === "drop" && !merged[0].isRedrive && !merged[0].resume ? outcomes.dropped : undefined;
  }

  /** Call once the batch has left the queue. */
  countWake(batch: readonly MergedChange[]): void {
    const lastByKey = new Map(batch.map(lastOf).flatMap((last) => keysOf(last).map((key) => [key, last] as const)));
    for (const [key, woken] of lastByKey) {
      if (woken.isRedrive) continue;
      const newest = this.#lane.queue.changesOf(key).findLast(({ isRedrive }) => !isRedrive) ?? woken;
      this.#terms.keyCaps.noteWake(key, { woken, newest }, this.#capTerms);
    }
  }

  #heldUntilMs(merged: MergedChange): number | undefined {
    const { keyCaps, onCapped } = this.#terms;
    const last = lastOf(merged);
    for (const key of last.isRedrive ? [] : keysOf(last)) {
      const untilMs = keyCaps.heldUntilMs(key, last, this.#capTerms);
      if (untilMs === undefined) continue;
      const waits = this.#policy.keyCap.overCap === "wait";
      if (waits && keyCaps.isNewlyHeld(key)) onCapped(this.#lane, wallTime(untilMs, this.#terms));
      return untilMs;
    }
    return undefined;
  }

  #sentAt({ sentMs }: PendingChange): number {
    return this.#lane.epochAt + sentMs;
  }

  #isBacklog(change: PendingChange): boolean {
    return this.#sentAt(change) < this.#terms.backlogBefore;
  }
}
