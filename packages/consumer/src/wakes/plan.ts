import { type Intent, standingOf } from "../subscriptions/intent.ts";
import type { Intents } from "../subscriptions/intent-store.ts";
import type { JournalState, StoredWake } from "../journal/journal.ts";
import { limits } from "../limits.ts";
import type { Policy } from "../subscriptions/policy.ts";
import type { Pacing } from "../settings.ts";
import { budgetOf } from "./budget.ts";
import { died, type Ending, endAll, type Outcome, outcomes } from "./ending.ts";
import type { KeyCaps } from "./key-caps.ts";
import { lastOf, type Run } from "./merge.ts";
import { lanesOf, readyAt, runsOf, type Screened } from "./runs.ts";
import { type Screening, screenMerged } from "./screening.ts";
import type { Held, Window } from "./window.ts";

export interface Situation {
  readonly now: number;
  readonly pacing: Pacing;
  readonly intents: Intents;
  /** Every held change of these queries has been screened by them. */
  readonly policies: ReadonlyMap<string, Policy>;
  readonly window: Window;
  readonly state: JournalState;
  /** When each wake that this process is running or recording began, by its key. */
  readonly running: ReadonlyMap<string, number>;
  readonly keyCaps: KeyCaps;
  /** Changes that the router sent before this are a backlog. */
  readonly upSince: number;
}

export interface Batch {
  readonly runs: Run[];
  /** For each of its keys, the newest change that is waiting. */
  readonly keys: Map<string, number>;
  bytes: number;
  readyAt: number;
}

/** What to do next. Making one changes nothing. */
export class Plan {
  /** Changes that leave the journal without a wake, or without a further one. */
  readonly endings: Ending[] = [];
  /** The keys of the stored wakes whose members are among the endings. */
  readonly endedWakes: string[] = [];
  readonly retries: StoredWake[] = [];
  readonly batches: Batch[] = [];
  /** When time alone will next give something to do. */
  nextAt: number = Number.POSITIVE_INFINITY;
  readonly situation: Situation;
  /** Keys with an earlier change that is running or cannot yet run. */
  readonly #blocked = new Set<string>();

  constructor(situation: Situation) {
    this.situation = situation;
    const { now, pacing, state, running } = situation;
    const budget = budgetOf(state.spent, running.values(), now, pacing);
    if (budget.left <= 0) this.#notBefore(budget.growsAt);
    const slots = state.isPaused ? 0 : Math.max(0, Math.min(pacing.concurrency - running.size, budget.left));

    for (const wake of state.wakes) if (running.has(wake.key)) this.#block(this.#membersOf(wake));
    for (const wake of state.wakes) {
      if (!running.has(wake.key) && this.#mayRetry(wake) && this.retries.length < slots) this.retries.push(wake);
    }
    const live = this.#catchUp(this.#sift());
    const isDropping = pacing.overBudget === "drop" && budget.left <= 0 && !state.isPaused;
    const room = state.wakes.length - running.size < limits.waitingWakesMax ? slots - this.retries.length : 0;
    if (room > 0 || isDropping) this.#batch(live, room, isDropping);
  }

  get isEmpty(): boolean {
    return this.endings.length + this.retries.length + this.batches.length === 0;
  }

  /** Ends a stored wake that can never run again, and says whether it could run now. */
  #mayRetry(wake: StoredWake): boolean {
    const { status } = wake;
    const members = this.#membersOf(wake);
    const { queryId, incarnation } = members[0] as Held;
    const intent = this.situation.intents.get(queryId);
    const standing = standingOf(intent, incarnation, undefined);
    const gone = standing === "stale_incarnation" ? outcomes[standing] : this.#expiry(intent);
    const outcome = status.is === "failed" ? died(status.failure) : gone;
    if (outcome) {
      this.#end(members, outcome);
      this.endedWakes.push(wake.key);
      return false;
    }
    const isFree = !members.some((held) => this.#isBlocked(held));
    this.#block(members);
    const isWaiting = status.is === "waiting" && this.#notBefore(status.until);
    return isFree && !isWaiting && standing === "wanted" && this.situation.policies.has(queryId);
  }

  /** Ends the waiting changes that need no wake, and gives those that may have one. */
  #sift(): Screened[] {
    const { intents, policies, window, now } = this.situation;
    const live: Screened[] = [];
    for (const held of window.waiting) {
      const intent = intents.get(held.queryId);
      const standing = standingOf(intent, held.incarnation, held.op);
      let outcome = held.isDuplicate ? outcomes.duplicate : undefined;
      if (standing === "stale_incarnation" || standing === "operation_not_subscribed") outcome ??= outcomes[standing];
      outcome ??= this.#expiry(intent);
      if (!outcome && standing === "wanted" && policies.has(held.queryId)) {
        const { policy, outcome: screened } = held.screening as Screening;
        const isOld = typeof policy.catchUp === "object" && now - held.sentAt > policy.catchUp.ageMsMax;
        outcome = isOld && !held.isRedrive ? outcomes.tooOld : screened;
        if (!outcome) live.push(held as Screened);
      }
      if (outcome) this.endings.push({ held, outcome });
    }
    return live;
  }

