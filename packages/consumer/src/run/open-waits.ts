import FlatQueue from "flatqueue";
import type { ResumeRecord, WaitRecord, Watch } from "../journal/typed-record.ts";
import type { TypedEntry } from "../journal/typed-record-reader.ts";

/**
 * What the holder keeps in memory of a request that can still end: a wait, an approval, or the resume of an approval
 * whose row may yet change.
 */
export interface OpenWait {
  readonly requestId: string;
  readonly kind: "wait" | "approval" | "resume";
  /** Its entry in the journal. */
  readonly id: number;
  readonly bytes: number;
  readonly queryId: string;
  readonly incarnation: string;
  readonly expiresAt: number;
  readonly watch: Watch | undefined;
}

/** How many ended waits may stay in the heap of timeouts, beyond as many as are open. */
const endedTimeoutsMax = 1_000;

/** Finds open waits by their IDs, their rows and their times. */
export class OpenWaits {
  readonly #byRequest = new Map<string, OpenWait>();
  readonly #byEntry = new Map<number, OpenWait>();
  readonly #byRow = new Map<string, Set<OpenWait>>();
  readonly #timeouts = new FlatQueue<OpenWait>();
  bytes = 0;

  get size(): number {
    return this.#byRequest.size;
  }

  get nextTimeoutAt(): number {
    while (this.#timeouts.length > 0 && !this.isOpen(this.#timeouts.peek() as OpenWait)) this.#timeouts.pop();
    return this.#timeouts.peekValue() ?? Number.POSITIVE_INFINITY;
  }

  get(requestId: string): OpenWait | undefined {
    return this.#byRequest.get(requestId);
  }

  isOpen(wait: OpenWait): boolean {
    return this.#byEntry.has(wait.id);
  }

  all(): Iterable<OpenWait> {
    return this.#byRequest.values();
  }

  watching(key: string): Iterable<OpenWait> {
    return this.#byRow.get(key) ?? [];
  }

  /** A resume takes the place of its request. Gives nothing if the record can end in no other way. */
  take({ id, bytes, record }: TypedEntry<WaitRecord | ResumeRecord>): OpenWait | undefined {
    const { id: requestId, kind, queryId, incarnation, watch } = record;
    const earlier = this.get(requestId);
    if (earlier) this.forget(earlier.id);
    if (kind === "resume" && !watch) return undefined;
    const expiresAt = kind === "resume" ? Number.POSITIVE_INFINITY : record.expiresAt;
    const wait = { requestId, kind, id, bytes, queryId, incarnation, expiresAt, watch };
    this.#byRequest.set(requestId, wait);
    this.#byEntry.set(id, wait);
    this.bytes += bytes;
    if (watch) this.#byRow.set(watch.key, (this.#byRow.get(watch.key) ?? new Set()).add(wait));
    if (this.#timeouts.length > 2 * this.size + endedTimeoutsMax) this.#rebuildTimeouts();
    else this.#timeouts.push(wait, expiresAt);
    return wait;
  }

  /** Takes a journal ID. */
  forget(id: number): void {
    const wait = this.#byEntry.get(id);
    if (!wait) return;
    this.#byEntry.delete(id);
    this.#byRequest.delete(wait.requestId);
    this.bytes -= wait.bytes;
    const others = wait.watch && this.#byRow.get(wait.watch.key);
    if (wait.watch && others?.delete(wait) && others.size === 0) this.#byRow.delete(wait.watch.key);
  }

  /** Gives each wait once. */
  *takeOverdue(now: number): Generator<OpenWait> {
    while (this.nextTimeoutAt <= now) yield this.#timeouts.pop() as OpenWait;
  }

  #rebuildTimeouts(): void {
    this.#timeouts.clear();
    for (const wait of this.all()) this.#timeouts.push(wait, wait.expiresAt);
  }
}
