import { TimeSlice, type TypedKey } from "@drasi-agent-router/runtime";
import type { Operation } from "../intake/packed-event.ts";
import { rowsOfLine } from "./change-lines.ts";
import { type Cursor, decodeCursor, encodeCursor } from "./cursor.ts";
import { type ChangesEntry, endOf, type Head, type Item, type Mark } from "./format.ts";
import { KeyFilter } from "./key-filter.ts";
import type { Tree } from "./tree.ts";

export interface KeptChange {
  /** Reading from here goes on with the next change. */
  readonly cursor: string;
  /** When it was kept, by the owner's clock. */
  readonly at: number;
  readonly sequence: string;
  readonly sourceTimeMs: number;
  readonly op: Operation;
  /** Its place among the event's changes of the same operation, as in a delivery's event ID. */
  readonly position: number;
  /** A JSON object's text, with every digit. */
  readonly before?: string;
  readonly after?: string;
}

export interface HistoryPage {
  readonly changes: KeptChange[];
  readonly cursor: string;
  /** Changes may be missing between the cursor that was given and the first of these. */
  readonly hasGap: boolean;
  /** It may be true of an empty page. */
  readonly hasMore: boolean;
  /** When the history began, or the time of the last entry that was trimmed. */
  readonly keptSince: number;
}

export interface ReadOptions {
  /** The default is 1,000. */
  readonly changesMax?: number | undefined;
  /** The default is 1 MiB. A change that is larger has a page to itself. */
  readonly bytesMax?: number | undefined;
  /** Reading ends at changes kept after `until`, or, going back, before `since`. */
  readonly since?: number | undefined;
  readonly until?: number | undefined;
  readonly key?: TypedKey | undefined;
  /** Reads back from the cursor. */
  readonly isNewestFirst?: boolean | undefined;
}

/** How much one page looks through, so that a search for a rare key answers in time. */
const scannedBytesMax = 16 * 1024 * 1024;

/** The point before the first change kept at `at` or later. If such a change was trimmed, reading from it gives a gap. */
export async function cursorAt(tree: Tree, head: Head, at: number): Promise<string> {
  const { id, floor } = head;
  if (floor.offset > 0 && floor.at >= at) return encodeCursor(id, { offset: 0, at: floor.at });
  const mark = await markAt(tree, head, at);
  if (!mark.isInGap) return encodeCursor(id, mark);
  const isWanted = ({ end }: Item, start: Mark): boolean => start.offset < mark.offset && end.offset > floor.offset;
  for await (const { start, entry } of tree.walk(head, { isWanted, isNewestFirst: true })) {
    if (entry.kind === "gap") return encodeCursor(id, start);
  }
  return encodeCursor(id, { offset: 0, at: floor.at });
}

async function markAt(tree: Tree, head: Head, at: number): Promise<Mark> {
  const found = await tree.first(head, ({ end }) => end.at >= at && end.offset > head.floor.offset);
  return found?.start ?? endOf(head);
}

export async function readPage(tree: Tree, head: Head, cursor: string, options: ReadOptions): Promise<HistoryPage> {
  const { changesMax = 1_000, bytesMax = 1024 * 1024, isNewestFirst = false } = options;
  const { since = Number.NEGATIVE_INFINITY, until = Number.POSITIVE_INFINITY } = options;
  const { id, floor } = head;
  const filter = options.key && new KeyFilter(options.key);
  const slice = new TimeSlice(tree.storage.clock);
  const changes: KeptChange[] = [];
  let { point, hasGap } = await locate(tree, head, decodeCursor(cursor));
  let [bytes, scannedBytes] = [0, 0];
  const page = (hasMore: boolean): HistoryPage => {
    return { changes, cursor: encodeCursor(id, point), hasGap, hasMore, keptSince: floor.at };
  };

  const from = point.offset;
  const isInSpan = ({ end }: Item, start: Mark): boolean =>
    isNewestFirst
      ? start.offset < from && start.at <= until && end.offset > floor.offset && end.at >= since
      : end.offset > from && start.at <= until;
  const isWanted = (item: Item, start: Mark): boolean => isInSpan(item, start) && (filter?.mayBeIn(item) ?? true);
  for await (const { start, entry } of tree.walk(head, { isWanted, isNewestFirst })) {
    const { end } = entry;
    if (end.at > until && entry.kind !== "gap") continue;
    if (scannedBytes > scannedBytesMax) return page(true);
    scannedBytes += end.bytes - start.bytes;
    const text = entry.kind === "changes" ? await tree.textOf(entry.body) : "";
    if (entry.kind === "gap" || text === undefined) {
      if (changes.length > 0) return page(true);
      hasGap = true;
    } else if (entry.kind === "changes" && (filter?.mayMatch(text) ?? true)) {
      const lines = [...text.split("\n").entries()];
      const unread = isNewestFirst
        ? lines.slice(0, from - start.offset).reverse()
        : lines.slice(Math.max(0, from - start.offset));
      for (const [index, line] of unread) {
        if (line === "" || (filter && !filter.matches(line))) continue;
        bytes += Buffer.byteLength(line);
        if (changes.length >= changesMax || (changes.length > 0 && bytes > bytesMax)) return page(true);
        const pointAt = (inEntry: number): Omit<Cursor, "id"> =>
          inEntry === 0 ? start : { offset: start.offset + inEntry, at: end.at };
        point = pointAt(isNewestFirst ? index : index + 1);
        changes.push({ cursor: encodeCursor(id, point), ...changeOf(entry, index), ...rowsOfLine(line) });
      }
    }
    point = isNewestFirst ? start : end;
    await slice.pauseIfOver();
  }
  return page(false);
}

export function changeOf(entry: ChangesEntry, index: number): Omit<KeptChange, "cursor" | "before" | "after"> {
  const { end, sequence, sourceTimeMs, op, position } = entry;
  return { at: end.at, sequence, sourceTimeMs, op, position: position + index };
}

/** A cursor of another history, or from before the store lost a write, goes on from its time after a gap. */
async function locate(tree: Tree, head: Head, cursor: Cursor): Promise<{ point: Omit<Cursor, "id">; hasGap: boolean }> {
  const { offset, at } = cursor;
  if (cursor.id === head.id) {
    if (offset < head.floor.offset) return { point: head.floor, hasGap: true };
    const end = endOf(head);
    const found = offset < end.offset ? await tree.first(head, (item) => item.end.offset > offset) : undefined;
    const before = !found ? end : found.start.offset === offset ? found.start : found.entry.end;
    if (offset <= end.offset && before.at === at) return { point: cursor, hasGap: false };
  }
  return { point: await markAt(tree, head, at), hasGap: true };
}
