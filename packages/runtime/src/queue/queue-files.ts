import { describeError, StorageError } from "../errors.ts";
import type { StateStore } from "../ports/state.ts";
import { decodeDocument, encodeDocument } from "../storage/document-format.ts";
import { readKey } from "../storage/shared-document.ts";
import { type Overflow, partFormat, partSuffixes, type Segment, segmentFormat, segmentSuffix } from "./control.ts";

/** Escaping makes at most seven bytes of a UTF-16 unit, so a part always fits in a document. */
export const partLengthMax: number = 140_000;

const segmentsCached = 4;
const sizesCached = 4096;

/** A queue's write-once documents. A key only ever has one possible content, so any writer may create it. */
export class QueueFiles {
  readonly #state: StateStore;
  readonly #prefix: string;
  readonly #segments = new Map<number, Segment>();
  readonly #sizes = new Map<number, number>();

  constructor(state: StateStore, queueKey: string) {
    this.#state = state;
    this.#prefix = `${queueKey}:`;
  }

  async writeSegment(number: number, segment: Segment): Promise<void> {
    await this.#create(segmentSuffix(number), encodeDocument(segmentFormat, segment));
    remember(this.#sizes, number, segment.entries.length, sizesCached);
  }

  /** Keeps a segment that a reader close behind the writer will want next. */
  cache(number: number, segment: Segment): void {
    remember(this.#segments, number, segment, segmentsCached);
    remember(this.#sizes, number, segment.entries.length, sizesCached);
  }

  forgetSegments(): void {
    this.#segments.clear();
  }

  async readSegment(number: number): Promise<Segment | undefined> {
    const cached = this.#segments.get(number);
    if (cached) return cached;
    const key = this.#prefix + segmentSuffix(number);
    const stored = await readKey(this.#state, key);
    if (!stored) return undefined;
    const segment = decodeDocument(segmentFormat, key, stored.value);
    this.cache(number, segment);
    return segment;
  }

  async segmentSize(number: number): Promise<number | undefined> {
    return this.#sizes.get(number) ?? (await this.readSegment(number))?.entries.length;
  }

  async writeOverflow(overflow: Overflow, text: string): Promise<void> {
    for (const [part, suffix] of partSuffixes(overflow).entries()) {
      const slice = text.slice(part * partLengthMax, (part + 1) * partLengthMax);
      await this.#create(suffix, encodeDocument(partFormat, { text: slice }));
    }
  }

  async readOverflow(overflow: Overflow): Promise<string | undefined> {
    let text = "";
    for (const suffix of partSuffixes(overflow)) {
      const stored = await readKey(this.#state, this.#prefix + suffix);
      if (!stored) return undefined;
      text += decodeDocument(partFormat, this.#prefix + suffix, stored.value).text;
    }
    return text;
  }

  delete(suffix: string): Promise<void> {
    return this.#state.delete(this.#prefix + suffix);
  }

  async #create(suffix: string, text: string): Promise<void> {
    const key = this.#prefix + suffix;
    try {
      await this.#state.put(key, text, undefined);
    } catch (error) {
      if ((await readKey(this.#state, key))?.value === text) return;
      throw new StorageError("unavailable", `Could not write "${key}" to the state store: ${describeError(error)}`);
    }
  }
}

function remember<Value>(cache: Map<number, Value>, key: number, value: Value, sizeMax: number): void {
  cache.set(key, value);
  for (const oldest of cache.keys()) {
    if (cache.size <= sizeMax) break;
    cache.delete(oldest);
  }
}
