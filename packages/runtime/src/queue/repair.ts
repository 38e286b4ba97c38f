import { StorageError } from "../errors.ts";
import type { Control } from "./control.ts";
import { finishItems, type QueueItemRef, uncount } from "./entries.ts";
import { isLive, type Page, pagesFrom, retire } from "./pages.ts";
import { MissingFile } from "./queue-files.ts";
import type { QueueStore } from "./queue-store.ts";
import { locate, type Snapshot, unfinishedIn } from "./reading.ts";

interface Losses {
  readonly pages: Page[];
  /** What the missing pages held: the control document's totals, less all that was found. */
  items: number;
  bytes: number;
  /** Items that lack a part of their text. */
  readonly longItems: QueueItemRef[];
}

const triesMax = 3;

/**
 * Reads the whole queue, and takes out the items whose documents are missing. Resolves with how many those were.
 * It changes nothing, and rejects, if a document is damaged or if `mayDrop` refuses one that is missing.
 */
export async function dropMissing<State>(
  store: QueueStore<State>,
  mayDrop: (file: MissingFile) => boolean,
): Promise<number> {
  for (let tries = 0; tries < triesMax; tries++) {
    await store.refresh();
    const { latest: surveyed, files, rollbacks } = store;
    const losses = await survey({ control: surveyed, files }, mayDrop);
    if (losses.pages.length === 0 && losses.longItems.length === 0) return 0;
    const dropped = await store.update(async (control) => {
      // A page that was finished or packed during the survey was not lost, and the totals must be taken again.
      if (store.rollbacks !== rollbacks || losses.pages.some((page) => hasChanged(page, surveyed, control))) return;
      if (losses.items < losses.pages.length || (losses.pages.length === 0 && losses.items !== 0)) {
        throw new StorageError("corrupt", `The totals of the queue "${store.key}" are wrong. It was left as it is.`);
      }
      const longItems = await locate({ control, files }, losses.longItems);
      for (const page of longItems.pages) finishItems(control, page);
      for (const page of losses.pages) retire(control, page);
      if (losses.pages.length > 0) uncount(control, losses.items, losses.bytes);
      return losses.items + longItems.items.length;
    });
    if (dropped === undefined) continue;
    await store.collectGarbage();
    return dropped;
  }
  throw new StorageError("unavailable", `The queue "${store.key}" changed during every try to repair it.`);
}

function hasChanged(page: Page, before: Control<unknown>, now: Control<unknown>): boolean {
  return !isLive(now, page) || now.marks[page.name] !== before.marks[page.name];
}

async function survey({ control, files }: Snapshot, mayDrop: (file: MissingFile) => boolean): Promise<Losses> {
  const losses: Losses = { pages: [], items: control.items, bytes: control.bytes, longItems: [] };
  const ifMissing = (error: unknown): undefined => {
    // Each page holds an item, so more missing pages than items means that the control document is damaged.
    if (!(error instanceof MissingFile) || !mayDrop(error) || losses.pages.length > control.items) throw error;
  };
  for (const page of pagesFrom(control, 0)) {
    const content = page.kind === "open" ? control.open : await files.readStoredPage(page).catch(ifMissing);
    if (!content) {
      losses.pages.push(page);
      continue;
    }
    for (const { id, entry } of unfinishedIn(control, page, content)) {
      const [, bytes, overflow] = entry;
      losses.items--;
      losses.bytes -= bytes;
      if (typeof overflow === "string") continue;
      const text = await files.readOverflow(overflow).catch(ifMissing);
      if (text === undefined) losses.longItems.push({ id, bytes, overflow });
    }
  }
  return losses;
}
