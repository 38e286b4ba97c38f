import { TimeSlice, type TypedKey } from "@drasi-agent-router/runtime";
import type { Head, Item } from "./format.ts";
import { KeyFilter } from "./key-filter.ts";
import { changeOf } from "./reader.ts";
import type { Tree } from "./tree.ts";

export type FoundChange = ReturnType<typeof changeOf> & {
  /** The text of the context with which its event was appended. */
  readonly context: string | undefined;
};

/** What a search for one row meets. None holds the row's values. */
export type Found =
  { readonly kind: "change"; readonly change: FoundChange } | { readonly kind: "gap" | "note"; readonly text: string };

/** Goes back through the whole history, giving the row's changes and every gap and note. */
export async function* searchRow(tree: Tree, head: Head, key: TypedKey): AsyncGenerator<Found> {
  const filter = new KeyFilter(key);
  const slice = new TimeSlice(tree.storage.clock);
  let contextBody = head.context?.body;
  let context: Promise<string | undefined> | undefined;
  const isWanted = (item: Item): boolean => item.end.offset > head.floor.offset && filter.mayBeIn(item);
  for await (const { entry } of tree.walk(head, { isWanted, isNewestFirst: true })) {
    await slice.pauseIfOver();
    if (entry.kind === "context") {
      [contextBody, context] = [entry.body, undefined];
      continue;
    }
    const text = await tree.textOf(entry.body);
    if (text === undefined) {
      yield { kind: "gap", text: "" };
    } else if (entry.kind !== "changes") {
      yield { kind: entry.kind, text };
    } else if (filter.mayMatch(text)) {
      for (const [index, line] of [...text.split("\n").entries()].reverse()) {
        if (!filter.matches(line)) continue;
        context ??= contextBody && tree.textOf(contextBody);
        yield { kind: "change", change: { ...changeOf(entry, index), context: await context } };
      }
    }
  }
}
