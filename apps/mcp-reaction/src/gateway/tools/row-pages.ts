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
export const rowCursorPattern: RegExp = /^[0-9a-f]{24}\.\d{1,9}$/;
/** A page ends once it has this much, so it can pass the limit by one row. */
const pageCharactersMax = 256 * 1024;

/** Clients that share a read share its digests. */
const digestsByRows = new WeakMap<Rows, Promise<string[]>>();

/**
 * Pages go in the order of the rows' digests, so nothing is kept between them. Whatever else changes meanwhile, a row
 * that does not is given exactly once. With offsets, a deletion would hide another row.
 */
export async function pageOfRows(
  rows: Rows,
  { cursor = ".0", limit, clock }: { cursor: string | undefined; limit: number; clock: Clock },
): Promise<RowPage> {
  const [from = "", given] = cursor.split(".");
  const digesting = digestsByRows.get(rows) ?? digestsOf(rows, clock);
  digestsByRows.set(rows, digesting);
  const left = (await digesting)
    .flatMap((digest, index) => (digest >= from ? { digest, text: rows.texts[index] as string } : []))
    .sort((one, other) => Number(one.digest > other.digest) - Number(one.digest < other.digest));

  const texts: string[] = [];
  let [latest, repeats, characters] = [from, 0, 0];
  for (const { digest, text } of left) {
    if (texts.length >= limit || characters >= pageCharactersMax) return { texts, next: `${latest}.${repeats}` };
    repeats = digest === latest ? repeats + 1 : 1;
    latest = digest;
    if (digest === from && repeats <= Number(given)) continue;
    texts.push(text);
    characters += text.length;
  }
  return { texts, next: undefined };
}

async function digestsOf({ texts }: Rows, clock: Clock): Promise<string[]> {
  const digests: string[] = [];
  await new TimeSlice(clock).each(texts, (text) => digests.push(hash("sha256", text).slice(0, 24)));
  return digests;
}
