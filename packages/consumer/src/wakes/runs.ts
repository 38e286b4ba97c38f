import { limits } from "../limits.ts";
import type { Run } from "./merge.ts";
import type { Screening } from "./screening.ts";
import type { Held } from "./window.ts";

export type Screened = Held & { readonly screening: Screening };

/** An update that gives a row a new key brings that key into being, as an insert does. */
const creates = ({ op, screening }: Screened): boolean => op === "i" || screening.keys.length > 1;
const placeOf = ({ seq, screening }: Screened): string => `${seq} ${screening.keys[0]}`;

/** The rows of one packed event arrive in any order. A delete beside an insert is a replacement, and otherwise the end. */
function rankOf(held: Screened, created: ReadonlySet<string>): number {
  if (held.op === "d") return created.has(placeOf(held)) ? 0 : 3;
  return creates(held) ? 1 : 2;
}

function belongsBefore(late: Screened, early: Screened, created: ReadonlySet<string>): boolean {
  if (late.seq === early.seq) return late.sourceMs === early.sourceMs && rankOf(late, created) < rankOf(early, created);
  // A lower sequence that comes much later is a restarted query, not a late arrival.
  return late.seq < early.seq && late.item.at - early.item.at <= limits.orderWindowMs;
}

/** Each key's changes, in the order in which they are to run. */
export function lanesOf(changes: readonly Screened[]): Map<string, Screened[]> {
  const lanes = new Map<string, Screened[]>();
  const created = new Set(changes.filter((held) => held.screening.keys.length > 0 && creates(held)).map(placeOf));
  for (const held of changes) {
    const [key] = held.screening.keys;
    if (key === undefined) continue;
    const lane = lanes.get(key) ?? [];
    lanes.set(key, lane);
    let index = lane.length;
    while (index > 0 && belongsBefore(held, lane[index - 1] as Screened, created)) index--;
    lane.splice(index, 0, held);
  }
  return lanes;
}

/** Journal order, except that each key's places are filled in its lane's order, and what is to merge is together. */
export function runsOf(changes: readonly Screened[], lanes: ReadonlyMap<string, readonly Screened[]>): Run[] {
  const runs: [Held, ...Held[]][] = [];
  const taken = new Map<string, number>();
  const open = new Map<string, Held[]>();
  for (const place of changes) {
    const [key] = place.screening.keys;
    if (key === undefined) {
      runs.push([place]);
      continue;
    }
    const index = taken.get(key) ?? 0;
    taken.set(key, index + 1);
    const held = lanes.get(key)?.[index] as Screened;
    const { keys, policy } = held.screening;
    const mayMerge = policy.coalesce !== undefined && keys.length === 1 && !held.isRedrive;
    if (mayMerge && open.get(key)?.push(held)) continue;
    const run: [Held] = [held];
    runs.push(run);
    if (mayMerge) open.set(key, run);
    else for (const each of keys) open.delete(each);
  }
  return runs;
}

/** When a run has waited long enough for late arrivals, and for more to merge. */
export function readyAt(run: Run, { keys, policy: { coalesce } }: Screening): number {
  if (keys.length === 0) return run[0].item.at;
  let [first, last] = [Number.POSITIVE_INFINITY, 0];
  for (const { item } of run) [first, last] = [Math.min(first, item.at), Math.max(last, item.at)];
  const merged = coalesce && keys.length === 1 ? Math.min(last + coalesce.quietMs, first + coalesce.waitMsMax) : 0;
  return Math.max(first + limits.orderWindowMs, merged);
}
