import { describeError, StorageError } from "../errors.ts";
import type { StateStore } from "../ports/state.ts";
import { type DocumentFormat, decodeDocument, encodeDocument } from "../storage/document-format.ts";
import { readKey } from "../storage/shared-document.ts";
import { type Overflow, type PageContent, packFormat, partFormat, partSuffixes, segmentFormat } from "./control.ts";
import { PageCache, type PageSummary } from "./page-cache.ts";
import type { Page } from "./pages.ts";

/** Escaping makes at most seven bytes of a UTF-16 unit, so a part always fits in a document. */
export const partLengthMax: number = 140_000;

/** A document is not in the store. That is normal if the control document that named it is out of date. */
export class MissingFile extends StorageError {
  readonly suffix: string;
  /** Nothing, for a part of a long item. */
  readonly page: Page | undefined;

  constructor(queueKey: string, suffix: string, page?: Page) {
    super("corrupt", `The document "${queueKey}:${suffix}" of a queue is missing from the state store.`);
    this.suffix = suffix;
    this.page = page;
  }
}

/** Reads the control document afresh, and says whether it calls for the text that is being written. */
export type IsWanted = () => Promise<boolean>;

const formatOf = (page: Page): DocumentFormat<PageContent> => (page.kind === "pack" ? packFormat : segmentFormat);

/**
 * A queue's write-once documents. A key has one possible content, so any writer may create it, and what was read can
 * be kept. A rollback of the store ends that promise, so the queue then makes a new one of these.
 */
export class QueueFiles {
  readonly cache: PageCache;
  readonly #state: StateStore;
  readonly #queueKey: string;

  constructor(state: StateStore, queueKey: string, cacheBytesMax: number) {
    this.cache = new PageCache(cacheBytesMax);
    this.#state = state;
    this.#queueKey = queueKey;
  }

  async writePage(page: Page, content: PageContent, isWanted: IsWanted): Promise<void> {
    await this.#create(page.suffix, encodeDocument(formatOf(page), content), isWanted);
    this.cache.summarize(page, content);
  }

  async readPage(page: Page): Promise<PageContent> {
    return this.cache.content(page) ?? this.readStoredPage(page);
  }

  /** Asks the store, even for a page that is cached. */
  async readStoredPage(page: Page): Promise<PageContent> {
    const content = await this.#read(formatOf(page), page.suffix, page);
    this.cache.add(page, content);
    return content;
  }

  async readSummary(page: Page): Promise<PageSummary> {
    return this.cache.summary(page) ?? this.cache.summarize(page, await this.readPage(page));
  }

  async writeOverflow(overflow: Overflow, text: string, isWanted: IsWanted): Promise<void> {
    for (const [part, suffix] of partSuffixes(overflow).entries()) {
      const slice = text.slice(part * partLengthMax, (part + 1) * partLengthMax);
      await this.#create(suffix, encodeDocument(partFormat, { text: slice }), isWanted);
    }
  }

  async readOverflow(overflow: Overflow): Promise<string> {
    let text = "";
    for (const suffix of partSuffixes(overflow)) text += (await this.#read(partFormat, suffix)).text;
    return text;
  }

  delete(suffix: string): Promise<void> {
    this.cache.drop(suffix);
    return this.#state.delete(`${this.#queueKey}:${suffix}`);
  }

  async #read<Content>(format: DocumentFormat<Content>, suffix: string, page?: Page): Promise<Content> {
    const key = `${this.#queueKey}:${suffix}`;
    const stored = await readKey(this.#state, key);
    if (!stored) throw new MissingFile(this.#queueKey, suffix, page);
    return decodeDocument(format, key, stored.value);
  }

  async #create(suffix: string, text: string, isWanted: IsWanted): Promise<void> {
    const key = `${this.#queueKey}:${suffix}`;
    const unavailable = (error: unknown): never => {
      throw new StorageError("unavailable", `Could not write "${key}" to the state store: ${describeError(error)}`);
    };
    try {
      await this.#state.put(key, text, undefined);
    } catch (error) {
      const found = await readKey(this.#state, key);
      if (found?.value === text) return;
      // If the key holds different text, that text is left over from before a rollback.
      if (found && (await isWanted())) await this.#state.put(key, text, found.version).catch(unavailable);
      else unavailable(error);
    }
  }
}
