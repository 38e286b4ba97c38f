import { z } from "zod";
import { type DocumentFormat, upgradesWithin } from "../storage/document-format.ts";

/** An item too long for a segment, held in documents of its own. */
export interface Overflow {
  readonly number: number;
  readonly parts: number;
}

/** One item in the log: when it was appended, its length in UTF-8, and its text. */
export type Entry = [at: number, bytes: number, text: string | Overflow];

/** A queue's one mutable document. Nothing is in the queue unless a conditional put of this says so. */
export interface Control<State> {
  /** The newest segment, kept here until it is full. A finished entry is blanked. */
  open: { number: number; weight: number; entries: (Entry | null)[] };
  /** The segments that are wholly finished, as sorted, disjoint `[from, to)` ranges. */
  gone: [number, number][];
  /** For each partly finished segment, a bit per finished entry, in hex. */
  marks: Record<string, string>;
  items: number;
  bytes: number;
  appended: number;
  /** Overflows are noted here before they are written, so that an abandoned one can be found. */
  uploads: { next: number; started: (Overflow & { readonly at: number })[] };
  /** Key suffixes that nothing refers to any more, until they have been deleted. */
  garbage: string[];
  lease: { epoch: number; holder: string | null; until: number };
  state: State;
}

export interface Segment {
  readonly entries: readonly (Entry | null)[];
}

const count = z.int().nonnegative();
/** No string is long enough to need more parts. */
const overflow = z.object({ number: count, parts: count.max(10_000) });
const entries = z.array(z.tuple([z.number(), count, z.union([z.string(), overflow])]).nullable());

export const segmentFormat: DocumentFormat<Segment> = {
  name: "queue segment",
  version: 1,
  schema: z.object({ entries }),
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
    marks: z.record(z.string(), z.string().regex(/^[0-9a-f]+$/)),
    items: count,
    bytes: count,
    appended: count,
    uploads: z.object({ next: count, started: z.array(overflow.extend({ at: z.number() })) }),
    garbage: z.array(z.string()),
    lease: z.object({ epoch: count, holder: z.string().nullable(), until: z.number() }),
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
export const segmentSuffix = (segment: number): string => `s${segment}`;
export const partSuffixes = ({ number, parts }: Overflow): string[] =>
  Array.from({ length: parts }, (_, part) => `o${number}.${part}`);

/** The first segment from this one on that is not wholly finished. */
export function nextSegment(control: Control<unknown>, segment: number): number {
  return control.gone.find(([from, to]) => from <= segment && segment < to)?.[1] ?? segment;
}

export function marksOf(control: Control<unknown>, segment: number): bigint {
  return BigInt(`0x${control.marks[segment] ?? 0}`);
}

export function isFinished(control: Control<unknown>, id: number): boolean {
  const segment = segmentOf(id);
  if (nextSegment(control, segment) !== segment) return true;
  return ((marksOf(control, segment) >> BigInt(id % segmentSlots)) & 1n) === 1n;
}

/** Marks an unfinished entry, and retires its segment if it was the last. */
export function markFinished(control: Control<unknown>, id: number, segmentSize: number): void {
  const segment = segmentOf(id);
  const marks = marksOf(control, segment) | (1n << BigInt(id % segmentSlots));
  if (marks !== (1n << BigInt(segmentSize)) - 1n) {
    control.marks[segment] = marks.toString(16);
    return;
  }
  delete control.marks[segment];
  if (segment === control.open.number) openNextSegment(control);
  else control.garbage.push(segmentSuffix(segment));

  const from = control.gone.find(([, to]) => to === segment)?.[0] ?? segment;
  const to = nextSegment(control, segment + 1);
  control.gone = [
    ...control.gone.filter((range) => range[1] < from),
    [from, to],
    ...control.gone.filter((range) => range[0] > to),
  ];
}

export function openNextSegment(control: Control<unknown>): void {
  control.open = { number: control.open.number + 1, weight: 0, entries: [] };
}
