import type { Lane } from "../schedule/lane.ts";
import { LaneQueue } from "../schedule/lane-queue.ts";
import { suspensionOf } from "../schedule/lane-state.ts";
import type { PendingChange } from "../schedule/pending-change.ts";
import { type Intent, wasLeaving } from "../subscriptions/intent.ts";
import type { Policy } from "../subscriptions/policy.ts";

/** One query's part of the holder's index. Each of its changes is in one of four places. */
export class IndexedLane implements Lane {
  readonly queryId: string;
  readonly epochAt: number;
  intent: Intent | undefined;
  policy: Policy | undefined;
  backlogReadMs: number = Number.NEGATIVE_INFINITY;
  /** Screened, and waiting for a wake. */
  queue: LaneQueue = new LaneQueue();
  /** In a stored wake. */
  readonly claimed: Map<number, PendingChange> = new Map();
  /** Read while the lane was suspended. */
  setAside: PendingChange[] = [];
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
    return this.intent !== undefined && suspensionOf(this.intent, this.policy !== undefined) !== undefined;
  }

  /** Takes the subscription as it now stands, and marks whatever must be screened again. */
  follow(intent: Intent | undefined, policy: Policy | undefined, now: number): void {
    [this.intent, this.policy] = [intent, policy];
    const isOver = !intent || wasLeaving(intent) || (intent.expiresAt ?? Number.POSITIVE_INFINITY) <= now;
    const subscription = isOver ? undefined : intent.incarnation;
    const options = { operations: intent?.operations.join() ?? "", policy };
    const hasNewOptions = options.operations !== this.#options?.operations || policy !== this.#options.policy;
    if (subscription !== this.#subscription || (hasNewOptions && !this.isSuspended)) {
      [this.#subscription, this.#options] = [subscription, options];
      this.#readAgain([...this.queue.drain(), ...this.claimed.values()]);
      this.queue = new LaneQueue();
      this.claimed.clear();
    } else if (!this.isSuspended && this.setAside.length > 0) {
      this.#readAgain([]);
    }
  }

  claim(changes: readonly PendingChange[]): void {
    for (const change of changes) {
      this.claimed.set(change.id, change);
      this.queue.occupy(change);
    }
  }

  /** The changes have left the journal, so any keys that they held are free. */
  release(changes: readonly PendingChange[]): void {
    for (const { id } of changes) {
      const claimed = this.claimed.get(id);
      if (claimed && this.claimed.delete(id)) this.queue.vacate(claimed);
    }
  }

  #readAgain(changes: readonly PendingChange[]): void {
    this.unread = [...this.unread, ...this.setAside, ...changes].sort((a, b) => a.id - b.id);
    this.setAside = [];
  }
}
