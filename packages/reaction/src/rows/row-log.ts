import { hash } from "node:crypto";
import {
  type DocumentFormat,
  decodeDocument,
  encodeDocument,
  randomToken,
  SharedDocument,
  type Storage,
  StorageError,
} from "@drasi-agent-router/runtime";
import { z } from "zod";
import { type EventRecord, eventRecordSchema } from "./event-record.ts";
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
const pageFormat: DocumentFormat<{ previous: string | null; text: string }> = {
  name: "page of a query's rows",
  version: 1,
  schema: z.object({ previous: z.string().nullable(), text: z.string() }),
};

const openCharactersMax = 8 * 1024;
/** Escaped twice, a character takes at most seven bytes. */
const pageCharactersMax = 128 * 1024;
const slackCharacters = 64 * 1024;

/**
 * A `RowSet`'s lines, stored. Pages are written once, under new keys, and count only when a conditional put of the head
 * names them, so an event is stored whole or not at all. A log twice as long as its rows is written afresh.
 */
export class RowLog {
  readonly #storage: Storage;
  readonly #key: string;
  readonly #head: SharedDocument<Head>;

  constructor(storage: Storage, queryId: string, initial: () => EventRecord) {
    this.#storage = storage;
    this.#key = `drasi-mcp-reaction:rows:${hash("sha256", queryId).slice(0, 24)}`;
    const emptyHead = (): Head => ({ commit: "", history: initial(), page: null, open: "" });
    this.#head = new SharedDocument({ storage, key: this.#key, format: headFormat, initial: emptyHead });
  }

  /** Gives `held` back if it is still what is stored. */
  async load(held: Copy | undefined): Promise<Copy> {
    const head = await this.#head.read();
    if (held?.head.commit === head.commit) return held;
    const [pages, texts]: [string[], string[]] = [[], []];
    for (let page = head.page; page !== null; ) {
      const key = `${this.#key}:${page}`;
      const stored = await this.#storage.state.get(key);
      if (!stored) throw new StorageError("corrupt", `The ${pageFormat.name} at "${key}" is missing.`);
      const { previous, text } = decodeDocument(pageFormat, key, stored.value);
      pages.push(page);
      texts.push(text);
      page = previous;
    }
    const paged = texts.reverse().join("");
    const rows = new RowSet();
    for (const line of (paged + head.open).split("\n")) if (line !== "") rows.replay(line);
    return { head, rows, pages: pages.reverse(), pagedCharacters: paged.length };
  }

  /** Stores `copy`, whose rows have been altered. After a rejection it must not be used. */
  async commit(copy: Copy, alteration: Alteration): Promise<void> {
    const { head, rows } = copy;
    const lines = alteration === "replaced" ? "" : alteration.lines;
    const logged = copy.pagedCharacters + head.open.length + lines.length;
    const isAfresh = alteration === "replaced" || logged > 2 * rows.characters + slackCharacters;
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
    // Nothing names these now, so one that is left behind costs only space.
    for (const page of retired) await this.#storage.state.delete(`${this.#key}:${page}`).catch(() => {});
  }

  async #writePage(copy: Copy, text: string): Promise<void> {
    const page = randomToken(this.#storage.random);
    const document = encodeDocument(pageFormat, { previous: copy.pages.at(-1) ?? null, text });
    await this.#storage.state.put(`${this.#key}:${page}`, document, undefined);
    copy.pages.push(page);
    copy.pagedCharacters += text.length;
  }
}
