import {
  type DocumentFormat,
  randomToken,
  SharedDocument,
  type Storage,
  StorageError,
  TimeSlice,
} from "@drasi-agent-router/runtime";
import { z } from "zod";
import { type EventRecord, eventRecordSchema } from "./event-record.ts";
import { needsCompaction, openCharactersMax, type Page, Pages, pageCharactersMax } from "./pages.ts";
import { RowSet } from "./row-set.ts";

interface Head {
  /** New at each commit, so a process can tell whether its rows are the stored ones. */
  commit: string;
  history: EventRecord;
  /** The newest page. Each names the one before it. */
  page: string | null;
  /** The lines after the last page. */
  open: string;
}

/** The stored rows as one process holds them. */
export interface Copy {
  head: Head;
  rows: RowSet;
  pages: string[];
  pagedCharacters: number;
}

export type Alteration = { readonly lines: string } | "replaced";

/** Nothing was stored. */
export class AnotherWriter extends StorageError {}

const headFormat: DocumentFormat<Head> = {
  name: "head of a query's rows",
  version: 1,
  schema: z.object({ commit: z.string(), history: eventRecordSchema, page: z.string().nullable(), open: z.string() }),
};

/**
 * A `RowSet`'s lines, stored. Pages are written once, under new keys, and count only when a conditional put of the head
 * names them, so an event is stored whole or not at all. A log twice as long as its rows is written afresh.
 */
export class RowLog {
  readonly #storage: Storage;
  readonly #pages: Pages;
  readonly #head: SharedDocument<Head>;
  /** The store has lost a commit, so a copy in memory is worth more than what is stored. */
  #hasGoneBack = false;
  /** That of the load or commit in hand. */
  #slice: TimeSlice;

  constructor(storage: Storage, key: string, initial: () => EventRecord) {
    this.#storage = storage;
    this.#slice = new TimeSlice(storage.clock);
    this.#pages = new Pages(storage.state, key, () => this.#slice.pauseIfOver());
    const emptyHead = (): Head => ({ commit: "", history: initial(), page: null, open: "" });
    this.#head = new SharedDocument({
      storage,
      key,
      format: headFormat,
      initial: emptyHead,
      onRollback: () => void (this.#hasGoneBack = true),
    });
  }

  /**
   * Gives what is stored, made from `held` and what is new if it can be. If the store has lost `held`, that is stored
   * again. After a rejection `held` is as it was.
   */
  async load(held: Copy | undefined): Promise<Copy> {
    this.#slice = new TimeSlice(this.#storage.clock);
    const head = await this.#head.read();
    if (held?.head.commit === head.commit) return held;
    if (held && this.#hasGoneBack) return this.#storeAgain(held).then(() => held);
    this.#hasGoneBack = false;
    const { pages, texts, isWhole, missing } = await this.#pages.readSince(head, held?.head);
    if (missing !== null) {
      if ((await this.#head.read()).commit === head.commit) return withRowsLost(head, pages);
      throw new AnotherWriter("unavailable", "Another writer has replaced the rows.");
    }
    const base = held && !isWhole ? held : { rows: new RowSet(), pages: [], pagedCharacters: 0 };
    await this.#slice.each(texts.join("").split("\n"), (line) => line !== "" && base.rows.replay(line));
    return {
      head,
      rows: base.rows,
      pages: [...base.pages, ...pages.map(({ name }) => name)],
      pagedCharacters: pages.reduce((sum, { text }) => sum + text.length, base.pagedCharacters),
    };
  }

  /** Stores `copy`, whose rows have been altered. After a rejection it must not be used. */
  async commit(copy: Copy, alteration: Alteration): Promise<void> {
    this.#slice = new TimeSlice(this.#storage.clock);
    try {
      await this.#commit(copy, alteration);
    } catch (error) {
      if (!this.#hasGoneBack) throw error;
      await this.#storeAgain(copy);
    }
  }

  /** Writes the whole copy in place of whatever the store has gone back to. */
  async #storeAgain(copy: Copy): Promise<void> {
    const found = await this.#head.read();
    const { pages } = await this.#pages.readBack(found.page);
    const replaced = [...copy.pages, ...pages.map(({ name }) => name)];
    const again = { ...copy, head: { ...copy.head, commit: found.commit }, pages: [...new Set(replaced)] };
    await this.#commit(again, "replaced");
    Object.assign(copy, again);
    this.#hasGoneBack = false;
  }

  async #commit(copy: Copy, alteration: Alteration): Promise<void> {
    const { head, rows } = copy;
    const lines = alteration === "replaced" ? "" : alteration.lines;
    const logged = copy.pagedCharacters + head.open.length + lines.length;
    const isAfresh = alteration === "replaced" || needsCompaction(logged, rows.characters);
    const retired = isAfresh ? copy.pages.splice(0) : [];
    if (isAfresh) copy.pagedCharacters = 0;
    const pagesBefore = copy.pages.length;
    let open = isAfresh ? rows.lines() : head.open + lines;
    for (; open.length > openCharactersMax; open = open.slice(pageCharactersMax)) {
      await this.#writePage(copy, open.slice(0, pageCharactersMax));
    }
    copy.head = {
      commit: randomToken(this.#storage.random),
      history: head.history,
      page: copy.pages.at(-1) ?? null,
      open,
    };
    const isStored = await this.#head.update((stored) => {
      if (stored.commit !== head.commit) return false;
      Object.assign(stored, copy.head);
      return true;
    });
    if (!isStored) {
      await this.#pages.delete(copy.pages.slice(pagesBefore));
      throw new AnotherWriter("unavailable", "Another writer has changed the rows.");
    }
    await this.#pages.delete(retired);
  }

  async #writePage(copy: Copy, text: string): Promise<void> {
    const name = randomToken(this.#storage.random);
    await this.#pages.write({ name, text }, copy.pages.at(-1) ?? null);
    copy.pages.push(name);
    copy.pagedCharacters += text.length;
  }
}

/**
 * The store has lost a page that the head names, as when it is emptied between those two writes. The rows are then
 * refused until a new bootstrap, and events still go through.
 */
function withRowsLost(head: Head, left: readonly Page[]): Copy {
  const history = { ...head.history, phase: "missed" } as const;
  return { head: { ...head, history }, rows: new RowSet(), pages: left.map(({ name }) => name), pagedCharacters: 0 };
}
