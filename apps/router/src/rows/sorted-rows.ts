import { hash } from "node:crypto";
import { keyHashOfRow, TimeSlice } from "@drasi-agent-router/reaction";
import { type Clock, CodedError } from "@drasi-agent-router/runtime";

export interface PositionedRow {
  readonly position: string;
  readonly json: string;
}

const pageLimits = {
  rowsMax: 500,
  bytesMax: 1024 * 1024,
};

/** About what a row's position and its two array slots take. */
const rowOverheadBytes = 100;

/** A result in the order of its rows' positions. */
export class SortedRows {
  /** Roughly, and only if the source has let go of these rows. */
  readonly bytes: number;
  readonly #given: readonly string[];
  readonly #sorted: readonly PositionedRow[];

  private constructor(given: readonly string[], sorted: readonly PositionedRow[]) {
    this.#given = given;
    this.#sorted = sorted;
    this.bytes = given.reduce((sum, row) => sum + row.length + rowOverheadBytes, 0);
  }

  /** Works in slices, so that a large result does not hold up routing. Rejects if too many rows share a position. */
  static async of(rows: readonly string[], key: readonly string[] | undefined, clock: Clock): Promise<SortedRows> {
    const [columns, slice] = [key?.toSorted(), new TimeSlice(clock)];
    // Positions are hashes, so their first characters split the rows evenly.
    const buckets: PositionedRow[][] = Array.from({ length: 128 }, () => []);
    await slice.each(rows, (json) => {
      const position = (columns && keyHashOfRow(json, columns)) ?? hash("sha256", json, "base64url").slice(0, 12);
      buckets[position.charCodeAt(0)]?.push({ position, json });
    });
    await slice.each(buckets, (bucket) => {
      bucket.sort((a, b) => (a.position < b.position ? -1 : Number(a.position > b.position)));
      if (!bucket.some(({ position }, at) => position === bucket[at + pageLimits.rowsMax]?.position)) return;
      const problem = `Over ${pageLimits.rowsMax} rows have the same key, so no page can hold them.`;
      throw new CodedError("invalid_arguments", `${problem} Give as key the columns that tell one row from another.`);
    });
    return new SortedRows(rows, ([] as PositionedRow[]).concat(...buckets));
  }

  isMadeFrom(rows: readonly string[]): boolean {
    return rows.length === this.#given.length && rows.every((row, at) => row === this.#given[at]);
  }

  get count(): number {
    return this.#sorted.length;
  }

  /** It passes the limits only to hold one row, or to keep equal positions together. */
  page(after: string | undefined, rowsMax: number = pageLimits.rowsMax): { rows: PositionedRow[]; isLast: boolean } {
    const start = after === undefined ? 0 : this.#firstWhere((position) => position > after);
    let [end, bytes] = [start, 0];
    for (let row = this.#sorted[end]; row; row = this.#sorted[++end]) {
      bytes += Buffer.byteLength(row.json);
      const isFull = end - start >= rowsMax || bytes > pageLimits.bytesMax;
      if (isFull && end > start && row.position !== this.#sorted[end - 1]?.position) break;
    }
    return { rows: this.#sorted.slice(start, end), isLast: end === this.#sorted.length };
  }

  rowAt(wanted: string): string | undefined {
    const row = this.#sorted[this.#firstWhere((position) => position >= wanted)];
    return row?.position === wanted ? row.json : undefined;
  }

  #firstWhere(isFarEnough: (position: string) => boolean): number {
    let [low, high] = [0, this.#sorted.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (isFarEnough((this.#sorted[middle] as PositionedRow).position)) high = middle;
      else low = middle + 1;
    }
    return low;
  }
}
