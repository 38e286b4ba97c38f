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
  readonly now: number;
}

/** One query's part of the holder's index. Each of its changes is in one of five places. */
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
  follow({ intent, policy, loads, now }: LaneView): void {
    [this.intent, this.policy, this.load] = [intent, policy, intent && loadOf({ loads }, intent)];
    this.isLoading = !!intent && isLoading({ loads }, intent);
    const isOver = !intent || wasLeaving(intent) || (intent.expiresAt ?? Number.POSITIVE_INFINITY) <= now;
    const subscription = isOver ? undefined : intent.incarnation;
    const options = { operations: intent?.operations.join() ?? "", policy };
    const hasNewOptions = options.operations !== this.#options?.operations || policy !== this.#options.policy;
    if (subscription !== this.#subscription || (hasNewOptions && !this.isSuspended)) {
      [this.#subscription, this.#options] = [subscription, options];
      this.#readAgain([...this.queue.drain(), ...this.claimed.values(), ...this.lackingCode]);
      [this.queue, this.toSweep, this.lackingCode] = [new LaneQueue(), new KeysToSweep(), []];
      this.claimed.clear();
    } else if (!this.isSuspended && this.setAside.length > 0) {
      this.#readAgain([]);
    }
  }

  /** Has the next `follow` screen every change again, those that are no longer in a stored wake included. */
  startAfresh(): void {
    this.#options = undefined;
  }

  enqueue(change: PendingChange): void {
    this.queue.add(change);
    this.#sweepSoon(change);
  }

  claim(changes: readonly PendingChange[]): void {
    for (const change of changes) {
      this.claimed.set(change.id, change);
      this.queue.occupy(change);
    }
  }

  /** The changes have left the journal, so any keys that they held are free. */
  release(changes: readonly PendingChange[]): void {
    for (const change of changes) {
      const claimed = this.claimed.get(change.id);
      if (claimed && this.claimed.delete(change.id)) this.queue.vacate(claimed);
      this.#sweepSoon(change);
    }
  }

  /** The resume has been replaced in the journal before its first call. */
  withdraw(id: number): void {
    if (!this.claimed.delete(id)) this.queue.withdraw(id);
  }

  #sweepSoon(change: PendingChange): void {
    if (!this.followsRows) return;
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
