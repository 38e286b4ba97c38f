import { KeyedTurns, type SharedDocument, type Storage, StorageError, TimeSlice } from "@drasi-agent-router/runtime";
import { KeyedRows } from "../../rows/keyed-rows.ts";
import { Pages } from "../../rows/pages.ts";
import { parseLines } from "./result-log.ts";
import { type Head, headDocument } from "./stored-result.ts";

const loadsMax = 3;

/** A SQL query's stored result, for a process that may not be the one that writes it. It never writes. */
export class ResultCopy {
  readonly #storage: Storage;
  readonly #head: SharedDocument<Head>;
  readonly #pages: Pages;
  readonly #turns = new KeyedTurns();
  #held: { readonly head: Head; readonly rows: KeyedRows } | undefined;

  constructor(storage: Storage, key: string) {
    this.#storage = storage;
    this.#head = headDocument(storage, key);
    this.#pages = new Pages(storage.state, key);
  }

  head(): Promise<Head> {
    return this.#head.read();
  }

  /** Gives `use` the rows as stored at some moment after this call. They may change once it has returned. */
  use<Result>(use: (rows: KeyedRows) => Result): Promise<Result> {
    return this.#turns.run("", async () => {
      for (let loads = 0; loads < loadsMax; loads++) {
        const rows = await this.#load(await this.head());
        if (rows) return use(rows);
      }
      throw new StorageError("unavailable", "A page of a SQL query's rows was missing on every try.");
    });
  }

  forget(): void {
    this.#held = undefined;
  }

  /** Reads only what is new. Gives nothing if the log was written afresh meanwhile. */
  async #load(head: Head): Promise<KeyedRows | undefined> {
    const held = this.#held;
    const { texts, isWhole, missing } = await this.#pages.readSince(head, held?.head);
    if (missing !== null) return undefined;
    const rows = held && !isWhole ? held.rows : new KeyedRows();
    rows.sequence = Math.max(rows.sequence, head.routed);
    await new TimeSlice(this.#storage.clock).each(parseLines(texts), (entry) => {
      if ("sequence" in entry) rows.sequence = Math.max(rows.sequence, entry.sequence);
      else rows.set(...entry);
    });
    this.#held = { head, rows };
    return rows;
  }
}
