import { type Control, type Entry, type PageContent, segmentOf } from "./control.ts";
import type { PageFinish, QueueItemRef } from "./entries.ts";
import { idAt, isMarked, type Page, pageOf, pagesFrom, unfinishedIndex } from "./pages.ts";
import type { QueueFiles } from "./queue-files.ts";

export interface QueueItem extends QueueItemRef {
  readonly at: number;
  readonly text: string;
}

/** A queue at one moment. Reading from it throws `MissingFile` for a document that has been deleted since. */
export interface Snapshot {
  readonly control: Control<unknown>;
  readonly files: QueueFiles;
}

export interface PlacedEntry {
  readonly id: number;
  readonly index: number;
  readonly entry: Entry;
}

export function unfinishedIn(control: Control<unknown>, page: Page, { entries, ids }: PageContent): PlacedEntry[] {
  const found: PlacedEntry[] = [];
  for (const [index, entry] of entries.entries()) {
    if (entry !== null && !isMarked(control, page, index)) found.push({ id: idAt(page, ids, index), index, entry });
  }
  return found;
}

/** Hands over the unfinished items with IDs above `afterId`, oldest first, for as long as `take` returns true. */
export async function readAfter(
  snapshot: Snapshot,
  afterId: number,
  take: (item: QueueItem) => boolean,
): Promise<void> {
  const { control, files } = snapshot;
  for (const page of pagesFrom(control, segmentOf(afterId + 1))) {
    for (const { id, entry } of unfinishedIn(control, page, await contentOf(snapshot, page))) {
      if (id <= afterId) continue;
      const text = typeof entry[2] === "string" ? entry[2] : await files.readOverflow(entry[2]);
      if (!take(itemOf(id, entry, text))) return;
    }
  }
}

/** Hands over the unfinished items among these rising IDs. */
export async function readAmong(
  snapshot: Snapshot,
  ids: readonly number[],
  take: (item: QueueItem) => void,
): Promise<void> {
  const { control, files } = snapshot;
  let current: { readonly page: Page; readonly content: PageContent } | undefined;
  for (const id of ids) {
    const page = pageOf(control, id);
    if (!page) continue;
    const known = page.kind === "open" ? undefined : files.cache.summary(page);
    if (known && unfinishedIndex(control, page, known, id) === undefined) continue;
    if (current?.page.suffix !== page.suffix) current = { page, content: await contentOf(snapshot, page) };
    const { entries, ids: packed } = current.content;
    const entry = entries[unfinishedIndex(control, page, { size: entries.length, ids: packed }, id) ?? -1];
    if (!entry) continue;
    take(itemOf(id, entry, typeof entry[2] === "string" ? entry[2] : await files.readOverflow(entry[2])));
  }
}

/** Finds the unfinished items among these, by page, and in the order given. It reads only pages never seen before. */
export async function locate(
  { control, files }: Snapshot,
  refs: readonly QueueItemRef[],
): Promise<{ pages: PageFinish[]; items: QueueItemRef[] }> {
  const pages = new Map<string, PageFinish>();
  const items: QueueItemRef[] = [];
  for (const ref of refs) {
    const page = pageOf(control, ref.id);
    if (!page) continue;
    const layout =
      page.kind === "open"
        ? { size: control.open.entries.length }
        : (files.cache.summary(page) ?? (await files.readSummary(page)));
    const index = unfinishedIndex(control, page, layout, ref.id);
    const finish = pages.get(page.suffix) ?? { page, size: layout.size, items: new Map() };
    if (index === undefined || finish.items.has(index)) continue;
    finish.items.set(index, ref);
    pages.set(page.suffix, finish);
    items.push(ref);
  }
  return { pages: [...pages.values()], items };
}

function contentOf({ control, files }: Snapshot, page: Page): PageContent | Promise<PageContent> {
  return page.kind === "open" ? control.open : files.readPage(page);
}

function itemOf(id: number, [at, bytes, content]: Entry, text: string): QueueItem {
  return { id, at, bytes, text, overflow: typeof content === "string" ? undefined : content };
}
