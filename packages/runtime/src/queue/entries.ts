import { StorageError } from "../errors.ts";
import { storedBytes } from "../storage/document-format.ts";
import {
  type Control,
  type Entry,
  markFinished,
  type Overflow,
  partSuffixes,
  segmentOf,
  segmentSlots,
} from "./control.ts";

export interface QueueBounds {
  readonly itemsMax: number;
  readonly bytesMax: number;
}

/** Enough of an item to finish it. */
export interface QueueItemRef {
  /** Rises in the order of appending, and is never used again. */
  readonly id: number;
  readonly bytes: number;
  readonly overflow?: Overflow | undefined;
}

export interface Weighed {
  readonly entry: Entry;
  readonly weight: number;
}

export function hasRoom(control: Control<unknown>, bytes: number, bounds: QueueBounds): boolean {
  return control.items < bounds.itemsMax && control.bytes + bytes <= bounds.bytesMax;
}

/** Adds entries until the queue is full, and says how many that was. */
export function addEntries(control: Control<unknown>, chunk: readonly Weighed[], bounds: QueueBounds): number {
  for (const [index, { entry, weight }] of chunk.entries()) {
    const [, bytes, content] = entry;
    if (!hasRoom(control, bytes, bounds)) return index;
    if (typeof content !== "string") {
      const upload = control.uploads.started.findIndex(({ number }) => number === content.number);
      if (upload === -1) throw new StorageError("unavailable", "A long item took too long to store.");
      control.uploads.started.splice(upload, 1);
    }
    control.open.entries.push(entry);
    control.open.weight += weight;
    control.items++;
    control.bytes += bytes;
    control.appended++;
  }
  return chunk.length;
}

export function finishItem(control: Control<unknown>, item: QueueItemRef, segmentSize: number): void {
  control.items--;
  control.bytes -= item.bytes;
  if (item.overflow) control.garbage.push(...partSuffixes(item.overflow));
  if (segmentOf(item.id) === control.open.number) {
    const text = control.open.entries[item.id % segmentSlots]?.[2];
    if (typeof text === "string") control.open.weight -= storedBytes(text);
    control.open.entries[item.id % segmentSlots] = null;
  }
  markFinished(control, item.id, segmentSize);
}

export const unbounded: QueueBounds = { itemsMax: Number.POSITIVE_INFINITY, bytesMax: Number.POSITIVE_INFINITY };
