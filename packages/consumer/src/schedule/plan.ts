import type { Finished } from "../journal/journal.ts";
import { deadLetter, type Outcome, outcomes } from "../journal/outcomes.ts";
import { isReplaying } from "../journal/replays.ts";
import type { JournalState, Outage, StoredWake } from "../journal/state.ts";
import { limits } from "../limits.ts";
import { wasLeaving } from "../subscriptions/intent.ts";
import type { Policy } from "../subscriptions/policy.ts";
import type { BatchTerms } from "./change-rules.ts";
import { blockingChangesOf, type Contender, liveContenderOf, type OpenLane, replayContendersOf } from "./contender.ts";
import { type GroupFacts, groupHeldUntil } from "./group-limits.ts";
import { nextInTurn, type Turn, type TurnRequest } from "./group-turns.ts";
import type { Completion, Lane } from "./lane.ts";
import {
  type AgentFacts,
  agentBudget,
  type LaneState,
  laneStateOf,
  type OpenCall,
  suspensionOf,
} from "./lane-state.ts";
import type { Retry } from "./options.ts";
import type { MergedChange } from "./pending-change.ts";
import { replayPacingOf, replayStateOf } from "./replay-terms.ts";
import { isSuspect, repeatProbeAt } from "./retries.ts";
import { freeWakes, groupOfWake, membersOf, weightOf, withinMemberLimit } from "./stored-wakes.ts";

export interface PlanInput extends BatchTerms, Pick<GroupFacts, "spendOf"> {
  readonly state: Readonly<JournalState>;
  readonly lanes: ReadonlyMap<string, Lane>;
  readonly laneCount: number;
  readonly openCalls: readonly OpenCall[];
  readonly retry: Retry;
  /** Asks for the process's one place for a wake that has been running at several crashes. */
  readonly takeIsolation: () => boolean;
}

export interface PlannedWake {
  readonly lane: Lane;
  readonly changes: readonly MergedChange[];
  /** Missing for a new wake. */
  readonly stored?: StoredWake | undefined;
}

/** What to store and start. Its changes have left their lanes' queues, so it must be carried out even if it is partial. */
export interface Plan {
  readonly completions: Completion[];
  /** The keys of the stored wakes whose members are among the completions. */
  readonly endedWakes: string[];
  /** By the key of a stored wake, the first ID of each member that leaves it: as a completion, or to wait again. */
  readonly trimmedWakes: Map<string, number[]>;
  readonly starts: PlannedWake[];
  /** Typed records that no longer count. */
  readonly expired: Finished[];
  /** How long until time alone may give something to do. */
  waitMs: number;
}

export function emptyPlan(): Plan {
  return {
    completions: [],
    endedWakes: [],
    trimmedWakes: new Map(),
    starts: [],
    expired: [],
    waitMs: Number.POSITIVE_INFINITY,
  };
}

const isolationPollMs = 500;

/** Shares the free places among the lanes. It does no I/O, except that a filter may need a merged change's rows. */
export class Planner {
  readonly #input: PlanInput;
  readonly #plan: Plan;
  readonly #openCalls: OpenCall[];
  readonly #facts: AgentFacts & PlanInput;
  readonly #lowestPriority: number;
  #weight: number;
  /** When, on the monotonic clock, a live change that found a free place will be ready to take it. */
  #nextLiveMs = Number.POSITIVE_INFINITY;

  constructor(input: PlanInput, plan: Plan) {
    this.#input = input;
    this.#plan = plan;
    this.#openCalls = [...input.openCalls];
    this.#facts = { ...input, openCalls: this.#openCalls };
    this.#lowestPriority = Math.min(...Array.from(input.lanes.values(), ({ policy }) => policy?.priority ?? 0));
    this.#weight = weightOf(input.state.wakes);
  }

