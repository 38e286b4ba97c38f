import { TimeSlice, type TypedKey } from "@drasi-agent-router/runtime";
import { type Item, nodeFormat, partFormat } from "./format.ts";
import { KeyFilter } from "./key-filter.ts";
import type { Tree } from "./tree.ts";

/** Overwrites each change of a row wherever it is stored, trimmed or not. Resolves with how many it erased. */
export async function forgetRow(tree: Tree, key: TypedKey): Promise<number> {
  const filter = new KeyFilter(key);
  const slice = new TimeSlice(tree.storage.clock);
  /** By where they were, so that a write that is tried again counts once. */
  const erased = new Map<string, number>();

  function eraseIn(holder: { text: string }, place: string): boolean {
    if (!filter.mayMatch(holder.text)) return false;
    const lines = holder.text.split("\n");
    const kept = lines.map((line) => (filter.matches(line) ? "" : line));
    const count = kept.filter((line, index) => line !== lines[index]).length;
    if (count === 0) return false;
    holder.text = kept.join("\n");
    erased.set(place, count);
    return true;
  }

  function eraseInline(items: readonly Item[]): boolean {
    return items
      .map((item) => item.kind === "changes" && "text" in item.body && eraseIn(item.body, `${item.end.offset}`))
      .includes(true);
  }

  async function eraseParts(parts: readonly string[]): Promise<void> {
    const [first = ""] = parts;
    if (parts.length === 1) {
      await tree.rewrite(partFormat, first, (part) => eraseIn(part, first));
      return;
    }
    const row = { text: (await tree.textOf({ parts })) ?? "" };
    eraseIn(row, first);
    // It is also empty if an earlier call stopped halfway.
    if (row.text !== "") return;
    for (const name of parts) {
      await tree.rewrite(partFormat, name, (part) => {
        const hadText = part.text !== "";
        part.text = "";
        return hadText;
      });
    }
  }

  async function eraseBelow(items: readonly Item[]): Promise<void> {
    for (const item of items.filter((each) => filter.mayBeIn(each))) {
      await slice.pauseIfOver();
      if (item.kind === "changes" && "parts" in item.body) await eraseParts(item.body.parts);
      if (item.kind !== "link") continue;
      const node = await tree.rewrite(nodeFormat, item.name, (content) => eraseInline(content.items));
      await eraseBelow(node?.items ?? []);
    }
  }

  // The head comes first, since entries move from it into nodes and never back.
  const items = await tree.updateHead((head) => {
    if (eraseInline(head.items)) head.erasures++;
    return structuredClone(head.items);
  });
  await eraseBelow(items);
  return [...erased.values()].reduce((sum, count) => sum + count, 0);
}
