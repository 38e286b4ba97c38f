import type { Operation } from "@drasi-agent-router/contracts";
import type { QueueItem } from "@drasi-agent-router/runtime";
import type { Fingerprints } from "../journal/fingerprints.ts";
import { decodeRecord, type Journal } from "../journal/journal.ts";
import { limits } from "../limits.ts";
import type { Screening } from "./screening.ts";

/** A change in the journal that has been read into memory. */
export interface Held {
  readonly item: QueueItem;
  readonly queryId: string;
  readonly incarnation: string;
  readonly eventId: string;
  readonly op: Operation;
  readonly fingerprint: string;
  readonly seq: number | bigint;
  readonly sourceMs: number | bigint;
  /** When the router unpacked it. */
  readonly sentAt: number;
  readonly readAt: number;
  readonly isDuplicate: boolean;
  /** An operator asked for it by name, so it is not skipped as a repeat, as old or as part of a loop, and is not merged. */
  readonly isRedrive: boolean;
  readonly traceparent: string | undefined;
  screening: Screening | undefined;
}

/** The oldest unfinished part of the journal. However long the journal is, only this is in memory. */
export class Window {
  readonly #journal: Journal;
  readonly #fingerprints: Fingerprints;
  readonly #itemsMax: number;
  readonly #held = new Map<number, Held>();
  readonly #waiting = new Set<Held>();
  #bytes = 0;
  #lastId = -1;

  constructor(journal: Journal, fingerprints: Fingerprints, itemsMax: number) {
    this.#journal = journal;
    this.#fingerprints = fingerprints;
    this.#itemsMax = itemsMax;
  }

  /** The changes that are in no wake yet, in journal order. */
  get waiting(): ReadonlySet<Held> {
    return this.#waiting;
  }

  get all(): Iterable<Held> {
    return this.#held.values();
  }

  /** Whether the journal has more, which will not be read until something finishes. Each read costs a write, so they are large. */
  get isFull(): boolean {
    const unread = this.#journal.latest.items - this.#held.size;
    const room = this.#bytes < limits.windowBytesMax ? this.#itemsMax - this.#held.size : 0;
    return unread > 0 && room < Math.min(unread, this.#itemsMax / 10);
  }

  get(id: number): Held {
    const held = this.#held.get(id);
    if (!held) throw new Error("A stored wake's member is not in the journal.");
    return held;
  }

  /** Reads the members of the stored wakes, even if they came from a larger window than this one. */
  async open(members: readonly number[]): Promise<void> {
    await this.#fingerprints.catchUp();
    const lastMember = members.reduce((a, b) => Math.max(a, b), -1);
    while (this.#lastId < lastMember && (await this.#read(this.#itemsMax, limits.windowBytesMax)) > 0);
    this.claim(members.map((id) => this.get(id)));
  }

  async fill(): Promise<void> {
    if (this.#journal.latest.items <= this.#held.size || this.isFull) return;
    await this.#read(this.#itemsMax - this.#held.size, limits.windowBytesMax - this.#bytes);
  }

  claim(changes: Iterable<Held>): void {
    for (const held of changes) this.#waiting.delete(held);
  }

  remove(changes: Iterable<Held>): void {
    for (const held of changes) {
      this.#waiting.delete(held);
      if (this.#held.delete(held.item.id)) this.#bytes -= held.item.bytes;
    }
  }

  async #read(itemsMax: number, bytesMax: number): Promise<number> {
    const read = (await this.#journal.scan(this.#lastId, { itemsMax, bytesMax })).map(describe);
    const duplicates = await this.#fingerprints.duplicatesAmong(read.map((each) => [each.fingerprint, each.item.id]));
    const readAt = this.#journal.storage.clock.now();
    for (const each of read) {
      const held = {
        ...each,
        readAt,
        isDuplicate: !each.isRedrive && duplicates.has(each.item.id),
        screening: undefined,
      };
      this.#held.set(held.item.id, held);
      this.#waiting.add(held);
      this.#bytes += held.item.bytes;
      this.#lastId = held.item.id;
    }
    return read.length;
  }
}

function describe(item: QueueItem): Omit<Held, "readAt" | "isDuplicate" | "screening"> {
  const { fingerprint, traceparent, isRedrive = false, data } = decodeRecord(item.text, "value");
  const { eventId, subscriptionIncarnation: incarnation, event } = data;
  const { queryId, ts_ms: sourceMs } = event.payload.source;
  return {
    item,
    fingerprint,
    traceparent,
    isRedrive,
    eventId,
    incarnation,
    queryId,
    sourceMs,
    op: event.op,
    seq: event.seq,
    sentAt: Number(event.ts_ms),
  };
}
