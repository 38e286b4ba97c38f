import { rowKeyHash, type TypedKey, writtenKeyHash } from "@drasi-agent-router/runtime";
import { Changes } from "../intake/packed-event.ts";
import type { Item, KeySummary } from "./format.ts";

// With these, a summary wrongly says "perhaps" of about one key in a hundred.
const bitsPerKey = 10;
const probesPerKey = 4;

/** Takes the lines of some changes. Gives nothing for a query that has no key. */
export function summarizeKeys(text: string, key: readonly string[] | undefined): KeySummary | undefined {
  if (!key?.length) return undefined;
  const columns = key.toSorted();
  const hashes = new Set(text.split(/[\t\n]/).flatMap((row) => keyHashOf(row, columns) ?? []));
  const bits = Buffer.alloc(Math.ceil((hashes.size * bitsPerKey) / 8) + 1);
  for (const hash of hashes) {
    for (const bit of probes(hash, bits)) bits[bit >> 3] = (bits[bit >> 3] as number) | (1 << (bit & 7));
  }
  return { columns, bits: bits.toString("base64") };
}

/** Finds the changes whose row had a key before or has it after. As in `explain`, 7, 7.0 and "7" are one key. */
export class KeyFilter {
  readonly #columns: readonly string[];
  readonly #hash: string;
  readonly #plainCells: readonly RegExp[];

  constructor(key: TypedKey) {
    this.#columns = Object.keys(key).sort();
    this.#hash = rowKeyHash("", this.#columns, key) as string;
    this.#plainCells = Object.entries(key)
      .filter(([column, value]) => /^[\w-]+$/.test(`${column}${value}`))
      .map(([column, value]) => new RegExp(`"${column}" *: *"?${value}(?![\\w-])|\\\\u00[2-7]`));
  }

  /** False only if the item holds nothing but changes of other rows, so that its documents need not be read. */
  mayBeIn(item: Item): boolean {
    const summary = "keys" in item ? item.keys : undefined;
    if (!summary || JSON.stringify(summary.columns) !== JSON.stringify(this.#columns)) return true;
    const bits = Buffer.from(summary.bits, "base64");
    return probes(this.#hash, bits).every((bit) => ((bits[bit >> 3] as number) & (1 << (bit & 7))) !== 0);
  }

  /** A quick look at one line or many, which is true of all that `matches` would take. */
  mayMatch(text: string): boolean {
    return this.#plainCells.every((cell) => cell.test(text));
  }

  matches(line: string): boolean {
    return this.mayMatch(line) && line.split("\t").some((row) => keyHashOf(row, this.#columns) === this.#hash);
  }
}

function keyHashOf(row: string, columns: readonly string[]): string | undefined {
  if (row === "") return undefined;
  const bytes = Buffer.from(row);
  return writtenKeyHash("", new Changes(bytes, [0, bytes.length, 0, 0]).cells("before", 0, columns));
}

/** The bits that stand for a key. */
function probes(keyHash: string, bits: Buffer): number[] {
  const hash = Buffer.from(keyHash, "base64url");
  const [first, step] = [hash.readUInt32BE(0), hash.readUInt32BE(4)];
  return Array.from({ length: probesPerKey }, (_, index) => (first + index * step) % (bits.length * 8));
}
