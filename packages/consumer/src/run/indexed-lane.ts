import { isReplaying, type StoredReplay } from "../journal/replays.ts";
import { isLoading, loadOf } from "../journal/row-loads.ts";
import type { RowLoad } from "../journal/state.ts";
import type { Lane } from "../schedule/lane.ts";
import { LaneQueue } from "../schedule/lane-queue.ts";
import { suspensionOf } from "../schedule/lane-state.ts";
import { keysOf, type PendingChange } from "../schedule/pending-change.ts";
import { KeysToSweep } from "../schedule/stale-sweep.ts";
import { type Intent, wasLeaving } from "../subscriptions/intent.ts";
import type { Policy } from "../subscriptions/policy.ts";

export interface LaneView {
  readonly intent: Intent | undefined;
  readonly policy: Policy | undefined;
  readonly loads: RowLoad[];
  readonly replays: StoredReplay[];
  readonly now: number;
}

/** One query's part of the holder's index. Each of its changes is in one of six places. */
export class IndexedLane implements Lane {
  readonly queryId: string;
  readonly epochAt: number;
  intent: Intent | undefined;
  policy: Policy | undefined;
  /** Its latest loading of current rows. */
  load: RowLoad | undefined;
  isLoading = false;
  toSweep: KeysToSweep = new KeysToSweep();
  backlogReadMs: number = Number.NEGATIVE_INFINITY;
  /** Screened, and waiting for a wake. */
  queue: LaneQueue = new LaneQueue();
  /** The same, by replay. A replay has a queue here while any of its changes is in the lane. */
  readonly replayQueues: Map<string, LaneQueue> = new Map();
  /** In a stored wake. */
  readonly claimed: Map<number, PendingChange> = new Map();
  /** Read while the lane was suspended. */
  setAside: PendingChange[] = [];
  /** Resumes that wait for a process which has `onResume`. */
  lackingCode: PendingChange[] = [];
  /** To be read again, oldest first, since what they were screened by has changed. */
  unread: PendingChange[] = [];
  /** Which subscription, and which of its options, the changes were screened by. */
  #subscription: string | undefined;
  #options: { readonly operations: string; readonly policy: Policy | undefined } | undefined;

  constructor(queryId: string, epochAt: number) {
    this.queryId = queryId;
    this.epochAt = epochAt;
  }

  get isSuspended(): boolean {
    return this.isLoading || (!!this.intent && suspensionOf(this.intent, this.policy !== undefined) !== undefined);
  }

  /** Whether a row's later changes can matter to an earlier one, or to an approval. */
  get followsRows(): boolean {
    const { intent, policy, load } = this;
    return !!policy?.wakes && (!!intent?.followsRows || policy.stale !== "run" || load !== undefined);
  }

  /** Takes the subscription as it now stands, and marks whatever must be screened again. */
  follow({ intent, policy, loads, replays, now }: LaneView): void {
    [this.intent, this.policy, this.load] = [intent, policy, intent && loadOf({ loads }, intent)];
    this.isLoading = !!intent && isLoading({ loads }, intent);
    const isOver = !intent || wasLeaving(intent) || (intent.expiresAt ?? Number.POSITIVE_INFINITY) <= now;
    const subscription = isOver ? undefined : intent.incarnation;
    const options = { operations: intent?.operations.join() ?? "", policy };
    const hasNewOptions = options.operations !== this.#options?.operations || policy !== this.#options.policy;
    if (subscription !== this.#subscription || (hasNewOptions && !this.isSuspended)) {
      [this.#subscription, this.#options] = [subscription, options];
      const waiting = [this.queue, ...this.replayQueues.values()].flatMap((queue) => queue.drain());
      this.#readAgain([...waiting, ...this.claimed.values(), ...this.lackingCode]);
      this.replayQueues.clear();
      [this.queue, this.toSweep, this.lackingCode] = [new LaneQueue(), new KeysToSweep(), []];
      this.claimed.clear();
    } else if (!this.isSuspended && this.setAside.length > 0) {
      this.#readAgain([]);
    }
    for (const replayId of this.replayQueues.keys())
      if (!isReplaying({ replays }, replayId)) this.#dropReplay(replayId);
  }

  /** Has the next `follow` screen every change again, those that are no longer in a stored wake included. */
  startAfresh(): void {
    this.#options = undefined;
  }

  enqueue(change: PendingChange): void {
    this.#queueOf(change).add(change);
    this.#sweepSoon(change);
  }

  /** Keeps a change until the lane is no longer suspended, or its replay is stopped. */
  putAside(change: PendingChange): void {
    this.#queueOf(change);
    this.setAside.push(change);
  }

  claim(changes: readonly PendingChange[]): void {
    for (const change of changes) {
      this.claimed.set(change.id, change);
      this.#queueOf(change).occupy(change);
    }
  }

  /** The changes have left the journal, so any keys that they held are free. */
  release(changes: readonly PendingChange[]): void {
    for (const change of changes) {
      const claimed = this.claimed.get(change.id);
      if (claimed && this.claimed.delete(change.id)) this.#queueOf(claimed).vacate(claimed);
      this.#sweepSoon(change);
    }
  }

  /** The resume has been replaced in the journal before its first call. */
  withdraw(id: number): void {
    if (!this.claimed.delete(id)) this.queue.withdraw(id);
  }

  #queueOf({ replayId }: PendingChange): LaneQueue {
    if (replayId === undefined) return this.queue;
    const queue = this.replayQueues.get(replayId) ?? new LaneQueue();
    this.replayQueues.set(replayId, queue);
    return queue;
  }

  /** Its waiting changes end when they are read again. */
  #dropReplay(replayId: string): void {
    const queued = this.replayQueues.get(replayId)?.drain() ?? [];
    const changes = [...queued, ...this.setAside.filter((change) => change.replayId === replayId)];
    this.replayQueues.delete(replayId);
    this.setAside = this.setAside.filter((change) => change.replayId !== replayId);
    this.unread = [...this.unread, ...changes].sort((a, b) => a.id - b.id);
  }

  #sweepSoon(change: PendingChange): void {
    if (!this.followsRows || change.replayId !== undefined) return;
    for (const key of keysOf(change)) {
      const waiting = this.queue.changesOf(key);
      if (waiting.length > 1 || waiting[0]?.marker) this.toSweep.now.add(key);
    }
  }

  #readAgain(changes: readonly PendingChange[]): void {
    this.unread = [...this.unread, ...this.setAside, ...changes].sort((a, b) => a.id - b.id);
    this.setAside = [];
  }
}
