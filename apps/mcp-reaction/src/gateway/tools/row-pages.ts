import { hash } from "node:crypto";
import { TimeSlice } from "@drasi-agent-router/reaction";
import type { Clock } from "@drasi-agent-router/runtime";
import type { Rows } from "../../feed.ts";

export interface RowPage {
  readonly texts: readonly string[];
  /** Nothing after the last page. */
  readonly next: string | undefined;
}

/** A row's digest, and how many rows with that digest have been given: equal rows may repeat. */
export const rowCursorPattern: RegExp = /^\d{1,15}\.\d{1,9}$/;
/** A page ends once it has this much, so it can pass the limit by one row. */
const pageCharactersMax = 256 * 1024;

/** In typed arrays, since a changing result is sorted again for each read. */
interface SortedRows {
  /** By a row's index: 48 bits of its hash. */
  readonly digests: Float64Array;
  /** The indexes, in the order of their digests. */
  readonly order: Uint32Array;
}

/** The feed gives the same object while a result is unchanged, so its pages and its readers share one sort. */
const sortedByRows = new WeakMap<Rows, Promise<SortedRows>>();

/**
 * Pages go in the order of the rows' digests, so a cursor needs no snapshot. Whatever else changes meanwhile, a row
 * that does not is given exactly once. With offsets, a deletion would hide another row.
 */
export async function pageOfRows(
  rows: Rows,
  { cursor = "0.0", limit, clock }: { cursor: string | undefined; limit: number; clock: Clock },
): Promise<RowPage> {
  const [from = 0, given = 0] = cursor.split(".").map(Number);
  const sorting = sortedByRows.get(rows) ?? sortByDigest(rows, clock);
  sortedByRows.set(rows, sorting);
  const { digests, order } = await sorting;

  const texts: string[] = [];
  let [latest, repeats, characters] = [from, 0, 0];
  for (const index of order) {
    const digest = digests[index] as number;
    if (digest < from) continue;
    if (texts.length >= limit || characters >= pageCharactersMax) return { texts, next: `${latest}.${repeats}` };
    repeats = digest === latest ? repeats + 1 : 1;
    latest = digest;
    if (digest === from && repeats <= given) continue;
    const text = rows.texts[index] as string;
    texts.push(text);
    characters += text.length;
  }
  return { texts, next: undefined };
}

async function sortByDigest({ texts }: Rows, clock: Clock): Promise<SortedRows> {
  const [digests, order] = [new Float64Array(texts.length), new Uint32Array(texts.length)];
  await new TimeSlice(clock).each(texts.entries(), ([index, text]) => {
    digests[index] = Number.parseInt(hash("sha256", text).slice(0, 12), 16);
    order[index] = index;
  });
  return { digests, order: order.sort((one, other) => (digests[one] as number) - (digests[other] as number)) };
}
