import type { Control } from "./control.ts";
import { entryWeight } from "./entries.ts";
import { markCount, nextSegment, type Page, pagesFrom } from "./pages.ts";
import type { Snapshot } from "./reading.ts";

/** With its IDs, a pack of this weight is well within the limit on a document. */
export const packWeightMax: number = 512 * 1024;
/** These two bound the reads and deletes of one step. */
const pagesPerStepMax = 256;
const readWeightMax = 8 * 1024 * 1024;

// Roughly what each record takes in the control document.
const markBytes = 14;
const goneBytes = 16;
const packBytes = 24;
/** Marks take a hex digit for four entries. Packing cannot save those of unfinished items for long. */
const bytesPerItem = 1 / 4;

/** The bytes of the control document that packing might save. */
export function wastedBytes({ marks, gone, packs = [], items }: Control<unknown>): number {
  let bytes = gone.length * goneBytes + packs.length * packBytes;
  for (const digits of Object.values(marks)) bytes += markBytes + digits.length;
  return Math.max(0, bytes - items * bytesPerItem);
}

/** The bytes of the control document that are there because of this page. */
export function recordBytes(control: Control<unknown>, page: Page): number {
  const digits = control.marks[page.name];
  const marks = digits === undefined ? 0 : markBytes + digits.length;
  if (page.kind === "pack") return marks + packBytes;
  const followsGoneRange = nextSegment(control, page.from - 1) === page.from;
  return marks + (followsGoneRange ? goneBytes : 0);
}

/** A pack must at least halve the records that it replaces, so that no item is copied again and again. */
export function isWorthPacking(bytes: number, items: number): boolean {
  return bytes > 2 * (packBytes + goneBytes / 2 + items * bytesPerItem);
}

export interface Plan {
  /** Neighbouring pages to pack, or none. */
  readonly run: Page[];
  /** The segment to go on from, or nothing if all were looked at. */
  readonly next: number | undefined;
}

/** Finds the first run from this segment on that is worth packing. It reads only pages that it has no summary of. */
export async function planRun({ control, files }: Snapshot, from: number): Promise<Plan> {
  let run = new Run();
  let reads = 0;
  let readWeight = 0;
  for (const page of pagesFrom(control, from)) {
    if (page.kind === "open") break;
    const bytes = recordBytes(control, page);
    if (bytes === 0 && run.isEmpty) continue;
    let summary = files.cache.summary(page);
    if (!summary) {
      const hasReadEnough = reads++ >= pagesPerStepMax || readWeight >= readWeightMax;
      if (hasReadEnough) return { run: run.worthPacking, next: page.from };
      summary = await files.readSummary(page);
      readWeight += summary.weight;
    }
    const items = summary.size - markCount(control, page);
    // What is left may be much shorter than what has finished. An estimate that is too low only shortens the run later.
    const itemWeight = Math.min(summary.weight / summary.size, entryWeight + control.bytes / control.items);
    const candidate = { page, bytes, items, weight: items * itemWeight, stored: summary.weight };
    if (!run.hasRoomFor(candidate)) {
      if (run.worthPacking.length > 0) return { run: run.worthPacking, next: page.from };
      run = new Run();
    }
    if (bytes > 0 || !run.isEmpty) run.add(candidate);
  }
  return { run: run.worthPacking, next: undefined };
}

interface Candidate {
  readonly page: Page;
  /** Of its records in the control document. */
  readonly bytes: number;
  /** The unfinished ones, and an estimate of their weight. */
  readonly items: number;
  readonly weight: number;
  /** The weight of the whole document. */
  readonly stored: number;
}

class Run {
  readonly #pages: Page[] = [];
  readonly #sum = { bytes: 0, items: 0, weight: 0, stored: 0 };
  #worthwhileLength = 0;

  get isEmpty(): boolean {
    return this.#pages.length === 0;
  }

  /** The longest start of the run that is worth packing, and that ends with a page which has a record. */
  get worthPacking(): Page[] {
    return this.#pages.slice(0, this.#worthwhileLength);
  }

  hasRoomFor({ weight, stored }: Candidate): boolean {
    const sum = this.#sum;
    const fits = sum.weight + weight <= packWeightMax && sum.stored + stored <= readWeightMax;
    return fits && this.#pages.length < pagesPerStepMax;
  }

  add(candidate: Candidate): void {
    const sum = this.#sum;
    this.#pages.push(candidate.page);
    for (const field of ["bytes", "items", "weight", "stored"] as const) sum[field] += candidate[field];
    if (candidate.bytes > 0 && isWorthPacking(sum.bytes, sum.items)) this.#worthwhileLength = this.#pages.length;
  }
}
