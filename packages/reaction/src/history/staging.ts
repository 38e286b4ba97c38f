import { randomToken, StorageError } from "@drasi-agent-router/runtime";
import { type Head, namesOf, type Staged } from "./format.ts";
import type { Tree } from "./tree.ts";

/** A writer links its documents within the first of these times, and anyone may delete them after the second. */
const linkWithinMs = 5 * 60_000;
const abandonedAfterMs = 10 * 60_000;

export function newStaged({ storage }: Tree, count: number): Staged {
  return { prefix: randomToken(storage.random), count, at: storage.clock.now() };
}

/** For the write that links the documents. Throws, with the head unchanged, if they may have been deleted. */
export function unstage({ storage }: Tree, head: Head, { prefix, at }: Staged): void {
  const index = head.staged.findIndex((each) => each.prefix === prefix);
  if (index === -1 || storage.clock.now() - at > linkWithinMs) {
    throw new StorageError("unavailable", "A write to the history took too long.");
  }
  head.staged.splice(index, 1);
}

/** Only for documents that no write can link any more. */
export async function discard(tree: Tree, staged: Staged): Promise<void> {
  await tree.delete(namesOf(staged));
  await tree.updateHead((head) => {
    head.staged = head.staged.filter(({ prefix }) => prefix !== staged.prefix);
  });
}

/** Deletes what a writer that crashed left behind. */
export async function discardAbandoned(tree: Tree, { staged }: Head): Promise<void> {
  for (const each of staged) if (tree.storage.clock.now() - each.at > abandonedAfterMs) await discard(tree, each);
}
