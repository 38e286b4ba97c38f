import { type Control, type PackRef, segmentOf, segmentSlots } from "./control.ts";

/** A place that holds unfinished entries: the open segment, a sealed segment or a pack. */
export interface Page {
  readonly kind: "open" | "sealed" | "pack";
  /** It stands for the segments `[from, to)`. */
  readonly from: number;
  readonly to: number;
  /** The end of its document's key. */
  readonly suffix: string;
  /** Its key in the control document's `marks`. */
  readonly name: string;
}

export function segmentPage(number: number, kind: "open" | "sealed" = "sealed"): Page {
  return { kind, from: number, to: number + 1, suffix: `s${number}`, name: String(number) };
}

/** A pack is stored as an upload of one part, so one that was abandoned is deleted like any other. */
export function packPage([from, to, number]: PackRef): Page {
  return { kind: "pack", from, to, suffix: `o${number}.0`, name: `p${number}` };
}

/** The index of the first element that passes a test which all later ones pass too, or else the length. */
function firstIndex<Element>(sorted: readonly Element[], passes: (element: Element) => boolean): number {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (passes(sorted[middle] as Element)) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** The first segment from this one on that is neither wholly finished nor packed. */
export function nextSegment({ gone }: Control<unknown>, segment: number): number {
  const range = gone[firstIndex(gone, ([, to]) => to > segment)];
  return range && range[0] <= segment ? range[1] : segment;
}

/** The first page that stands for this segment or a later one. */
export function nextPage(control: Control<unknown>, segment: number): Page | undefined {
  const { packs = [], open } = control;
  const next = nextSegment(control, segment);
  const pack = packs[firstIndex(packs, ([, to]) => to > segment)];
  if (pack && pack[0] < next) return packPage(pack);
  return next > open.number ? undefined : segmentPage(next, next === open.number ? "open" : "sealed");
}

export function* pagesFrom(control: Control<unknown>, segment: number): Generator<Page> {
  for (let page = nextPage(control, segment); page; page = nextPage(control, page.to)) yield page;
}

/** The page that holds this ID, if any still does. */
export function pageOf(control: Control<unknown>, id: number): Page | undefined {
  const page = nextPage(control, segmentOf(id));
  return page && page.from <= segmentOf(id) ? page : undefined;
}

/** Whether the control document still refers to this page. */
export function isLive(control: Control<unknown>, page: Page): boolean {
  return nextPage(control, page.from)?.suffix === page.suffix;
}

/** Enough of a page to finish its items without reading it again. */
export interface PageLayout {
  readonly size: number;
  readonly ids?: readonly number[] | undefined;
}

export function idAt(page: Page, ids: PageLayout["ids"], index: number): number {
  return ids?.[index] ?? page.from * segmentSlots + index;
}

/** Where the page holds this ID, unless it is finished or was never there. */
export function unfinishedIndex(
  control: Control<unknown>,
  page: Page,
  { size, ids }: PageLayout,
  id: number,
): number | undefined {
  const index = ids ? firstIndex(ids, (each) => each >= id) : id % segmentSlots;
  return index < size && idAt(page, ids, index) === id && !isMarked(control, page, index) ? index : undefined;
}

export function isMarked(control: Control<unknown>, page: Page, index: number): boolean {
  const digit = control.marks[page.name]?.at(-1 - (index >> 2));
  return digit !== undefined && ((Number.parseInt(digit, 16) >> (index & 3)) & 1) === 1;
}

const marksOf = (control: Control<unknown>, page: Page): bigint => BigInt(`0x${control.marks[page.name] ?? 0}`);

export function markCount(control: Control<unknown>, page: Page): number {
  return marksOf(control, page).toString(2).replaceAll("0", "").length;
}

/** Marks entries, and retires their page if they were its last. */
export function markFinished(control: Control<unknown>, page: Page, indexes: Iterable<number>, size: number): void {
  let marks = marksOf(control, page);
  for (const index of indexes) marks |= 1n << BigInt(index);
  if (marks === (1n << BigInt(size)) - 1n) retire(control, page);
  else if (marks !== 0n) control.marks[page.name] = marks.toString(16);
}

/** Takes a page out of the queue, and lists its document for deletion. */
export function retire(control: Control<unknown>, page: Page): void {
  delete control.marks[page.name];
  if (page.kind === "open") openNextSegment(control);
  else control.garbage.push(page.suffix);
  if (page.kind !== "pack") return addGone(control, page.from, page.to);
  const { packs = [] } = control;
  const index = firstIndex(packs, ([, to]) => to > page.from);
  packs.splice(index, 1);
  if (packs.length === 0) delete control.packs;
}

/** Every page in the pack's range must have been retired. */
export function addPack(control: Control<unknown>, pack: PackRef): void {
  const packs = (control.packs ??= []);
  const index = firstIndex(packs, ([, to]) => to > pack[0]);
  packs.splice(index, 0, pack);
}

function addGone({ gone }: Control<unknown>, from: number, to: number): void {
  const first = firstIndex(gone, (range) => range[1] >= from);
  const end = firstIndex(gone, (range) => range[0] > to);
  const touching = gone.slice(first, end);
  gone.splice(first, touching.length, [
    Math.min(from, touching[0]?.[0] ?? from),
    Math.max(to, touching.at(-1)?.[1] ?? to),
  ]);
}

export function openNextSegment(control: Control<unknown>): void {
  control.open = { number: control.open.number + 1, weight: 0, entries: [] };
}
