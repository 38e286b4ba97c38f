import type { Control, PageContent } from "./control.ts";
import { entryWeight } from "./entries.ts";
import { isLive, type Page, type PageLayout, packPage, segmentPage } from "./pages.ts";

export interface PageSummary extends PageLayout {
  /** Roughly what all its entries weigh, the finished ones included. */
  readonly weight: number;
}

const summariesPrunedAtLeast = 1_024;

/** The contents of the pages last used, up to a bound in bytes, and a summary of every live page that was seen. */
export class PageCache {
  readonly #bytesMax: number;
  /** By suffix, the least recently used first. */
  readonly #contents = new Map<string, { readonly content: PageContent; readonly weight: number }>();
  readonly #summaries = new Map<string, PageSummary>();
  #bytes = 0;
  #pruneAtSize = summariesPrunedAtLeast;

  constructor(bytesMax: number) {
    this.#bytesMax = bytesMax;
  }

  get bytes(): number {
    return this.#bytes;
  }

  content({ suffix }: Page): PageContent | undefined {
    const cached = this.#contents.get(suffix);
    if (!cached) return undefined;
    this.#contents.delete(suffix);
    this.#contents.set(suffix, cached);
    return cached.content;
  }

  summary({ suffix }: Page): PageSummary | undefined {
    return this.#summaries.get(suffix);
  }

  summarize({ suffix }: Page, { entries, ids }: PageContent): PageSummary {
    let weight = entries.length * entryWeight;
    for (const entry of entries) if (typeof entry?.[2] === "string") weight += entry[1];
    const summary = { size: entries.length, ids, weight };
    this.#summaries.set(suffix, summary);
    return summary;
  }

  add(page: Page, content: PageContent): void {
    this.#dropContent(page.suffix);
    const { weight } = this.summarize(page, content);
    this.#contents.set(page.suffix, { content, weight });
    this.#bytes += weight;
    for (const oldest of this.#contents.keys()) {
      if (this.#bytes <= this.#bytesMax || oldest === page.suffix) break;
      this.#dropContent(oldest);
    }
  }

  drop(suffix: string): void {
    this.#dropContent(suffix);
    this.#summaries.delete(suffix);
  }

  /** Drops the pages that other processes have retired: all when the queue is empty, and otherwise now and then. */
  prune(control: Control<unknown>): void {
    if (control.items > 0 && this.#summaries.size < this.#pruneAtSize) return;
    const packs = new Set(control.packs?.map((pack) => packPage(pack).suffix));
    for (const suffix of this.#summaries.keys()) {
      const isKept = suffix.startsWith("s") ? isLive(control, segmentPage(Number(suffix.slice(1)))) : packs.has(suffix);
      if (!isKept || control.items === 0) this.drop(suffix);
    }
    this.#pruneAtSize = Math.max(summariesPrunedAtLeast, 2 * this.#summaries.size);
  }

  #dropContent(suffix: string): void {
    this.#bytes -= this.#contents.get(suffix)?.weight ?? 0;
    this.#contents.delete(suffix);
  }
}
