import { isDeepStrictEqual } from "node:util";
import {
  type DocumentFormat,
  randomToken,
  SharedDocument,
  type Storage,
  StorageError,
} from "@drasi-agent-router/runtime";
import { z } from "zod";
import { KeyedRows } from "../../rows/keyed-rows.ts";
import { needsCompaction, openCharactersMax, Pages, pageCharactersMax } from "../../rows/pages.ts";
import type { Difference, Shape } from "./comparison.ts";
import { applyEntries, entriesOf, type LogEntry, lineOf, parseLines, type SqlEvent } from "./result-log.ts";

export interface Head {
  /** New at each write. A writer that finds another's has been replaced. */
  commit: string;
  /** Null until the first read. */
  shape: Shape | null;
  /** The sequence of the last event that was routed. The log's later events are still to be. */
  routed: number;
  /** The newest page, and the lines after it. */
  page: string | null;
  open: string;
  /** The newest page of the log that this one replaced, so that a crash cannot leave it undeleted. */
  retired: string | null;
}

const headFormat: DocumentFormat<Head> = {
  name: "head of a SQL query's rows",
  version: 1,
  schema: z.object({
    commit: z.string(),
    shape: z.object({ definition: z.string(), columns: z.array(z.string()), ignored: z.array(z.string()) }).nullable(),
    routed: z.int().nonnegative(),
    page: z.string().nullable(),
    open: z.string(),
    retired: z.string().nullable(),
  }),
};

const emptyHead = (): Head => ({ commit: "", shape: null, routed: 0, page: null, open: "", retired: null });

export function headDocument(storage: Storage, key: string, onRollback: () => void = () => {}): SharedDocument<Head> {
  return new SharedDocument({ storage, key, format: headFormat, initial: emptyHead, onRollback });
}

/** What is known of the pages that the head names. */
interface Paged {
  readonly names: readonly string[];
  readonly characters: number;
}

const noPages: Paged = { names: [], characters: 0 };

/** The head document, which one process keeps from claim to claim, so that it can tell when the store has gone back. */
class HeadDocument {
  readonly document: SharedDocument<Head>;
  /** Until a claim has dealt with that. */
  hasGoneBack = false;

  constructor(storage: Storage, key: string) {
    this.document = headDocument(storage, key, () => void (this.hasGoneBack = true));
  }
}

/**
 * A SQL query's last result and its unrouted events. Pages count only once a conditional put of the head names them,
 * so one write commits both the new rows and their events. After any rejection, `claim` the result again.
 */
export class StoredResult {
  rows: KeyedRows = new KeyedRows();
  /** How `rows` were read. Null until the first read. */
  shape: Shape | null = null;
  /** The store went back between the claim before this one, and this one. */
  followsRollback = false;
  readonly #storage: Storage;
  readonly #stored: HeadDocument;
  readonly #pages: Pages;
  #head = emptyHead();
  #paged = noPages;
  #unrouted: SqlEvent[] = [];

  private constructor(storage: Storage, key: string, stored: HeadDocument) {
    this.#storage = storage;
    this.#stored = stored;
    this.#pages = new Pages(storage.state, key);
  }

  /**
   * Shuts out any earlier writer, then loads what it stored. `previous` is this process's last claim. If the store has
   * gone back since, its rows and sequence are stored again, unless another process has got further.
   */
  static async claim(storage: Storage, key: string, previous?: StoredResult): Promise<StoredResult> {
    const stored = previous ? previous.#stored : new HeadDocument(storage, key);
    const result = new StoredResult(storage, key, stored);
    await result.#claim(previous);
    result.followsRollback = stored.hasGoneBack;
    stored.hasGoneBack = false;
    return result;
  }

  /** Whether the store has lost anything that this claim wrote. */
  async wasRolledBack(): Promise<boolean> {
    await this.#stored.document.read();
    return this.#stored.hasGoneBack;
  }

  /** That of the last head which this claim wrote. Another process that takes the query replaces it first. */
  get lastCommit(): string {
    return this.#head.commit;
  }

  get nextUnrouted(): SqlEvent | undefined {
    return this.#unrouted[0];
  }

