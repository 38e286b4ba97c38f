import type { DocumentFormat } from "@drasi-agent-router/runtime";
import { z } from "zod";
import type { Operation } from "../intake/packed-event.ts";

// A history is a tree. Its head holds the newest entries, and before them links to nodes of older entries or of older
// links. So an append writes one small document, and any point is found in a few reads.

/** A point between two entries. None of its numbers ever falls from one point to the next. */
export interface Mark {
  /** Each change before this point counts one, as does each entry that holds no changes. */
  readonly offset: number;
  /** When the entry before this point was kept. */
  readonly at: number;
  /** The size of everything before this point. */
  readonly bytes: number;
  /** A gap of unknown length has begun, and no change has been kept since. */
  readonly isInGap?: true | undefined;
}

/** Short text is held in place. Longer text is in documents of its own, which `parts` names in order. */
export type Body = { text: string } | { readonly parts: readonly string[] };

/** A Bloom filter of the keys of some changes' rows, by the key columns that the query then had. */
export interface KeySummary {
  readonly columns: readonly string[];
  /** In base64. */
  readonly bits: string;
}

/** A run of one operation's changes from one event, a line each. */
export interface ChangesEntry {
  readonly kind: "changes";
  readonly end: Mark;
  readonly sequence: string;
  readonly sourceTimeMs: number;
  /** The same for each entry of an event, and for a copy of that event. */
  readonly fingerprint: string;
  readonly op: Operation;
  /** The place of the first change among the event's changes of this operation. */
  readonly position: number;
  readonly body: Body;
  /** Only for a body in parts. */
  readonly keys?: KeySummary | undefined;
}

/**
 * A `gap` says that changes may be missing here. A `note` is the owner's. A `context` is the one that the events
 * before it were appended with. It follows them so that it is trimmed no sooner than they are.
 */
export interface TextEntry {
  readonly kind: "gap" | "note" | "context";
  readonly end: Mark;
  readonly body: Body;
}

export type Entry = ChangesEntry | TextEntry;
export type Range = readonly [lowest: number, highest: number];

export interface Link {
  readonly kind: "link";
  readonly end: Mark;
  readonly name: string;
  /** A node of entries has level 0, and a node of links has one more than they have. */
  readonly level: number;
  /** Of the events below, if there are any. They let the search for a copy pass the node by. */
  readonly sequences?: Range | undefined;
  readonly sourceTimes?: Range | undefined;
  /** Only for a node that holds nothing but changes, all in place. */
  readonly keys?: KeySummary | undefined;
}

export type Item = Entry | Link;

export interface TreeNode {
  start: Mark;
  /** Oldest first. */
  items: Item[];
}

/** Documents named `<prefix>-0` and up, which a writer may have stored and nothing links to. */
export interface Staged {
  readonly prefix: string;
  readonly count: number;
  readonly at: number;
}

export interface Head extends TreeNode {
  /** Tells this history's cursors from another's. It is empty until the first write. */
  id: string;
  /** What lies before this has been trimmed. */
  floor: Mark;
  /** Rises whenever rows are erased, so that a copy of the entries from before then is not linked. */
  erasures: number;
  /** Stores cannot list keys, so a document is named here before it is written. */
  staged: Staged[];
  /** That of the newest events. */
  context?: { readonly id: string; readonly body: Body; readonly bytes: number } | undefined;
}

export function endOf({ start, items }: TreeNode): Mark {
  return items.at(-1)?.end ?? start;
}

export function emptyHead(): Head {
  const start = { offset: 0, at: 0, bytes: 0 };
  return { id: "", start, floor: start, items: [], erasures: 0, staged: [] };
}

export function namesOf({ prefix, count }: Staged): string[] {
  return Array.from({ length: count }, (_, index) => `${prefix}-${index}`);
}

const mark = z.object({ offset: z.int(), at: z.number(), bytes: z.number(), isInGap: z.literal(true).optional() });
const body = z.union([z.object({ text: z.string() }), z.object({ parts: z.array(z.string()) })]);
const range = z.tuple([z.number(), z.number()]).optional();
const keys = z.object({ columns: z.array(z.string()), bits: z.string() }).optional();
const node = z.object({
  start: mark,
  items: z.array(
    z.discriminatedUnion("kind", [
      z.object({
        kind: z.literal("changes"),
        end: mark,
        sequence: z.string(),
        sourceTimeMs: z.number(),
        fingerprint: z.string(),
        op: z.enum(["i", "u", "d"]),
        position: z.int(),
        body,
        keys,
      }),
      z.object({ kind: z.enum(["gap", "note", "context"]), end: mark, body }),
      z.object({
        kind: z.literal("link"),
        end: mark,
        name: z.string(),
        level: z.int(),
        sequences: range,
        sourceTimes: range,
        keys,
      }),
    ]),
  ),
});

export const nodeFormat: DocumentFormat<TreeNode> = { name: "history node", version: 1, schema: node };

export const partFormat: DocumentFormat<{ text: string }> = {
  name: "history part",
  version: 1,
  schema: z.object({ text: z.string() }),
};

export const headFormat: DocumentFormat<Head> = {
  name: "history",
  version: 1,
  schema: node.extend({
    id: z.string(),
    floor: mark,
    erasures: z.int(),
    staged: z.array(z.object({ prefix: z.string(), count: z.int(), at: z.number() })),
    context: z.object({ id: z.string(), body, bytes: z.number() }).optional(),
  }),
};
