import { endOf, type Head, type Item, type Link, namesOf, nodeFormat, type Range, type TreeNode } from "./format.ts";
import { discard, newStaged, unstage } from "./staging.ts";
import type { Tree } from "./tree.ts";

/** About what an entry takes up beside its text. */
export const entryOverheadBytes = 200;
const openCharsMax = 16 * 1024;
const linksPerNode = 32;

/** The size of the entries that are still in the head. */
export function openChars({ items }: Head): number {
  const charsOf = (item: Item): number =>
    item.kind === "link" ? 0 : entryOverheadBytes + ("text" in item.body ? item.body.text.length : 0);
  return items.reduce((sum, item) => sum + charsOf(item), 0);
}

export function needsSeal(head: Head): boolean {
  return nextToSeal(head) !== undefined;
}

/** Moves items out of the head into nodes, until it is small again or another writer is seen to be doing so. */
export async function seal(tree: Tree): Promise<void> {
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
    await tree.create(nodeFormat, name, node);
    const outcome = await tree.updateHead((head) => {
      const index = head.erasures === erasures ? indexOf(node.items, head.items) : -1;
      if (index === -1) return "outdated";
      unstage(tree, head, staged);
      head.items.splice(index, node.items.length, linkTo(node, name));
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

function linkTo(node: TreeNode, name: string): Link {
  const rangeOf = (values: readonly number[]): Range | undefined =>
    values.length === 0 ? undefined : [Math.min(...values), Math.max(...values)];
  const links = node.items.filter((item) => item.kind === "link");
  const entries = node.items.filter((item) => item.kind === "changes");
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
  };
}
