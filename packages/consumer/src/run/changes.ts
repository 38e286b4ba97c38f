import { rowEventId } from "@drasi-agent-router/contracts";
import { CodedError } from "@drasi-agent-router/runtime";
import { digest } from "../digest.ts";
import type { Journal, JournalEntry } from "../journal/journal.ts";
import type { JournalRecord } from "../journal/record.ts";
import type { KeptChange } from "../journal/typed-record.ts";
import { limits } from "../limits.ts";
import type { PendingChange } from "../schedule/pending-change.ts";
import type { Change } from "../wake.ts";

/** A change's operation and rows. */
export type RowChange = Pick<Change, "op" | "before" | "after">;

/** The first record's `before` and the last one's `after`. They are one record unless changes were merged. */
export function rowChangeOf(first: JournalRecord, last: JournalRecord): RowChange {
  const { before } = first.data.event.payload as Omit<RowChange, "op">;
  const { after } = last.data.event.payload as Omit<RowChange, "op">;
  return { op: before && after ? "u" : after ? "i" : "d", ...(before && { before }), ...(after && { after }) };
}

/** As a handler gets it, before any schema. */
export function keptChangeOf(first: JournalRecord, last: JournalRecord, inbox: string): KeptChange {
  const ids = { eventId: last.data.eventId, idempotencyKey: digest(`${inbox} ${last.fingerprint}`) };
  const origin = first.replay ? { isReplay: true } : first.initial && { isInitial: true };
  return { ...ids, ...rowChangeOf(first, last), ...origin } as KeptChange;
}

/** Gives the event IDs of a query's changes, with no need to read them. */
export function eventIdsOf(queryId: string, changes: readonly PendingChange[]): string[] {
  const prefix = rowEventId(queryId, 0, "i", 0).slice(0, -"0:i:0".length);
  return changes.map(
    ({ sequence, op, position, resume }) => resume?.eventId ?? `${prefix}${sequence}:${op}:${position}`,
  );
}

/** Reads entries that must be there, by ID. */
export async function loadEntries(
  journal: Journal,
  changes: readonly PendingChange[],
): Promise<Map<number, JournalEntry>> {
  const ids = [...new Set(changes.map(({ id }) => id))];
  const entries = new Map((await journal.read(ids)).map((entry) => [entry.id, entry]));
  if (changes.every(({ id, bytes }) => entries.get(id)?.bytes === bytes)) return entries;
  throw new CodedError("broken_invariant", "A change in the index is not in the journal.");
}

/** Splits changes into lots that are small enough to load at once. */
export function* inPages<Item>(items: readonly Item[], bytesOf: (item: Item) => number): Generator<Item[]> {
  let [start, bytes] = [0, 0];
  for (const [index, item] of items.entries()) {
    bytes += bytesOf(item);
    const isFull = bytes >= limits.page.bytesMax || index + 1 - start >= limits.page.itemsMax;
    if (!isFull && index < items.length - 1) continue;
    yield items.slice(start, index + 1);
    [start, bytes] = [index + 1, 0];
  }
}
