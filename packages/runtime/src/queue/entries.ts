import { StorageError } from "../errors.ts";
import { storedBytes } from "../storage/document-format.ts";
import { type Control, type Entry, type Overflow, partSuffixes } from "./control.ts";
import { markFinished, type Page } from "./pages.ts";

export interface QueueBounds {
  readonly itemsMax: number;
  readonly bytesMax: number;
}

/** Enough of an item to finish it. */
export interface QueueItemRef {
  /** Rises in the order of appending, and is not used again unless the store goes back. */
  readonly id: number;
  readonly bytes: number;
  readonly overflow?: Overflow | undefined;
}

export interface Weighed {
  readonly entry: Entry;
  readonly weight: number;
}

/** The unfinished items of one page that a commit finishes, by their index in it. */
export interface PageFinish {
  readonly page: Page;
  readonly size: number;
  readonly items: Map<number, QueueItemRef>;
}

/** Weights are stored bytes. This is what an entry takes besides its text. */
export const entryWeight: number = 64;

export function weightOf(content: Entry[2]): number {
  return entryWeight + (typeof content === "string" ? storedBytes(content) : 0);
}

export function weighed(text: string, at: number): Weighed {
  return { entry: [at, Buffer.byteLength(text), text], weight: weightOf(text) };
}

/** Takes an upload off the list, and says whether it was there. The time tells it from one made after a rollback. */
export function claimUpload(control: Control<unknown>, number: number, at: number): boolean {
  const index = control.uploads.started.findIndex((upload) => upload.number === number && upload.at === at);
  if (index !== -1) control.uploads.started.splice(index, 1);
  return index !== -1;
}

export function hasRoom(control: Control<unknown>, bytes: number, bounds: QueueBounds): boolean {
  return control.items < bounds.itemsMax && control.bytes + bytes <= bounds.bytesMax;
}

/** Adds entries until the queue is full, and says how many that was. */
export function addEntries(control: Control<unknown>, chunk: readonly Weighed[], bounds: QueueBounds): number {
  for (const [index, { entry, weight }] of chunk.entries()) {
    const [at, bytes, content] = entry;
    if (!hasRoom(control, bytes, bounds)) return index;
    if (typeof content !== "string" && !claimUpload(control, content.number, at)) {
      throw new StorageError("unavailable", "A long item took too long to store.");
    }
    control.open.entries.push(entry);
    control.open.weight += weight;
    control.items++;
    control.bytes += bytes;
    control.appended++;
  }
  return chunk.length;
}

export function finishItems(control: Control<unknown>, { page, size, items }: PageFinish): void {
  for (const [index, item] of items) {
    uncount(control, 1, item.bytes);
    if (item.overflow) control.garbage.push(...partSuffixes(item.overflow));
    if (page.kind !== "open") continue;
    const text = control.open.entries[index]?.[2];
    if (typeof text === "string") control.open.weight -= storedBytes(text);
    control.open.entries[index] = null;
  }
  markFinished(control, page, items.keys(), size);
}

/** A reference that was kept through a rollback may give a wrong length, which must not leave the document invalid. */
export function uncount(control: Control<unknown>, items: number, bytes: number): void {
  control.items -= items;
  control.bytes = control.items === 0 ? 0 : Math.max(0, control.bytes - bytes);
}

export const unbounded: QueueBounds = { itemsMax: Number.POSITIVE_INFINITY, bytesMax: Number.POSITIVE_INFINITY };
