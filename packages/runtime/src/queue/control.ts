import { z } from "zod";
import { type DocumentFormat, upgradesWithin } from "../storage/document-format.ts";

/** An item too long for a segment, held in documents of its own. */
export interface Overflow {
  readonly number: number;
  readonly parts: number;
}

/** One item in the log: when it was appended, its length in UTF-8, and its text. */
export type Entry = [at: number, bytes: number, text: string | Overflow];

/** A document that holds what was unfinished in the segments `[from, to)`. `number` is that of its upload. */
export type PackRef = [from: number, to: number, number: number];

export interface StoredLease {
  epoch: number;
  holder: string | null;
  until: number;
  /** Absent if it is `usualLeaseMs`, or if an earlier release wrote it. */
  durationMs?: number | undefined;
}

export const usualLeaseMs: number = 5_000;

/** A queue's one mutable document. Nothing is in the queue unless a conditional put of this says so. */
export interface Control<State> {
  /** The newest segment, kept here until it is full. A finished entry is blanked. */
  open: { number: number; weight: number; entries: (Entry | null)[] };
  /** The segments that are wholly finished or packed, as sorted, disjoint `[from, to)` ranges. */
  gone: [number, number][];
  /** In order, and all within `gone`. Absent while there are none. */
  packs?: PackRef[] | undefined;
  /** For each partly finished segment or pack, a bit per finished entry, in hex. */
  marks: Record<string, string>;
  items: number;
  bytes: number;
  appended: number;
  /** Overflows and packs are noted here before they are written, so that an abandoned one can be found. */
  uploads: { next: number; started: (Overflow & { readonly at: number })[] };
  /** Key suffixes that nothing refers to any more, until they have been deleted. */
  garbage: string[];
  lease: StoredLease;
  state: State;
}

/** What a segment or a pack holds. */
export interface PageContent {
  readonly entries: readonly (Entry | null)[];
  /** A pack's IDs, rising, one for each entry. In a segment an entry's index gives its ID. */
  readonly ids?: readonly number[];
}

const count = z.int().nonnegative();
/** No string is long enough to need more parts. */
const overflow = z.object({ number: count, parts: count.max(10_000) });
const entries = z.array(z.tuple([z.number(), count, z.union([z.string(), overflow])]).nullable());

export const segmentFormat: DocumentFormat<PageContent> = {
  name: "queue segment",
  version: 1,
  schema: z.object({ entries }),
};

export const packFormat: DocumentFormat<PageContent> = {
  name: "queue pack",
  version: 1,
  schema: z.object({ entries, ids: z.array(count) }).refine((pack) => pack.ids.length === pack.entries.length),
};

export const partFormat: DocumentFormat<{ text: string }> = {
  name: "part of a queue item",
  version: 1,
  schema: z.object({ text: z.string() }),
};

export interface QueueKind<State> {
  readonly format: DocumentFormat<Control<State>>;
  initial(): Control<State>;
}

/** Describes one use of the queue, and the state that its owner keeps in the control document. */
export function queueKind<State>(state: DocumentFormat<State>, initialState: () => State): QueueKind<State> {
  const schema = z.object({
    open: z.object({ number: count, weight: count, entries }),
    gone: z.array(z.tuple([count, count]).refine(([from, to]) => from < to)),
    packs: z.array(z.tuple([count, count, count]).refine(([from, to]) => from < to)).optional(),
    marks: z.record(z.string(), z.string().regex(/^[0-9a-f]+$/)),
    items: count,
    bytes: count,
    appended: count,
    uploads: z.object({ next: count, started: z.array(overflow.extend({ at: z.number() })) }),
    garbage: z.array(z.string()),
    lease: z.object({
      epoch: count,
      holder: z.string().nullable(),
      until: z.number(),
      durationMs: z.number().optional(),
    }),
    state: state.schema,
  });
  return {
    format: {
      ...state,
      schema: schema as z.ZodType<Control<State>>,
      upgrades: upgradesWithin("state", state.upgrades),
    },
    initial: () => ({
      open: { number: 0, weight: 0, entries: [] },
      gone: [],
      marks: {},
      items: 0,
      bytes: 0,
      appended: 0,
      uploads: { next: 0, started: [] },
      garbage: [],
      lease: { epoch: 0, holder: null, until: 0 },
      state: initialState(),
    }),
  };
}

/** An item's ID is its segment's number times this, plus its index there. The weights keep a segment below it. */
export const segmentSlots: number = 10_000;

export const segmentOf = (id: number): number => Math.floor(id / segmentSlots);
export const partSuffixes = ({ number, parts }: Overflow): string[] =>
  Array.from({ length: parts }, (_, part) => `o${number}.${part}`);
