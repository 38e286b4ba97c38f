import { describeError, freshReads, type Logger, type Storage, type TypedKey } from "@drasi-agent-router/runtime";
import type { PackedEvent } from "../intake/packed-event.ts";
import { encodeCursor } from "./cursor.ts";
import { forgetRow } from "./forget.ts";
import { endOf, type Head } from "./format.ts";
import { cursorAt, type HistoryPage, type ReadOptions, readPage } from "./reader.ts";
import { type Found, searchRow } from "./row-search.ts";
import type { HistorySettings } from "./settings.ts";
import { discardAbandoned } from "./staging.ts";
import { Tree } from "./tree.ts";
import { deleteBelowFloor, raiseFloor } from "./trim.ts";
import { type AppendOptions, HistoryWriter } from "./writer.ts";

export interface QueryHistoryOptions {
  readonly storage: Storage;
  readonly key: string;
  readonly queryId: string;
  readonly settings: HistorySettings;
  readonly log: Logger;
  keyColumns(): readonly string[] | undefined;
  /** Awaited before each write, so that a restart finds the history whatever the queries then are. */
  register(): Promise<void>;
}

/** One query's past changes. Each method rejects with a `StorageError` if the store fails. */
export class QueryHistory {
  settings: HistorySettings;
  /** Drops what is too old or does not fit. Calls made meanwhile share the next run. It logs a failure. */
  readonly trim: () => Promise<void> = freshReads(() => this.#trim());
  readonly #options: QueryHistoryOptions;
  readonly #tree: Tree;
  readonly #writer: HistoryWriter;
  readonly #head: () => Promise<Head> = freshReads(() => this.#tree.readHead());
  /** A crash or a failure may have come between raising the floor and deleting what is below it. */
  #mayHaveLeftovers = true;

  constructor(options: QueryHistoryOptions) {
    const { storage, key, queryId, log } = options;
    this.#options = options;
    this.settings = options.settings;
    const onRollback = (): void => {
      log.error({ queryId }, "The store has lost a write to a query's history, which now has a gap.");
      this.markGap().catch(() => {});
    };
    this.#tree = new Tree({ storage, key, onRollback });
    this.#writer = new HistoryWriter(this.#tree, {
      key: () => options.keyColumns(),
      onSize: (bytes) => {
        if (bytes > this.settings.bytesMax) void this.trim();
      },
    });
  }

  /** Resolves once the event's changes are stored. An event that is there already is not kept again. */
  async append(event: PackedEvent, options: AppendOptions = {}): Promise<void> {
    if (event.kind !== "change") return;
    await this.#options.register();
    await this.#writer.appendEvent(event, options);
  }

  /**
   * A reader who passes this point is told of a gap. Without a `cause` the gap lasts until the next change, so a reader
   * who starts before then is told too. A `cause` is for the owner, and must hold no row.
   */
  async markGap(cause = ""): Promise<void> {
    await this.#options.register();
    await this.#writer.appendText("gap", cause);
  }

  /** Keeps a text of the owner's, which only `search` gives back. It must hold no row. */
  async note(text: string): Promise<void> {
    await this.#options.register();
    await this.#writer.appendText("note", text);
  }

  /** The cursor after the latest change. */
  async end(): Promise<string> {
    const head = await this.#head();
    return encodeCursor(head.id, endOf(head));
  }

  /** The cursor before the first change that was kept at this time or later. */
  async cursorAt(at: number): Promise<string> {
    return cursorAt(this.#tree, await this.#head(), at);
  }

  /** Rejects with an `InvalidCursorError` if no history could have given the cursor. */
  async read(cursor: string, options: ReadOptions = {}): Promise<HistoryPage> {
    return readPage(this.#tree, await this.#head(), cursor, options);
  }

  /** One row's changes, newest first, with the gaps and notes between them. It reads on only as they are taken. */
  async search(key: TypedKey): Promise<{ keptSince: number; found: AsyncIterable<Found> }> {
    const head = await this.#head();
    return { keptSince: head.floor.at, found: searchRow(this.#tree, head, key) };
  }

  /** Erases each change whose row has these values, before or after. Resolves with how many there were. */
  forget(key: TypedKey): Promise<number> {
    return forgetRow(this.#tree, key);
  }

  async #trim(): Promise<void> {
    const { queryId, log } = this.#options;
    try {
      const head = await this.#tree.readHead();
      const raised = await raiseFloor(this.#tree, head, this.settings);
      const hasLinkBelowFloor = (head.items[0]?.end.offset ?? Number.POSITIVE_INFINITY) <= head.floor.offset;
      this.#mayHaveLeftovers ||= raised !== undefined || hasLinkBelowFloor;
      if (this.#mayHaveLeftovers) await deleteBelowFloor(this.#tree, raised ?? head);
      this.#mayHaveLeftovers = false;
      await discardAbandoned(this.#tree, head);
    } catch (error) {
      log.warn({ queryId, cause: describeError(error) }, "Could not trim a query's history.");
    }
  }
}
