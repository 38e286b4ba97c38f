import { isUtf8 } from "node:buffer";
import { createHash } from "node:crypto";
import { z } from "zod";
import { decodeDocument, type DocumentFormat } from "../storage/document-format.ts";
import type { Storage } from "../storage/shared-document.ts";
import { BoundedLog } from "./bounded-log.ts";
import type { QueueItem } from "./durable-queue.ts";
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

type Header = Omit<NewDeadLetter, "original" | "mergeId"> & { readonly encoding: "utf8" | "base64" };

const mergeIdsKept = 512;

const text = z.string().optional();
const headerFormat: DocumentFormat<Header> = {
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
  readonly #log: BoundedLog;
  readonly #key: string;

  constructor(options: { storage: Storage; key: string; bounds: QueueBounds }) {
    this.#log = new BoundedLog({ ...options, name: "dead-letter queue" });
    this.#key = options.key;
  }

  /** Resolves once the letters are durable, with those that were new. A crash may leave one recorded twice. */
  async record(letters: readonly NewDeadLetter[]): Promise<NewDeadLetter[]> {
    const recent = new Set((await this.#log.queue.refresh()).state.recent);
    const fresh = letters.filter(({ mergeId }) => mergeId === undefined || !recent.has(hash(mergeId)));
    await this.#log.append(fresh.map(encode));
    const hashes = fresh.flatMap(({ mergeId }) => (mergeId === undefined ? [] : [hash(mergeId)]));
    await this.#log.queue.commit({
      change(state) {
        state.recent = [...new Set([...state.recent, ...hashes])].slice(-mergeIdsKept);
      },
    });
    return fresh;
  }

  async *list(afterId = -1): AsyncGenerator<DeadLetter> {
    for await (const item of this.#log.list(afterId)) yield this.#decode(item);
  }

  /** Resolves with how many of the letters were still there. */
  remove(letters: readonly Pick<DeadLetter, "ref">[]): Promise<number> {
    return this.#log.remove(letters.map(({ ref }) => ref));
  }

  async totals(): Promise<{ count: number; bytes: number; evicted: number }> {
    const { items, bytes, state } = await this.#log.queue.refresh();
    return { count: items, bytes, evicted: state.evicted };
  }

  #decode({ text: stored, at, ...ref }: QueueItem): DeadLetter {
    const end = stored.indexOf("\n");
    const { encoding, ...header } = decodeDocument(headerFormat, this.#key, stored.slice(0, end));
    return { ...header, ref, at, original: Buffer.from(stored.slice(end + 1), encoding) };
  }
}

/** A line of JSON, then the original. */
function encode({ original, recipient, queryId, eventId, reason, detail }: NewDeadLetter): string {
  const encoding = typeof original === "string" || isUtf8(original) ? "utf8" : "base64";
  const header = { format_version: headerFormat.version, recipient, queryId, eventId, reason, detail, encoding };
  return `${JSON.stringify(header)}\n${typeof original === "string" ? original : original.toString(encoding)}`;
}

function hash(mergeId: string): string {
  return createHash("sha256").update(mergeId).digest("base64url").slice(0, 16);
}
