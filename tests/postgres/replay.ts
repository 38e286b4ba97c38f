import { isDeepStrictEqual } from "node:util";

/**
 * Rebuilds a result from an agent's changes, starting from no rows. Throws at the first change that does not follow from
 * those before it, so a lost or repeated change is found even if later ones would hide it.
 */
export function replay(changes, key) {
  const rows = new Map();
  for (const [index, change] of changes.entries()) {
    const { before, after } = change;
    const id = (after ?? before)[key];
    const held = rows.get(id);
    const fault = (what) => new Error(`Change ${index} ${what}: ${JSON.stringify({ change, held })}`);
    if (after && isDeepStrictEqual(after, held)) throw fault("is for an unchanged row");
    if (!isDeepStrictEqual(before, held)) throw fault("does not start from the row that the agent has");
    if (after) rows.set(id, after);
    else rows.delete(id);
  }
  return sortedBy([...rows.values()], key);
}

export function sortedBy(rows, key) {
  return rows.toSorted((a, b) => `${a[key]}`.localeCompare(`${b[key]}`));
}
