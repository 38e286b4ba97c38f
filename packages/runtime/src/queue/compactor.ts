import type { Clock } from "../ports/clock.ts";
import { isWorthPacking, packWeightMax, planRun, recordBytes, wastedBytes } from "./compaction-plan.ts";
import type { Control, PackRef, PageContent } from "./control.ts";
import { claimUpload, weightOf } from "./entries.ts";
import { addPack, isLive, isMarked, markFinished, type Page, packPage, pagesFrom, retire } from "./pages.ts";
import type { QueueStore } from "./queue-store.ts";
import { type PlacedEntry, type Snapshot, unfinishedIn } from "./reading.ts";

/** A page that a pack replaces. */
interface Source {
  readonly page: Page;
  readonly content: PageContent;
  readonly unfinished: readonly PlacedEntry[];
}

/** A pass begins when the waste has grown by this much since the last one, and by a quarter. */
const growthBytesMin = 8 * 1024;

/**
 * Keeps the control document small while unfinished items lie scattered among finished ones. It passes over the queue
 * a step at a time, and each step replaces neighbouring pages by one pack that holds only their unfinished entries.
 */
export class Compactor<State> {
  readonly #store: QueueStore<State>;
  readonly #clock: Clock;
  /** The segment at which the pass goes on. Nothing between passes. */
  #next: number | undefined;
  /** The least waste seen since the last pass ended. */
  #floorBytes = 0;
  #measured: { readonly control: Control<unknown>; readonly bytes: number } | undefined;
  /** The sources of the last step, until it is known that no rollback came between its commit and its deletes. */
  #replaced: readonly Source[] = [];

  constructor(store: QueueStore<State>, clock: Clock) {
    this.#store = store;
    this.#clock = clock;
  }

  get isDue(): boolean {
    const bytes = this.#measure();
    if (bytes === 0) return false;
    return this.#next !== undefined || bytes > this.#floorBytes + Math.max(growthBytesMin, this.#floorBytes / 4);
  }

  /** Resolves with false if it wrote nothing and the pass is over. */
  async step(snapshot: Snapshot): Promise<boolean> {
    const { run, next } = await planRun(snapshot, this.#next ?? 0);
    const sources = await readSources(snapshot, run);
    const bytes = sources.reduce((sum, { page }) => sum + recordBytes(snapshot.control, page), 0);
    const items = sources.reduce((sum, { unfinished }) => sum + unfinished.length, 0);
    if (isWorthPacking(bytes, items)) await this.#pack(snapshot, sources);
    this.#next = sources.at(-1)?.page.to ?? next;
    if (this.#next === undefined) this.#floorBytes = this.#measure();
    return this.#next !== undefined;
  }

  /**
   * If the store went back between the last step's commit and its deletes, the pack is lost and the older control
   * document needs the deleted pages. This writes them again, and resolves with whether there were any.
   */
  async restoreReplaced(): Promise<boolean> {
    const replaced = this.#replaced;
    if (replaced.length === 0) return false;
    const control = await this.#store.refresh();
    const needed = replaced.filter(({ page }) => isLive(control, page) && page.to <= control.open.number);
    for (const { page, content } of needed) await this.#store.files.writePage(page, content, async () => false);
    if (this.#replaced === replaced) this.#replaced = [];
    return needed.length > 0;
  }

  #measure(): number {
    const control = this.#store.latest;
    if (this.#measured?.control !== control) this.#measured = { control, bytes: wastedBytes(control) };
    this.#floorBytes = Math.min(this.#floorBytes, this.#measured.bytes);
    return this.#measured.bytes;
  }

  async #pack({ files }: Snapshot, sources: readonly Source[]): Promise<void> {
    const store = this.#store;
    const at = this.#clock.now();
    const upload = await store.update(({ uploads }) => {
      const started = { number: uploads.next++, parts: 1 };
      uploads.started.push({ ...started, at });
      return started;
    });
    const pack: PackRef = [(sources[0] as Source).page.from, (sources.at(-1) as Source).page.to, upload.number];
    const placed = sources.flatMap(({ unfinished }) => unfinished);
    const content = { entries: placed.map(({ entry }) => entry), ids: placed.map(({ id }) => id) };
    await files.writePage(packPage(pack), content, () => store.isUploading(upload, at));
    // A rollback that undid only the pack would go unnoticed. One that comes after this read undoes this write too.
    await store.update(({ uploads }) => uploads.next++);
    await files.readStoredPage(packPage(pack));

    const isPacked = await store.update((control) => {
      const hasRolledBack = store.files !== files;
      if (hasRolledBack || !claimUpload(control, upload.number, at)) return false;
      return replaceByPack(control, sources, pack);
    });
    if (isPacked) this.#replaced = sources;
    await store.collectGarbage();
    await this.restoreReplaced();
  }
}

/** The plan estimated the weights, so fewer pages may fit than it names. */
async function readSources({ control, files }: Snapshot, run: readonly Page[]): Promise<Source[]> {
  const sources: Source[] = [];
  let weight = 0;
  for (const page of run) {
    const content = await files.readPage(page);
    const unfinished = unfinishedIn(control, page, content);
    for (const { entry } of unfinished) weight += weightOf(entry[2]);
    if (weight > packWeightMax && sources.length > 0) break;
    sources.push({ page, content, unfinished });
  }
  return sources;
}

/** Items that finished since the sources were read are marked in the pack. It fails if another pack came first. */
function replaceByPack(control: Control<unknown>, sources: readonly Source[], pack: PackRef): boolean {
  const packed = packPage(pack);
  const expected = new Set(sources.map(({ page }) => page.suffix));
  const live = new Map<string, Page>();
  for (const page of pagesFrom(control, packed.from)) {
    if (page.from >= packed.to) break;
    live.set(page.suffix, page);
  }
  if ([...live.keys()].some((suffix) => !expected.has(suffix))) {
    control.garbage.push(packed.suffix);
    return false;
  }
  const isFinished = sources.flatMap(({ page, unfinished }) =>
    unfinished.map(({ index }) => !live.has(page.suffix) || isMarked(control, page, index)),
  );
  for (const page of live.values()) retire(control, page);
  addPack(control, pack);
  const finished = isFinished.flatMap((is, index) => (is ? [index] : []));
  markFinished(control, packed, finished, isFinished.length);
  return true;
}
