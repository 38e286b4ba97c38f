import type { Clock } from "@drasi-agent-router/runtime";
import type { Rows } from "../feed.ts";
import { byteLengthOf, digestOf, escapedText, shortText } from "./result-text.ts";

/** Something that is sending results to a client. */
export interface ResultReader {
  /** Ends its connection. */
  cutOff(): void;
}

export interface SharedResult {
  /** A short result is its rows' JSON. A long one is its `escapedText`, which readers share. */
  readonly text: string | readonly Buffer[];
  readonly sequence: string | undefined;
}

interface Held {
  readonly text: readonly Buffer[];
  readonly readers: Set<ResultReader>;
}

/** A copy of this for each client costs about what its socket does. */
const shortLengthMax = 64 * 1024;
/** Well within the minute after which the official clients give a request up. */
const roomWaitMsMax = 10_000;

/**
 * The long results that are on their way to clients. Readers of equal rows share one copy, so that memory grows with
 * the number of different results, and `bytesMax` bounds that.
 */
export class SharedResults {
  /** By digest, oldest first. */
  readonly #held = new Map<string, Held>();
  readonly #digests = new WeakMap<Rows, string>();
  readonly #clock: Clock;
  readonly #bytesMax: number;
  #bytes = 0;
  #waiting: { readonly room: Promise<void>; end(): void } | undefined;

  constructor(clock: Clock, bytesMax: number) {
    this.#clock = clock;
    this.#bytesMax = bytesMax;
  }

  get bytes(): number {
    return this.#bytes;
  }

  /**
   * Reads, and keeps a long result until `release`. With no room it drops the rows, waits, and reads again, so that all
   * who waited share one read. That read is kept even past the limit: otherwise most of them might wait for ever.
   */
  async take(reader: ResultReader, read: () => Promise<Rows>): Promise<SharedResult> {
    const first = await read().then((rows) => (this.#hasRoomFor(rows) ? this.#hold(reader, rows) : undefined));
    if (first) return first;
    await this.#room();
    return this.#hold(reader, await read());
  }

  release(reader: ResultReader): void {
    for (const [digest, { text, readers }] of this.#held) {
      if (!readers.delete(reader) || readers.size > 0) continue;
      this.#held.delete(digest);
      this.#bytes -= byteLengthOf(text);
    }
    if (this.#bytes < this.#bytesMax) this.#waiting?.end();
  }

  #hasRoomFor(rows: Rows): boolean {
    if (this.#bytes < this.#bytesMax || shortText(rows, shortLengthMax) !== undefined) return true;
    return this.#held.has(this.#digestOf(rows));
  }

  #hold(reader: ResultReader, rows: Rows): SharedResult {
    const { sequence } = rows;
    const short = shortText(rows, shortLengthMax);
    if (short !== undefined) return { text: short, sequence };
    const digest = this.#digestOf(rows);
    let held = this.#held.get(digest);
    if (!held) {
      held = { text: escapedText(rows), readers: new Set() };
      this.#held.set(digest, held);
      this.#bytes += byteLengthOf(held.text);
    }
    held.readers.add(reader);
    return { text: held.text, sequence };
  }

  /** The sequence would not do: it may be unknown or reused, and a change of `redact` alters the rows under it. */
  #digestOf(rows: Rows): string {
    const digest = this.#digests.get(rows) ?? digestOf(rows);
    this.#digests.set(rows, digest);
    return digest;
  }

  async #room(): Promise<void> {
    if (this.#bytes < this.#bytesMax) return;
    if (!this.#waiting) {
      let resolve = (): void => {};
      const room = new Promise<void>((each) => (resolve = each));
      const cancel = this.#clock.setTimer(roomWaitMsMax, () => this.#cutOffOldest());
      const end = (): void => {
        this.#waiting = undefined;
        cancel();
        resolve();
      };
      this.#waiting = { room, end };
    }
    await this.#waiting.room;
  }

  #cutOffOldest(): void {
    for (const { readers } of this.#held.values()) {
      if (this.#bytes < this.#bytesMax) return;
      for (const reader of readers) {
        reader.cutOff();
        this.release(reader);
      }
    }
  }
}
