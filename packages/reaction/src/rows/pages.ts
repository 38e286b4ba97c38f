import { setImmediate } from "node:timers/promises";
import {
  type DocumentFormat,
  decodeDocument,
  encodeDocument,
  type StateStore,
  StorageError,
} from "@drasi-agent-router/runtime";
import { z } from "zod";

export interface Page {
  readonly name: string;
  readonly text: string;
}

/** Where a log ends: its newest page, and the lines after that. */
interface LogEnd {
  readonly page: string | null;
  readonly open: string;
}

interface LogPart {
  readonly pages: Page[];
  /** A line may be spread over several. */
  readonly texts: string[];
  /** They are the log from its start, and not what follows the part that was known. */
  readonly isWhole: boolean;
  /** The page at which the read stopped short. */
  readonly missing: string | null;
}

const pageFormat: DocumentFormat<{ previous: string | null; text: string }> = {
  name: "page of a query's rows",
  version: 1,
  schema: z.object({ previous: z.string().nullable(), text: z.string() }),
};

/** A log's head holds its newest lines, up to this length. */
export const openCharactersMax: number = 8 * 1024;
/** Escaped twice, a character takes at most seven bytes. */
export const pageCharactersMax: number = 128 * 1024;

/** A log of changed rows is written afresh once it is twice as long as the rows. */
export function needsCompaction(logCharacters: number, rowCharacters: number): boolean {
  return logCharacters > 2 * rowCharacters + 64 * 1024;
}

/**
 * The older part of a log of rows. Each page is written once and names the one before it. The embedded store never
 * waits, so each call first awaits `pause`, which lets the process do its other work.
 */
export class Pages {
  readonly #state: StateStore;
  readonly #key: string;
  readonly #pause: () => Promise<unknown>;

  /** `key` is that of the log's head. */
  constructor(state: StateStore, key: string, pause: () => Promise<unknown> = () => setImmediate()) {
    this.#state = state;
    this.#pause = pause;
    this.#key = key;
  }

  /** Every page up to `newest`, oldest first. */
  async readAll(newest: string | null): Promise<Page[]> {
    const { pages, missing } = await this.readBack(newest);
    if (missing === null) return pages;
    throw this.missingError(missing);
  }

  missingError(name: string): StorageError {
    return new StorageError("corrupt", `The ${pageFormat.name} at "${this.#key}:${name}" is missing.`);
  }

  /** What the log has gained since it ended at `known`. If it has been written afresh, that is all of it. */
  async readSince(end: LogEnd, known: LogEnd | undefined): Promise<LogPart> {
    const { pages, missing } = await this.readBack(end.page, known?.page);
    const texts = [...pages.map(({ text }) => text), end.open];
    if (!known || missing === null || missing !== known.page) return { pages, texts, isWhole: true, missing };
    const text = texts.join("");
    // Only a store that went back can have other lines after the same page.
    if (!text.startsWith(known.open)) return this.readSince(end, undefined);
    return { pages, texts: [text.slice(known.open.length)], isWhole: false, missing: null };
  }

  /** As `readAll`, but it stops at a missing page or at `known`, and names that. */
  async readBack(newest: string | null, known?: string | null): Promise<{ pages: Page[]; missing: string | null }> {
    const pages: Page[] = [];
    let name = newest;
    while (name !== null && name !== known) {
      await this.#pause();
      const key = `${this.#key}:${name}`;
      const stored = await this.#state.get(key);
      if (!stored) break;
      const { previous, text } = decodeDocument(pageFormat, key, stored.value);
      pages.push({ name, text });
      name = previous;
    }
    return { pages: pages.reverse(), missing: name };
  }

  async has(name: string): Promise<boolean> {
    await this.#pause();
    return (await this.#state.get(`${this.#key}:${name}`)) !== undefined;
  }

  async write({ name, text }: Page, previous: string | null): Promise<void> {
    await this.#pause();
    await this.#state.put(`${this.#key}:${name}`, encodeDocument(pageFormat, { previous, text }), undefined);
  }

  /** For pages that no head names. One that is left behind costs only space, so this never rejects. */
  async delete(names: readonly string[]): Promise<void> {
    for (const name of names) {
      await this.#pause();
      await this.#state.delete(`${this.#key}:${name}`).catch(() => {});
    }
  }
}