  async fill(): Promise<void> {
    const { state, lanes, pacing } = this.#input;
    for (const wake of state.wakes) this.#endIfOver(wake);
    const open = [...lanes.values()].flatMap((lane) => this.#openLaneOf(lane) ?? []);
    const contenders = open.map((each) => liveContenderOf(each, { state, lowestPriority: this.#lowestPriority }));
    if (state.isPaused) return this.#completeWithoutWakes(contenders, "skip");
    if (!this.#givesWayToSuspect(contenders)) {
      await this.#takeTurns(contenders, pacing.concurrency);
      await this.#giveTurnsToReplays(open);
    }
    const isDropping = pacing.overBudget === "drop" && agentBudget(this.#facts).left <= 0;
    await this.#completeWithoutWakes(contenders, isDropping ? "drop" : "skip");
  }

  #endIfOver(wake: StoredWake): void {
    const { status, queryId } = wake;
    if (status.is === "running") return;
    const lane = this.#input.lanes.get(queryId);
    const outcome = status.is === "failed" ? deadLetter(status.failure) : this.#endOf(wake, lane);
    if (!outcome) return;
    for (const changes of membersOf(wake, lane)) this.#plan.completions.push({ queryId, changes, outcome });
    this.#plan.endedWakes.push(wake.key);
  }

  #endOf(wake: StoredWake, lane: Lane | undefined): Outcome | undefined {
    const intent = lane?.intent;
    const first = lane?.claimed.get(wake.members[0]?.[0] as number);
    if (!intent || wasLeaving(intent) || first?.isOrphan) return outcomes.stale_incarnation;
    if (wake.replayId !== undefined && !isReplaying(this.#input.state, wake.replayId)) return outcomes.replayCancelled;
    return (intent.expiresAt ?? Infinity) <= this.#input.now ? outcomes.subscriptionExpired : undefined;
  }

  #openLaneOf(lane: Lane): OpenLane | undefined {
    const { state, now } = this.#input;
    const { intent, policy, queryId } = lane;
    const expiresAt = intent?.expiresAt ?? Number.POSITIVE_INFINITY;
    this.#lookAgainAt(expiresAt);
    if (!intent || !policy || expiresAt <= now || suspensionOf(intent, true) || lane.isLoading) return undefined;
    const wakes = state.wakes.filter((wake) => wake.queryId === queryId && !this.#plan.endedWakes.includes(wake.key));
    const free = freeWakes(wakes, lane);
    const untilOf = ({ status }: StoredWake): number => (status.is === "waiting" ? status.until : now);
    for (const wake of free) this.#lookAgainAt(untilOf(wake));
    return { lane, intent, policy, wakes, due: free.filter((wake) => untilOf(wake) <= now) };
  }

  /** Replays get the places that live changes have left, less one for a change that is about to be ready. */
  async #giveTurnsToReplays(open: readonly OpenLane[]): Promise<void> {
    const { state, pacing, nowMs } = this.#input;
    const replays = open.flatMap((each) => replayContendersOf(each, { state, lowestPriority: this.#lowestPriority }));
    const keptPlaces = Number(this.#nextLiveMs - nowMs <= limits.replayYieldMs);
    if (replays.length === 0 || this.#givesWayToSuspect(replays)) return;
    await this.#takeTurns(replays, pacing.concurrency - keptPlaces);
  }

  /** A suspect runs with no other wake, so that the next crash has one cause. */
  #givesWayToSuspect(contenders: readonly Contender[]): boolean {
    const { state, takeIsolation } = this.#input;
    if (state.wakes.some((wake) => wake.status.is === "running" && isSuspect(wake))) return true;
    for (const contender of contenders) {
      const suspect = contender.due.some(isSuspect) ? this.#retryable(contender).find(isSuspect) : undefined;
      if (!suspect || !this.#stateIfMayCall(contender)) continue;
      if (this.#openCalls.length > 0) return true;
      if (suspect.interruptions < limits.isolatedInterruptions || takeIsolation()) this.#retry(contender, suspect);
      else this.#lookAgainIn(isolationPollMs);
      return true;
    }
    return false;
  }

  async #takeTurns(all: readonly Contender[], places: number): Promise<void> {
    const { state } = this.#input;
    const contenders = [...all];
    for (let turn = state.calls + 1; contenders.length > 0 && this.#openCalls.length < places; turn++) {
      const [next] = contenders.sort((a, b) => b.priority - a.priority || a.turn - b.turn) as [Contender];
      if (await this.#startOne(next)) next.turn = turn;
      else contenders.shift();
    }
  }

  async #startOne(contender: Contender): Promise<boolean> {
    const laneState = this.#stateIfMayCall(contender);
    if (!laneState) return false;
    if (laneState.is === "outage") return this.#probe(contender, laneState.outage);
    // The wake that failed last goes last, since only another can show whether the fault is its own.
    const [due, { failing }] = [this.#retryable(contender), contender];
    const other = due.find(({ key }) => !failing.includes(key));
    return this.#retry(contender, other) || (await this.#startNew(contender, false)) || this.#retry(contender, due[0]);
  }

  /** A probe is of new changes if there are any, since the ones that failed may be to blame. */
  async #probe(contender: Contender, outage: Outage): Promise<boolean> {
    if (await this.#startNew(contender, true)) return true;
    const repeatAt = repeatProbeAt(outage);
    this.#lookAgainAt(repeatAt);
    const [longestUntried] = this.#retryable(contender).toSorted((a, b) => a.call - b.call);
    return repeatAt <= this.#input.now && this.#retry(contender, longestUntried);
  }

  /** The lane's due wakes, less those whose groups must wait. */
  #retryable(contender: Contender): StoredWake[] {
    const { lane, policy, due } = contender;
    if (!policy.groups) return due;
    return due.filter((wake) => {
      const until = groupHeldUntil(groupOfWake(membersOf(wake, lane)), policy, this.#factsOf(contender));
      if (until !== undefined) this.#lookAgainAt(until);
      return until === undefined;
    });
  }

  /** Gives nothing while the lane must wait for its budget, or for its next probe. */
  #stateIfMayCall({ intent, lane: { policy }, replayId }: Contender): LaneState | undefined {
    const laneState =
      replayId === undefined
        ? laneStateOf(intent, policy, this.#facts)
        : replayStateOf({ replayId, intent, policy }, this.#facts);
    if (laneState.is === "over_budget") this.#lookAgainAt(laneState.until);
    if (laneState.is !== "outage") return laneState.is === "ready" ? laneState : undefined;
    const { since, probeAt } = laneState.outage;
    this.#lookAgainAt(since + this.#input.retry.outageMsMax);
    this.#lookAgainAt(probeAt);
    const isProbing = this.#openCalls.some(({ queryId }) => queryId === intent.queryId);
    return isProbing || probeAt > this.#input.now ? undefined : laneState;
  }

  #retry({ lane, due }: Contender, stored: StoredWake | undefined): boolean {
    if (!stored) return false;
    due.splice(due.indexOf(stored), 1);
    this.#start({ lane, changes: membersOf(stored, lane), stored });
    return true;
  }

  async #startNew(contender: Contender, isProbe: boolean): Promise<boolean> {
    const { lane } = contender;
    if (!this.#hasRoom(contender, isProbe)) return false;
    const { batch, trimmed } = withinMemberLimit(lane.queryId, await this.#nextBatch(contender, "wake"));
    if (batch.length === 0) return false;
    this.#plan.completions.push(...trimmed);
    lane.claim(batch.flat());
    this.#weight += limits.wakeWeight + batch.flat().length;
    this.#start({ lane, changes: batch });
    return true;
  }

  /** Stored wakes are rewritten at each admission, so they are bounded. A lane with no live one can always make one. */
  #hasRoom({ lane, wakes, replayId }: Contender, isProbe: boolean): boolean {
    const hasNone = wakes.length === 0 && !this.#plan.starts.some((start) => start.lane === lane);
    if (hasNone && replayId === undefined) return true;
    if (this.#weight >= limits.storedWeightMax) return false;
    if (replayId !== undefined && this.#weight >= limits.storedWeightMax / 2) return false;
    const waiting = wakes.filter(({ status }) => status.is === "waiting");
    const countMax = isProbe ? limits.waitingProbesMax : limits.waitingWakesMax;
    return waiting.length < countMax && weightOf(waiting) < limits.storedWeightMax / 2;
  }

  #start(wake: PlannedWake): void {
    this.#plan.starts.push(wake);
    const [{ queryId, policy }, group] = [wake.lane, groupOfWake(wake.changes)];
    this.#openCalls.push({ queryId, startedAt: this.#input.now, held: (policy as Policy).spend.reserve, group });
  }

  async #completeWithoutWakes(contenders: readonly Contender[], mode: "drop" | "skip"): Promise<void> {
    for (const contender of contenders) {
      if (mode === "drop" || typeof contender.policy.catchUp === "object") await this.#nextBatch(contender, mode);
    }
  }

  async #nextBatch(contender: Contender, mode: TurnRequest["mode"]): Promise<MergedChange[]> {
    const { lane, queue, policy, wakes, replayId } = contender;
    const request = { lane, queue, policy, wakes, mode, completions: this.#plan.completions };
    const find = (): Promise<Turn> => nextInTurn(request, this.#factsOf(contender));
    const blocking = blockingChangesOf(contender, this.#input.state);
    const { batch, nextMs } = await (blocking.length === 0 ? find() : queue.whileOccupied(blocking, find));
    this.#lookAgainIn(nextMs - this.#input.nowMs);
    if (replayId === undefined && batch.length === 0) this.#nextLiveMs = Math.min(this.#nextLiveMs, nextMs);
    return batch;
  }

  #factsOf({ replayId }: Contender): AgentFacts & PlanInput {
    return replayId === undefined ? this.#facts : { ...this.#facts, pacing: replayPacingOf(this.#facts.pacing) };
  }

  #lookAgainAt(at: number): void {
    if (at > this.#input.now) this.#lookAgainIn(at - this.#input.now);
  }

  #lookAgainIn(waitMs: number): void {
    this.#plan.waitMs = Math.min(this.#plan.waitMs, waitMs);
  }
}