  /** With `catchUp: "latest"`, ends each change of the backlog that a later one of its key replaces. */
  #catchUp(live: Screened[]): Screened[] {
    const { upSince, window } = this.situation;
    const keyed = live.filter(
      ({ screening, isRedrive }) => screening.policy.catchUp === "latest" && screening.keys.length === 1 && !isRedrive,
    );
    const backlog = keyed.filter(({ sentAt }) => sentAt < upSince);
    if (backlog.length === 0) return live;
    const lanes = [...lanesOf(keyed).values()];
    const superseded = new Set(lanes.flatMap((lane) => lane.slice(0, -1)).filter(({ sentAt }) => sentAt < upSince));
    this.#end([...superseded], outcomes.superseded);
    const isArriving = this.#notBefore(Math.max(upSince, (backlog.at(-1) as Held).readAt) + limits.backlogQuietMs);
    if (superseded.size > 0 || (isArriving && !window.isFull)) this.#block(backlog);
    return live.filter((held) => !superseded.has(held));
  }

  #batch(live: readonly Screened[], room: number, isDropping: boolean): void {
    const { pacing, window, keyCaps, now } = this.situation;
    const lanes = lanesOf(live);
    const newest = new Map(
      Array.from(lanes, ([key, lane]) => [
        key,
        lane.reduce((id, { item, isRedrive }) => (isRedrive ? id : Math.max(id, item.id)), 0),
      ]),
    );
    const batches: Batch[] = [];
    const open = new Map<string, Batch>();
    let closed = 0;
    const close = (batch: Batch): void => {
      batch.readyAt = 0;
      open.delete((batch.runs[0] as Run)[0].queryId);
      for (const key of batch.keys.keys()) this.#blocked.add(key);
      while (batches[closed]?.readyAt === 0) closed++;
    };
    for (const run of runsOf(live, lanes)) {
      if (closed >= room && !isDropping) break;
      const [first] = run;
      const screening = first.screening as Screening;
      const bytes = first.item.bytes + (run.length > 1 ? lastOf(run).item.bytes : 0);
      const current = open.get(first.queryId);
      if (current && current.bytes + bytes > pacing.batchBytesMax) close(current);
      const at = readyAt(run, screening);
      // A full window takes in nothing to wait for.
      if (this.#isBlocked(first) || (!window.isFull && this.#notBefore(at))) {
        this.#block([first]);
        continue;
      }
      const isLooping = screening.keys.some((key) =>
        keyCaps.isOver(key, newest.get(key) ?? 0, screening.policy.keyCap, now),
      );
      const curb = isLooping ? outcomes.keyCap : isDropping ? outcomes.dropped : undefined;
      const outcome = screenMerged(run, screening) ?? (first.isRedrive ? undefined : curb);
      if (outcome) {
        this.#end(run, outcome);
        continue;
      }
      const batch: Batch = open.get(first.queryId) ?? {
        runs: [],
        keys: new Map(),
        bytes: 0,
        readyAt: at + pacing.batchWaitMs,
      };
      if (batch.runs.push(run) === 1) batches.push(batch);
      open.set(first.queryId, batch);
      batch.bytes += bytes;
      for (const key of screening.keys) batch.keys.set(key, newest.get(key) ?? 0);
      if (batch.runs.length === pacing.batchSize) close(batch);
    }
    const ready = batches.filter((batch) => window.isFull || !this.#notBefore(batch.readyAt));
    this.batches.push(...ready.slice(0, room));
  }

  #expiry(intent: Intent | undefined): Outcome | undefined {
    return this.#notBefore(intent?.expiresAt ?? Number.POSITIVE_INFINITY) ? undefined : outcomes.subscriptionExpired;
  }

  /** Says whether the time is still to come, and if so has the plan made again then. */
  #notBefore(at: number): boolean {
    if (at > this.situation.now) this.nextAt = Math.min(this.nextAt, at);
    return at > this.situation.now;
  }

  #membersOf({ members }: StoredWake): Held[] {
    return members.flat().map((id) => this.situation.window.get(id));
  }

  #isBlocked({ screening }: Held): boolean {
    return screening?.keys.some((key) => this.#blocked.has(key)) ?? false;
  }

  #block(changes: readonly Held[]): void {
    for (const { screening } of changes) for (const key of screening?.keys ?? []) this.#blocked.add(key);
  }

  #end(changes: readonly Held[], outcome: Outcome): void {
    this.endings.push(...endAll(changes, outcome));
  }
}
