import { hash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { JsonScanner } from "../../intake/json-scanner.ts";
import { intakeLimits } from "../../intake/refusal.ts";
import type { SqlQuery } from "../../queries/sql-settings.ts";
import { KeyedRows } from "../../rows/keyed-rows.ts";
import type { ResultSink } from "./database.ts";
import { ResultCheck } from "./result-check.ts";
import { SqlError } from "./sql-error.ts";
import { tokensOf } from "./statement.ts";

/** How a result was read. */
export interface Shape {
  /** A hash of the tokens of `sql`, `key` and the database's name. Results of different definitions are never compared. */
  readonly definition: string;
  readonly columns: readonly string[];
  /** Those of the columns that `ignore` names. */
  readonly ignored: readonly string[];
}

/** With no row, the key has left the result. */
export type RowWrite = readonly [key: string, row: string | undefined];

export interface Difference {
  readonly shape: Shape;
  /** There was nothing to compare with, so `refreshed` is the whole result. */
  readonly isBaseline: boolean;
  readonly changed: readonly RowWrite[];
  /** Rows to store that wake nobody, since only their shape is new. */
  readonly refreshed: readonly RowWrite[];
  /** How many rows are in both results. */
  readonly stayed: number;
}

interface LastResult {
  readonly rows: KeyedRows;
  readonly shape: Shape | null;
}

/** Compares a result with the last one as it arrives, and keeps only the rows that differ. */
export class Comparison implements ResultSink {
  readonly #query: SqlQuery;
  readonly #check: ResultCheck;
  readonly #last: LastResult;
  readonly #changed: RowWrite[] = [];
  readonly #refreshed: RowWrite[] = [];
  /** These two are of the last result, if it can be compared with this one. */
  #lastRows = new KeyedRows();
  #lastShape: Shape | undefined;
  #shape: Shape = { definition: "", columns: [], ignored: [] };
  #isReshaped = false;
  /** The columns that count, if some do not. */
  #compared: readonly string[] | undefined;
  #stayed = 0;

  constructor(query: SqlQuery, last: LastResult) {
    this.#query = query;
    this.#check = new ResultCheck(query.key);
    this.#last = last;
  }

  columns(names: readonly string[], databaseName: string): void {
    this.#check.checkColumns(names);
    const { sql, key } = this.#query;
    const definition = hash("sha256", JSON.stringify([tokensOf(sql), key, databaseName]), "base64url");
    if (this.#last.shape?.definition === definition) {
      this.#lastShape = this.#last.shape;
      this.#lastRows = this.#last.rows;
    }
    const ignored = names.filter((name) => this.#query.ignore.some((given) => isNamed(name, given, names)));
    this.#shape = { definition, columns: names, ignored };
    const last = this.#lastShape ?? this.#shape;
    this.#isReshaped = !isDeepStrictEqual(last, this.#shape);
    if (!this.#isReshaped && ignored.length === 0) return;
    // A column that was ignored until now is stored with an old value, so it counts only from the next read.
    const skipped = new Set([...ignored, ...last.ignored]);
    this.#compared = names.filter((name) => last.columns.includes(name) && !skipped.has(name));
  }

  row(text: string, keyCells: readonly (string | null)[]): void {
    const key = this.#check.checkRow(
      text,
      keyCells.map((cell) => cell && oneLine(cell)),
    );
    const before = this.#lastRows.get(key);
    if (before !== undefined) this.#stayed++;
    if (before === text) return;
    const row = oneLine(text);
    if (before === row) return;
    checkDepth(row);
    const isSame = before !== undefined && this.#compared && differingColumns(before, row, this.#compared).length === 0;
    if (this.#lastShape && !isSame) this.#changed.push([key, row]);
    else if (!this.#lastShape || this.#isReshaped) this.#refreshed.push([key, row]);
  }

  /** Call only after a whole result. */
  finish(): Difference {
    const gone: RowWrite[] = [];
    if (this.#stayed < this.#lastRows.size) {
      for (const [key] of this.#lastRows.entries()) if (!this.#check.keys.has(key)) gone.push([key, undefined]);
    }
    const [shape, refreshed, stayed] = [this.#shape, this.#refreshed, this.#stayed];
    return { shape, isBaseline: !this.#lastShape, changed: this.#changed.concat(gone), refreshed, stayed };
  }
}

/** Letter case counts only where the result has the name exactly as it was given. */
export function isNamed(column: string, given: string, columns: readonly string[]): boolean {
  return columns.includes(given) ? column === given : column.toLowerCase() === given.toLowerCase();
}

/** PostgreSQL's `json` type keeps the line breaks between values, and stored rows are lines. */
function oneLine(json: string): string {
  return json.replace(/[\t\n\r]/g, " ");
}

function checkDepth(row: string): void {
  const { rowLevelsMax } = intakeLimits;
  if (row.length <= 2 * rowLevelsMax) return;
  const scanner = new JsonScanner(Buffer.from(row));
  scanner.members((name) => {
    try {
      scanner.skip(rowLevelsMax - 1);
    } catch {
      const problem = `A row nests over ${rowLevelsMax} levels deep in the column ${JSON.stringify(name)}.`;
      throw new SqlError("too_large", { problem, fix: "Cast that column to text." });
    }
  });
}

export function differingColumns(before: string, after: string, columns: readonly string[]): string[] {
  const [old, now] = [cellsOf(before), cellsOf(after)];
  return columns.filter((name) => old.get(name) !== now.get(name));
}

function cellsOf(row: string): Map<string, string> {
  const cells = new Map<string, string>();
  const scanner = new JsonScanner(Buffer.from(row));
  scanner.members((name) => cells.set(name, scanner.text(intakeLimits.rowLevelsMax)));
  return cells;
}
