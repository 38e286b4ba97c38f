import { limits } from "../limits.ts";
import { isSameEvent, type PendingChange } from "./pending-change.ts";

/** Moves the change that was added last to its place among one key's changes, which are otherwise in order. */
export function placeNewest(changes: PendingChange[], key: string): void {
  const newest = changes.at(-1) as PendingChange;
  const farthest = newest.initial ? 0 : Math.max(0, changes.length - 1 - limits.reorderedChangesMax);
  let place = changes.length - 1;
  for (; place > farthest && isLate(newest, changes[place - 1] as PendingChange); place--) {
    changes[place] = changes[place - 1] as PendingChange;
  }
  changes[place] = newest;

  const before = changes[place - 1];
  if (!before || !isSameEvent(before, newest) || (before.op === newest.op && before.oldKey === newest.oldKey)) return;
  let first = place;
  while (first > farthest && isSameEvent(changes[first - 1] as PendingChange, newest)) first--;
  changes.splice(first, place + 1 - first, ...inEventOrder(changes.slice(first, place + 1), key));
}

function isLate(change: PendingChange, earlier: PendingChange): boolean {
  // A page of rows may be older than changes that came before it. A higher sequence from long before is a restarted query's.
  if (change.initial) {
    return change.sequence < earlier.sequence && change.sentMs - earlier.sentMs <= limits.routerClockSlackMs;
  }
  // Each of these waits for two keys. If they passed each other, each could end up waiting for the other.
  if (change.oldKey !== undefined && earlier.oldKey !== undefined) return false;
  // A lower sequence that comes much later is a restarted query, not a late arrival.
  return change.sequence < earlier.sequence && change.arrivedMs - earlier.arrivedMs <= limits.orderWindowMs;
}

/** The rows of one packed event arrive in any order. A delete beside an insert is a replacement, and otherwise the end. */
function inEventOrder(changes: readonly PendingChange[], key: string): PendingChange[] {
  // An update that gives a row a new key brings that key into being, as an insert does.
  const isEntry = ({ op, oldKey }: PendingChange): boolean => op === "i" || oldKey !== undefined;
  const isCreated = changes.some((change) => isEntry(change) && change.key === key);
  const rankOf = (change: PendingChange): number => (change.op === "d" ? (isCreated ? 0 : 3) : isEntry(change) ? 1 : 2);
  return changes.toSorted((a, b) => rankOf(a) - rankOf(b));
}
