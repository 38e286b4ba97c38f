import { hash } from "node:crypto";
import {
  type DocumentFormat,
  randomToken,
  SharedDocument,
  type Storage,
  StorageError,
} from "@drasi-agent-router/runtime";
import { z } from "zod";
import { type EventRecord, eventRecordSchema } from "./event-record.ts";
import { needsCompaction, openCharactersMax, Pages, pageCharactersMax } from "./pages.ts";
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

  constructor(storage: Storage, queryId: string, initial: () => EventRecord) {
    this.#storage = storage;
    const key = `drasi-mcp-reaction:rows:${hash("sha256", queryId).slice(0, 24)}`;
    this.#pages = new Pages(storage.state, key);
    const emptyHead = (): Head => ({ commit: "", history: initial(), page: null, open: "" });
    this.#head = new SharedDocument({
      storage,
      key,
      format: headFormat,
      initial: emptyHead,
      onRollback: () => void (this.#hasGoneBack = true),
    });
  }

  /** Gives `held` back if it is still what is stored, or if the store has lost it and it is stored again. */
  async load(held: Copy | undefined): Promise<Copy> {
    const head = await this.#head.read();
    if (held?.head.commit === head.commit) return held;
    if (held && this.#hasGoneBack) return this.#storeAgain(held).then(() => held);
    this.#hasGoneBack = false;
    const pages = await this.#pages.readAll(head.page);
    const paged = pages.map(({ text }) => text).join("");
    const rows = new RowSet();
    for (const line of (paged + head.open).split("\n")) if (line !== "") rows.replay(line);
    return { head, rows, pages: pages.map(({ name }) => name), pagedCharacters: paged.length };
  }

  /** Stores `copy`, whose rows have been altered. After a rejection it must not be used. */
  async commit(copy: Copy, alteration: Alteration): Promise<void> {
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
    await this.#head.update((stored) => {
      if (stored.commit !== head.commit) throw new StorageError("unavailable", "Another writer has changed the rows.");
      Object.assign(stored, copy.head);
    });
    await this.#pages.delete(retired);
  }

  async #writePage(copy: Copy, text: string): Promise<void> {
    const name = randomToken(this.#storage.random);
    await this.#pages.write({ name, text }, copy.pages.at(-1) ?? null);
    copy.pages.push(name);
    copy.pagedCharacters += text.length;
  }
}
