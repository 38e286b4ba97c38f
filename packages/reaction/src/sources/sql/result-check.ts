import { keyOf } from "../../rows/keyed-rows.ts";
import { sqlLimits } from "./limits.ts";
import { resultTooLarge, SqlError } from "./sql-error.ts";

const listed = (names: readonly string[]): string => names.map((name) => JSON.stringify(name)).join(", ");

/** Holds one result to the rules as it arrives. Each method throws a `SqlError` that names columns, never values. */
export class ResultCheck {
  /** The keys so far. */
  readonly keys: Set<string> = new Set();
  readonly #key: readonly string[];
  #bytes = 0;

  constructor(key: readonly string[]) {
    this.#key = key;
  }

  checkColumns(names: readonly string[]): void {
    const repeated = names.find((name, at) => names.indexOf(name) !== at);
    if (repeated !== undefined) {
      const problem = `The result has two columns named ${listed([repeated])}.`;
      throw new SqlError("repeated_column", { problem, fix: "Rename one with AS." });
    }
    const missing = this.#key.find((name) => !names.includes(name));
    if (missing === undefined) return;
    const near = names.find((name) => name.toLowerCase() === missing.toLowerCase());
    throw new SqlError("bad_key", {
      problem: `The result has no key column ${listed([missing])}.`,
      fix: near
        ? `Letter case counts: write ${listed([near])}.`
        : `Select it, or choose key from these columns: ${listed(names.slice(0, 50))}.`,
    });
  }

  /** Gives the row's key. */
  checkRow(text: string, keyCells: readonly (string | null)[]): string {
    const bytes = Buffer.byteLength(text);
    if (this.keys.size >= sqlLimits.resultRowsMax) throw resultTooLarge("rows");
    if ((this.#bytes += bytes) > sqlLimits.resultBytesMax) throw resultTooLarge("bytes");
    if (bytes > sqlLimits.rowBytesMax) {
      const problem = `One row is over ${sqlLimits.rowBytesMax / 2 ** 20} MiB.`;
      throw new SqlError("too_large", { problem, fix: "Leave its long columns out of the query." });
    }
    const nullAt = keyCells.findIndex((cell) => cell === null || cell === "null");
    if (nullAt !== -1) {
      throw new SqlError("bad_key", {
        problem: `The key column ${listed(this.#key.slice(nullAt, nullAt + 1))} is null in a row.`,
        fix: "Leave such rows out, or choose another key.",
      });
    }
    const key = keyOf(keyCells as readonly string[]);
    const sizeBefore = this.keys.size;
    if (this.keys.add(key).size > sizeBefore) return key;
    throw new SqlError("bad_key", {
      problem: `Two rows have the same key, ${listed(this.#key)}.`,
      fix: "Add the columns that tell them apart to key. A join often repeats rows.",
    });
  }
}