  /** Call only when every event has been routed. With no difference, it writes nothing. */
  async commit(difference: Difference, sourceTimeMs: number): Promise<void> {
    const { shape, isBaseline } = difference;
    const entries = entriesOf(difference, this.rows, sourceTimeMs);
    if (isBaseline) {
      await this.#rewrite(entries, shape);
      this.rows = Object.assign(new KeyedRows(), { sequence: this.#head.routed });
    } else if (entries.length > 0 || !isDeepStrictEqual(shape, this.shape)) {
      await this.#write(entries, { ...this.#head, shape }, this.#paged);
    }
    this.shape = shape;
    this.#unrouted = applyEntries(entries, this.rows, this.#head.routed);
  }

  async markRouted({ sequence }: SqlEvent): Promise<void> {
    await this.#putHead({ ...this.#head, routed: sequence });
    this.#unrouted.shift();
  }

  async compactIfLong(): Promise<void> {
    const isLong = needsCompaction(this.#paged.characters, this.rows.characters + 2 * this.rows.size);
    if (isLong && this.#unrouted.length === 0) await this.#rewrite(this.rows.entries(), this.shape);
  }

  async #claim(previous: StoredResult | undefined): Promise<void> {
    const commit = randomToken(this.#storage.random);
    const found = await this.#stored.document.update((stored) => {
      const before = { ...stored };
      stored.commit = commit;
      return before;
    });
    this.#head = { ...found, commit };
    await this.#deleteLeftovers(found);
    if (this.#stored.hasGoneBack && previous?.shape && found.routed <= previous.rows.sequence) {
      return this.#restore(previous);
    }
    const pages = await this.#pages.readAll(found.page);
    const texts = pages.map(({ text }) => text);
    this.#paged = { names: pages.map(({ name }) => name), characters: texts.reduce((n, text) => n + text.length, 0) };
    this.shape = found.shape;
    this.rows.sequence = found.routed;
    this.#unrouted = applyEntries(parseLines([...texts, found.open]), this.rows, found.routed);
  }

  /** Unrouted events are carried over in memory alone, since the rows that they were made from are gone. */
  async #restore(previous: StoredResult): Promise<void> {
    const { pages } = await this.#pages.readBack(this.#head.page);
    this.#paged = { names: pages.map(({ name }) => name), characters: 0 };
    this.#head = { ...this.#head, routed: previous.#head.routed };
    await this.#rewrite(previous.rows.entries(), previous.shape);
    this.rows = previous.rows;
    this.shape = previous.shape;
    this.#unrouted = previous.#unrouted;
  }

  /** New pages are named after the head that they extend. Any that bear this head's name were never committed. */
  async #deleteLeftovers({ commit, retired }: Head): Promise<void> {
    const uncommitted: string[] = [];
    while (await this.#pages.has(`${commit}.${uncommitted.length}`))
      uncommitted.push(`${commit}.${uncommitted.length}`);
    const { pages } = await this.#pages.readBack(retired);
    await this.#pages.delete([...uncommitted, ...pages.map(({ name }) => name)]);
  }

  async #rewrite(entries: Iterable<LogEntry>, shape: Shape | null): Promise<void> {
    const { names } = this.#paged;
    await this.#write(entries, { ...this.#head, shape, open: "", retired: this.#head.page }, noPages);
    // Oldest first, so that what is left can still be found from `retired`.
    await this.#pages.delete(names);
  }

  async #write(entries: Iterable<LogEntry>, head: Head, paged: Paged): Promise<void> {
    const names = [...paged.names];
    let [open, characters] = [head.open, paged.characters];
    const writePage = async (): Promise<void> => {
      const page = {
        name: `${head.commit}.${names.length - paged.names.length}`,
        text: open.slice(0, pageCharactersMax),
      };
      await this.#pages.write(page, names.at(-1) ?? null);
      names.push(page.name);
      characters += page.text.length;
      open = open.slice(pageCharactersMax);
    };
    for (const entry of entries) {
      open += lineOf(entry);
      while (open.length >= pageCharactersMax) await writePage();
    }
    if (open.length > openCharactersMax) await writePage();
    await this.#putHead({ ...head, page: names.at(-1) ?? null, open });
    this.#paged = { names, characters };
  }

  async #putHead(head: Head): Promise<void> {
    const next = { ...head, commit: randomToken(this.#storage.random) };
    await this.#stored.document.update((stored) => {
      if (this.#stored.hasGoneBack && stored.commit !== head.commit)
        throw new StorageError("unavailable", "The state store went back.");
      if (stored.commit !== head.commit) throw new StorageError("unavailable", "Another process has taken the query.");
      Object.assign(stored, next);
    });
    this.#head = next;
  }
}
