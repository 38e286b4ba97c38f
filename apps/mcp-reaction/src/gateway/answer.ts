import { randomUUID } from "node:crypto";
import type { Rows } from "../feed.ts";
import type { ResultReader, SharedResults } from "./shared-results.ts";

/**
 * The answer to one POST. The SDK would make several copies of a long result for each client. So it is given a
 * placeholder, and the shared bytes take that place as the answer is written.
 */
export class Answer implements ResultReader {
  /** No client may guess it, since the SDK repeats a request's ID and URI in the answer. */
  readonly #mark = randomUUID();
  readonly #shared: SharedResults;
  readonly #onCutOff: () => void;
  /** Nothing, once it is released. */
  #results: (readonly Buffer[])[] | undefined = [];

  constructor(shared: SharedResults, onCutOff: () => void) {
    this.#shared = shared;
    this.#onCutOff = onCutOff;
  }

  /** Gives the text for the SDK to put in the answer. */
  async read(read: () => Promise<Rows>): Promise<{ text: string; sequence: string | undefined }> {
    const { text, sequence } = await this.#shared.take(this, read);
    if (typeof text === "string") return { text, sequence };
    if (this.#results) return { text: `${this.#mark}${this.#results.push(text) - 1}${this.#mark}`, sequence };
    this.#shared.release(this);
    // Its connection has ended, so this is never sent.
    return { text: "", sequence };
  }

  /** What the SDK wrote, with each result in its place. Write a piece at a time: TLS copies all that it is given. */
  pieces(written: string): Buffer[] {
    return written
      .split(this.#mark)
      .flatMap((part, index) => (index % 2 === 0 ? Buffer.from(part) : (this.#results?.[Number(part)] ?? [])));
  }

  cutOff(): void {
    this.#onCutOff();
    this.release();
  }

  /** Call once it has been written, or never will be. */
  release(): void {
    if (this.#results?.length) this.#shared.release(this);
    this.#results = undefined;
  }
}
