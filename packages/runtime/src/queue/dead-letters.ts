import { isUtf8 } from "node:buffer";
import { createHash } from "node:crypto";
import { z } from "zod";
import { decodeDocument, type DocumentFormat } from "../storage/document-format.ts";
import type { Storage } from "../storage/shared-document.ts";
import { type QueueKind, queueKind } from "./control.ts";
import { DurableQueue, type QueueItem } from "./durable-queue.ts";
import type { QueueBounds, QueueItemRef } from "./entries.ts";

export interface NewDeadLetter {
  /** A letter is skipped if a recent one had the same. The CloudEvent's `id`, where there is one. */
  readonly mergeId?: string | undefined;
  /** The inbox that it was for, if it was for one. */
  readonly recipient?: string | undefined;
  readonly queryId?: string | undefined;
  readonly eventId?: string | undefined;
  readonly reason: string;
  /** Our own words on the reason: never a row's. */
  readonly detail?: string | undefined;
  readonly original: string | Buffer;
}

export interface DeadLetter extends Omit<NewDeadLetter, "original" | "mergeId"> {
  readonly ref: QueueItemRef;
  readonly at: number;
  readonly original: Buffer;
}

interface DeadLetterState {
  /** Hashes of the latest merge IDs. */
  recent: string[];
  evicted: number;
}

type Heading = Omit<NewDeadLetter, "original" | "mergeId"> & { readonly encoding: "utf8" | "base64" };

const mergeIdsKept = 512;
const pageBounds: QueueBounds = { itemsMax: 500, bytesMax: 4 * 1024 * 1024 };

const kind: QueueKind<DeadLetterState> = queueKind(
  { name: "dead-letter queue", version: 1, schema: z.object({ recent: z.array(z.string()), evicted: z.int() }) },
  () => ({ recent: [], evicted: 0 }),
);

const text = z.string().optional();
const headingFormat: DocumentFormat<Heading> = {
  name: "dead letter",
  version: 1,
  schema: z.object({
    recipient: text,
    queryId: text,
    eventId: text,
    reason: z.string(),
    detail: text,
    encoding: z.enum(["utf8", "base64"]),
  }),
};

/** What one recipient gave up on, oldest first. When it is full the oldest letters make room, and are counted. */
export class DeadLetters {
  readonly #queue: DurableQueue<DeadLetterState>;
  readonly #key: string;
  readonly #bounds: QueueBounds;

  constructor(options: { storage: Storage; key: string; bounds: QueueBounds }) {
    this.#queue = new DurableQueue({ ...options, kind });
    this.#key = options.key;
    this.#bounds = options.bounds;
  }

  /** Resolves once the letters are durable, with those that were new. A crash may leave one recorded twice. */
  async record(letters: readonly NewDeadLetter[]): Promise<NewDeadLetter[]> {
    const recent = new Set((await this.#queue.refresh()).state.recent);
    const fresh = letters.filter(({ mergeId }) => mergeId === undefined || !recent.has(hash(mergeId)));
    const texts = fresh.map(encode);
    // The bounds are restored afterwards, so a letter is never refused and two writers never evict for each other.
    await this.#queue.append(texts, { itemsMax: Number.POSITIVE_INFINITY, bytesMax: Number.POSITIVE_INFINITY });
    const hashes = fresh.flatMap(({ mergeId }) => (mergeId === undefined ? [] : [hash(mergeId)]));
    await this.#queue.commit({
      change(state) {
        state.recent = [...new Set([...state.recent, ...hashes])].slice(-mergeIdsKept);
      },
    });
    await this.#evict();
    return fresh;
  }

  async *list(afterId = -1): AsyncGenerator<DeadLetter> {
    await this.#queue.refresh();
    for (let last = afterId; ; ) {
      const page = await this.#queue.scan(last, pageBounds);
      if (page.length === 0) return;
      for (const item of page) {
        yield this.#decode(item);
        last = item.id;
      }
    }
  }

  /** Resolves with how many of the letters were still there. */
  remove(letters: readonly Pick<DeadLetter, "ref">[]): Promise<number> {
    return this.#queue.commit({ finish: letters.map(({ ref }) => ref), change: (_, finished) => finished.length });
  }

  async totals(): Promise<{ count: number; bytes: number; evicted: number }> {
    const { items, bytes, state } = await this.#queue.refresh();
    return { count: items, bytes, evicted: state.evicted };
  }

  async #evict(): Promise<void> {
    for (;;) {
      const { items, bytes } = this.#queue.latest;
      const [itemsOver, bytesOver] = [items - this.#bounds.itemsMax, bytes - this.#bounds.bytesMax];
      if (items <= 1 || (itemsOver <= 0 && bytesOver <= 0)) return;
      const oldest = await this.#queue.scan(-1, {
        itemsMax: Math.min(pageBounds.itemsMax, itemsOver > 0 ? itemsOver : items - 1),
        bytesMax: Math.min(pageBounds.bytesMax, itemsOver > 0 ? pageBounds.bytesMax : bytesOver),
      });
      await this.#queue.commit({
        finish: oldest,
        change(state, finished) {
          state.evicted += finished.length;
        },
      });
    }
  }

  #decode({ text: stored, at, ...ref }: QueueItem): DeadLetter {
    const end = stored.indexOf("\n");
    const { encoding, ...heading } = decodeDocument(headingFormat, this.#key, stored.slice(0, end));
    return { ...heading, ref, at, original: Buffer.from(stored.slice(end + 1), encoding) };
  }
}

/** A line of JSON, then the original. */
function encode({ original, recipient, queryId, eventId, reason, detail }: NewDeadLetter): string {
  const encoding = typeof original === "string" || isUtf8(original) ? "utf8" : "base64";
  const heading = { format_version: headingFormat.version, recipient, queryId, eventId, reason, detail, encoding };
  return `${JSON.stringify(heading)}\n${typeof original === "string" ? original : original.toString(encoding)}`;
}

function hash(mergeId: string): string {
  return createHash("sha256").update(mergeId).digest("base64url").slice(0, 16);
}
