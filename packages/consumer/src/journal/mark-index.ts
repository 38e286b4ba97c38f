/** The marks of a range of IDs. Each row is a mark's hash, and below it the ID's distance from `firstId`. */
interface Block {
  readonly firstId: number;
  readonly lastId: number;
  /** In rising order. */
  readonly rows: Float64Array;
}

/** A number holds 53 bits exactly, and a hash takes 32 of them. */
const idsPerBlockMax = 2 ** 21;
const rowsPerBlock = 2_048;

/**
 * Finds the items of a log by short texts, such as event IDs and key hashes, at 8 bytes for each. It keeps only hashes,
 * and is not told when an item goes, so whoever asks must read the items and check them.
 */
export class MarkIndex {
  /** The last ID that was added. */
  lastId = -1;
  /** About how many items it knows. */
  size = 0;
  #blocks: (Block & { readonly size: number })[] = [];
  #open: { firstId: number; size: number; rows: number[] } | undefined;

  /** IDs must rise. */
  add(id: number, marks: Iterable<string>): void {
    if (this.#open && (this.#open.rows.length >= rowsPerBlock || id - this.#open.firstId >= idsPerBlockMax)) {
      const { firstId, size, rows } = this.#open;
      this.#blocks.push({ firstId, lastId: this.lastId, size, rows: Float64Array.from(rows).sort() });
      this.#open = undefined;
    }
    const open = (this.#open ??= { firstId: id, size: 0, rows: [] });
    for (const mark of marks) open.rows.push(hashOf(mark) * idsPerBlockMax + (id - open.firstId));
    [this.lastId, this.size, open.size] = [id, this.size + 1, open.size + 1];
  }

  /** In rising order, the IDs above `afterId` that may have one of the marks. */
  find(marks: Iterable<string>, afterId = -1): number[] {
    const hashes = new Set(Array.from(marks, hashOf));
    const ids = new Set<number>();
    for (const block of this.#blocks) {
      if (block.lastId > afterId) for (const hash of hashes) findIn(block, hash, ids);
    }
    const { firstId = 0, rows = [] } = this.#open ?? {};
    for (const row of rows) {
      const hash = Math.floor(row / idsPerBlockMax);
      if (hashes.has(hash)) ids.add(firstId + (row - hash * idsPerBlockMax));
    }
    return [...ids].filter((id) => id > afterId).sort((a, b) => a - b);
  }

  /** Frees what it can of the items below this ID. */
  dropBefore(id: number): void {
    this.#blocks = this.#blocks.filter(({ lastId }) => lastId >= id);
    if (this.lastId < id) this.#open = undefined;
    this.size = this.#blocks.reduce((sum, { size }) => sum + size, this.#open?.size ?? 0);
  }
}

function findIn({ firstId, rows }: Block, hash: number, ids: Set<number>): void {
  const least = hash * idsPerBlockMax;
  let [low, high] = [0, rows.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((rows[middle] as number) < least) low = middle + 1;
    else high = middle;
  }
  for (let row = rows[low]; row !== undefined && row < least + idsPerBlockMax; row = rows[++low]) {
    ids.add(firstId + (row - least));
  }
}

/** FNV-1a. Marks that collide cost only a read. */
function hashOf(mark: string): number {
  let hash = 0x811c9dc5;
  for (let at = 0; at < mark.length; at++) hash = Math.imul(hash ^ mark.charCodeAt(at), 0x01000193);
  return hash >>> 0;
}
