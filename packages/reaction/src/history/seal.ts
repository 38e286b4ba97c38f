import {
  type Body,
  endOf,
  type Head,
  type Item,
  type KeySummary,
  type Link,
  namesOf,
  nodeFormat,
  type Range,
  type TreeNode,
} from "./format.ts";
import { summarizeKeys } from "./key-filter.ts";
import { discard, newStaged, unstage } from "./staging.ts";
import type { Tree } from "./tree.ts";

/** About what an entry takes up beside its text. */
export const entryOverheadBytes = 200;
// Each append rewrites the head, so larger bounds slow routing. Smaller ones make a search read more nodes.
const openCharsMax = 8 * 1024;
const linksPerNode = 16;

/** The size of the entries that are still in the head. */
export function openChars({ items }: Head): number {
  return items.reduce((sum, item) => sum + (item.kind === "link" ? 0 : charsOf(item)), 0);
}

export function charsOf({ body, keys }: { body: Body; keys?: KeySummary | undefined }): number {
  return entryOverheadBytes + ("text" in body ? body.text.length : 0) + (keys?.bits.length ?? 0);
}

export function needsSeal(head: Head): boolean {
  return nextToSeal(head) !== undefined;
}

/** Moves items out of the head into nodes, until it is small again or another writer is seen to be doing so. */
export async function seal(tree: Tree, key: readonly string[] | undefined): Promise<void> {
  for (let isNeeded = true; isNeeded; ) {
    const staged = newStaged(tree, 1);
    const plan = await tree.updateHead((head) => {
      const node = nextToSeal(head);
      if (node) head.staged.push(staged);
      return node && { node: structuredClone(node), erasures: head.erasures };
    });
    if (!plan) return;
    const { node, erasures } = plan;
    const [name = ""] = namesOf(staged);
    const link = linkTo(node, name, key);
    await tree.create(nodeFormat, name, node);
    const outcome = await tree.updateHead((head) => {
      const index = head.erasures === erasures ? indexOf(node.items, head.items) : -1;
      if (index === -1) return "outdated";
      unstage(tree, head, staged);
      head.items.splice(index, node.items.length, link);
      return needsSeal(head) ? "more" : "done";
    });
    if (outcome === "outdated") await discard(tree, staged);
    isNeeded = outcome === "more";
  }
}

const levelOf = (item: Item | undefined): number => (item?.kind === "link" ? item.level : -1);

/** Levels only fall along the head, so the items of each are together. */
function nextToSeal(head: Head): TreeNode | undefined {
  const { items } = head;
  const nodeOf = (from: number, to: number): TreeNode => ({
    start: items[from - 1]?.end ?? head.start,
    items: items.slice(from, to),
  });
  const full = items.findIndex(
    (item, index) => item.kind === "link" && levelOf(items[index + linksPerNode - 1]) === item.level,
  );
  if (full !== -1) return nodeOf(full, full + linksPerNode);
  if (openChars(head) < openCharsMax) return undefined;
  return nodeOf(items.findLastIndex((item) => item.kind === "link") + 1, items.length);
}

/** Where the items are in the head, or -1 if any has been sealed or trimmed. */
function indexOf(wanted: readonly Item[], items: readonly Item[]): number {
  const isSame = (a: Item | undefined, b: Item | undefined): boolean =>
    a?.end.offset === b?.end.offset && a?.end.at === b?.end.at && levelOf(a) === levelOf(b);
  const index = items.findIndex((item) => isSame(item, wanted[0]));
  return wanted.every((item, offset) => isSame(item, items[index + offset])) ? index : -1;
}

function linkTo(node: TreeNode, name: string, key: readonly string[] | undefined): Link {
  const rangeOf = (values: readonly number[]): Range | undefined =>
    values.length === 0 ? undefined : [Math.min(...values), Math.max(...values)];
  const links = node.items.filter((item) => item.kind === "link");
  const entries = node.items.filter((item) => item.kind === "changes");
  const texts = entries.flatMap(({ body }) => ("text" in body ? [body.text] : []));
  return {
    kind: "link",
    end: endOf(node),
    name,
    level: levelOf(node.items[0]) + 1,
    sequences: rangeOf([
      ...links.flatMap(({ sequences = [] }) => sequences),
      ...entries.map(({ sequence }) => Number(sequence)),
    ]),
    sourceTimes: rangeOf([
      ...links.flatMap(({ sourceTimes = [] }) => sourceTimes),
      ...entries.map(({ sourceTimeMs }) => sourceTimeMs),
    ]),
    keys: texts.length === node.items.length ? summarizeKeys(texts.join("\n"), key) : undefined,
  };
}
