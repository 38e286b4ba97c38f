import { endOf, type Head, type Item, type Mark, nodeFormat, type TreeNode } from "./format.ts";
import type { HistorySettings } from "./settings.ts";
import type { Tree } from "./tree.ts";

/** A full history is cut to this share of its bound, so that not every append needs a trim. */
const shareKept = 15 / 16;

/** Raises the floor past what is too old or does not fit. Resolves with the head if it did. */
export async function raiseFloor(tree: Tree, head: Head, settings: HistorySettings): Promise<Head | undefined> {
  const end = endOf(head);
  const oldestAt = tree.storage.clock.now() - settings.keepMs;
  const isFull = end.bytes - head.floor.bytes > settings.bytesMax;
  const firstByte = isFull ? end.bytes - settings.bytesMax * shareKept : 0;
  const isKept = (item: Item, start: Mark): boolean =>
    item.end.offset > head.floor.offset &&
    item.end.at >= oldestAt &&
    (item.kind === "link" ? item.end : start).bytes >= firstByte;
  const floor = (await tree.first(head, isKept))?.start ?? end;
  if (floor.offset <= head.floor.offset) return undefined;
  return tree.updateHead((draft) => {
    const isSameHistory = draft.id === head.id && floor.offset <= endOf(draft).offset;
    if (isSameHistory && floor.offset > draft.floor.offset) draft.floor = floor;
    return structuredClone(draft);
  });
}

/** Deletes the documents that lie wholly below the floor. A node goes after all it links to, so a crash strands none. */
export async function deleteBelowFloor(tree: Tree, head: Head): Promise<void> {
  const isBelow = ({ end }: Item): boolean => end.offset <= head.floor.offset;

  async function deleteIn({ start, items }: TreeNode): Promise<void> {
    for (const [index, item] of items.entries()) {
      if ((items[index - 1]?.end ?? start).offset >= head.floor.offset) return;
      if (item.kind === "link") {
        const node = await tree.read(nodeFormat, item.name);
        if (node) await deleteIn(node);
        if (node && isBelow(item)) await tree.delete([item.name]);
      } else if ("parts" in item.body) {
        await tree.delete(item.body.parts);
      }
    }
  }

  await deleteIn(head);
  const gone = head.items.filter(isBelow);
  if (gone.length === 0) return;
  const goneLinks = new Set(gone.flatMap((item) => (item.kind === "link" ? item.name : [])));
  await tree.updateHead((draft) => {
    // A link that was made meanwhile stays until its node has been deleted too.
    const isGone = (item: Item | undefined): boolean =>
      item !== undefined && isBelow(item) && (item.kind !== "link" || goneLinks.has(item.name));
    while (draft.id === head.id && isGone(draft.items[0])) draft.start = (draft.items.shift() as Item).end;
  });
}
