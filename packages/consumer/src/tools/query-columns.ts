import { SubscriptionError } from "../subscription-error.ts";

type Known = readonly string[] | undefined;

/** Each name costs tokens in every request. One that is not shown can still be used. */
const shownMax = 100;

export function shownColumns(known: Known): { columns?: readonly string[]; more_columns?: number } {
  if (!known?.length) return {};
  const more = known.length - shownMax;
  return { columns: known.slice(0, shownMax), ...(more > 0 && { more_columns: more }) };
}

/** Empty if the columns are not known. Names come from a database, so they are quoted. */
export function columnsSentence(known: Known): string {
  const { columns, more_columns: more } = shownColumns(known);
  return columns ? `The columns are ${JSON.stringify(columns)}${more ? `, and ${more} more` : ""}.` : "";
}

/** Throws a `SubscriptionError` for a name that the query lacks. If its columns are not known, any name passes. */
export function expectColumns(named: readonly string[], known: Known): void {
  const wrong = known?.length ? named.find((name) => !known.includes(name)) : undefined;
  if (!known || wrong === undefined) return;
  const distances = known.map((name) => distance(name.toLowerCase(), wrong.toLowerCase()));
  const least = distances.reduce((a, b) => Math.min(a, b));
  const guess = least <= 2 ? ` Did you mean ${JSON.stringify(known[distances.indexOf(least)])}?` : "";
  throw new SubscriptionError(
    "invalid_arguments",
    `where: the query has no column ${JSON.stringify(wrong.slice(0, 64))}.${guess} ${columnsSentence(known)} ` +
      "Nothing has changed. Call again with one of them.",
  );
}

/** How many characters must be added, removed or replaced. */
function distance(from: string, to: string): number {
  let previous = Array.from({ length: to.length + 1 }, (_, length) => length);
  for (let at = 0; at < from.length; at++) {
    const row = [at + 1];
    for (let length = 0; length < to.length; length++) {
      const replaced = (previous[length] as number) + Number(from[at] !== to[length]);
      row.push(Math.min(replaced, (previous[length + 1] as number) + 1, (row[length] as number) + 1));
    }
    previous = row;
  }
  return previous[to.length] as number;
}
