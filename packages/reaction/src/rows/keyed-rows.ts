/** Reads a query's current rows. */
export type CurrentRows = Pick<KeyedRows, "size" | "sequence" | "get" | "find" | "values">;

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

function spellingsOf(text: string): string[] {
  return /^(true|false|-?\d+[.eE][-+.eE\d]+)$/.test(text) ? [JSON.stringify(text), text] : [JSON.stringify(text)];
}

/** A query's rows by key. Rows are JSON text, and keys come from `keyOf`. */
export class KeyedRows {
  readonly #rows = new Map<string, string>();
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

  /** By the text of each key cell, which does not say whether `true` or `1.5` is a string. Both are tried. */
  find(cells: readonly string[]): string | undefined {
    const spellings = cells.reduce<string[][]>(
      (keys, cell) => keys.flatMap((key) => spellingsOf(cell).map((json) => [...key, json])),
      [[]],
    );
    return spellings.map((key) => this.#rows.get(keyOf(key))).find((row) => row !== undefined);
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
  }
}
