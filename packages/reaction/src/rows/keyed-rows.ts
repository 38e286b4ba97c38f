/** Some of a query's current rows, in the order of their keys. */
export interface RowPage {
  /** Each is the text of a JSON object. */
  readonly rows: readonly string[];
  /** The sequence of the latest event that these rows reflect. */
  readonly sequence: string;
  /** The `after` of the next page, if there is one. It holds a row's key, so it is as private as a row. */
  readonly next: string | undefined;
}

export interface PageRequest {
  readonly after?: string | undefined;
  readonly limit: number;
}

/** Reads a query's current rows. */
export type CurrentRows = Pick<KeyedRows, "size" | "sequence" | "get" | "page" | "values">;

const decimalCell = /^(-?\d+)\.(\d*[1-9])?0*$/;

/** Makes a key from the JSON of each key cell. As everywhere that a row is found by key, 101, 101.0 and "101" agree. */
export function keyOf(cells: readonly string[]): string {
  return cells.map(plainCell).join();
}

function plainCell(cell: string): string {
  // Only in a number do zeros after the point mean nothing: the versions "1.1" and "1.10" differ.
  if (cell.startsWith('"')) return /^"-?\d+"$/.test(cell) ? cell.slice(1, -1) : cell;
  const [, whole, fraction] = (cell.includes(".") && decimalCell.exec(cell)) || [];
  return whole === undefined ? cell : fraction === undefined ? whole : `${whole}.${fraction}`;
}

/** A query's rows by key. Rows are JSON text, and keys come from `keyOf`. */
export class KeyedRows {
  readonly #rows = new Map<string, string>();
  /** Made when a page is first asked for. It may hold keys that have gone since, and lacks those in `#unsorted`. */
  #sorted: string[] | undefined;
  #unsorted: string[] = [];
  /** The length of all keys and rows. */
  characters = 0;
  /** Of the latest event that the rows reflect. */
  sequence = 0;

  get size(): number {
    return this.#rows.size;
  }

  get(key: string): string | undefined {
    return this.#rows.get(key);
  }

  entries(): IterableIterator<[key: string, row: string]> {
    return this.#rows.entries();
  }

  values(): IterableIterator<string> {
    return this.#rows.values();
  }

  /** With no row, it removes the key. */
  set(key: string, row: string | undefined): void {
    const held = this.#rows.get(key);
    if (held !== undefined) this.characters -= key.length + held.length;
    if (row === undefined) return void this.#rows.delete(key);
    this.#rows.set(key, row);
    this.characters += key.length + row.length;
    if (held !== undefined || !this.#sorted) return;
    // If nobody is paging any more, the order is not worth its memory.
    if (this.#unsorted.push(key) > this.#rows.size) [this.#sorted, this.#unsorted] = [undefined, []];
  }

  /** A row that stays in the result is in exactly one page, whatever changes between pages. */
  page({ after, limit }: PageRequest): RowPage {
    const keys = this.#sortedKeys();
    const rows: string[] = [];
    let at = after === undefined ? 0 : firstAbove(keys, after);
    for (; at < keys.length && rows.length < limit; at++) {
      const row = this.#rows.get(keys[at] as string);
      if (row !== undefined) rows.push(row);
    }
    return { rows, sequence: String(this.sequence), next: at < keys.length ? keys[at - 1] : undefined };
  }

  #sortedKeys(): readonly string[] {
    this.#sorted ??= [...this.#rows.keys()].sort();
    if (this.#unsorted.length > 0) {
      // Sorting what is nearly sorted takes one pass.
      const merged = this.#sorted.concat(this.#unsorted.splice(0)).sort();
      this.#sorted = merged.filter((key, at) => key !== merged[at - 1] && this.#rows.has(key));
    }
    return this.#sorted;
  }
}

function firstAbove(sorted: readonly string[], key: string): number {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((sorted[middle] as string) <= key) low = middle + 1;
    else high = middle;
  }
  return low;
}
