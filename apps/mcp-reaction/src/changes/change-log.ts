import { decodeJson, type Operation, type Row } from "@drasi-agent-router/contracts";
import { type HistoryPage, InvalidCursorError, type KeptChange, type QueryHistory } from "@drasi-agent-router/reaction";
import { type Clock, describeError, monotonicMs } from "@drasi-agent-router/runtime";
import type { Selection } from "./selection.ts";

/** A past change as any client may see it: redacted and tagged, with every digit. Clients share it. */
export interface ShownChange {
  /** Reading from here goes on with the next change. No other change has the same. */
  readonly cursor: string;
  readonly at: number;
  readonly sequence: string;
  readonly op: Operation;
  readonly before: Row | undefined;
  readonly after: Row | undefined;
  readonly characters: number;
}

export interface Selected {
  /** `isUnjudged`: the filter could not judge the change, and let it pass. */
  readonly changes: readonly { readonly change: ShownChange; readonly isUnjudged: boolean }[];
  readonly cursor: string;
  /** Changes may be missing before the first of these. */
  readonly hasGap: boolean;
  readonly hasMore: boolean;
}

export interface ChangeLogOptions {
  readonly clock: Clock;
  /** Both throw if the query has gone. */
  history(): Pick<QueryHistory, "end" | "read">;
  present(row: string): string;
  onReadFailure(cause: string): void;
}

interface CachedPage {
  readonly readAtMs: number;
  readonly page: Promise<HistoryPage>;
  /** Filled in as clients reach each change. */
  readonly shown: ShownChange[];
}

const pageLimits = { changesMax: 100, bytesMax: 256 * 1024 };
/** A selection ends once it has this much, so it can pass the limit by one change. */
const selectedCharactersMax = 256 * 1024;
/** How far one selection looks for changes that pass its filter. */
const pagesPerSelectionMax = 10;
const cachedPagesMax = 16;
const cachedForMs = 1_000;
/** Nothing tells this process when another writes to the history, so those who wait look again this often. */
const waitMsMax = 5_000;

/** One query's history as clients read it. Those at the same cursor share a read of the store. */
export class ChangeLog {
  readonly #options: ChangeLogOptions;
  readonly #pages = new Map<string, CachedPage>();
  readonly #waiters = new Set<() => void>();
  #cancelWait: (() => void) | undefined;
  #version = 0;
  #generation = 0;

  constructor(options: ChangeLogOptions) {
    this.#options = options;
  }

  /** Rises whenever a change that was selected earlier may no longer be shown as it was. */
  get generation(): number {
    return this.#generation;
  }

  /** Call after each write to the history. */
  onAppended(): void {
    this.#version++;
    this.#wakeAll();
  }

  /** Call after a row has been forgotten, or the query's settings have changed. */
  invalidate(): void {
    this.#generation++;
    this.onAppended();
  }

  /** The cursor after the latest change. */
  async end(): Promise<string> {
    return this.#logged(this.#options.history().end());
  }

  /** Rejects with an `InvalidCursorError` for a cursor that no history gave. */
  async select(cursor: string, selection: Selection, countMax: number): Promise<Selected> {
    for (;;) {
      const generation = this.#generation;
      const selected = await this.#select(cursor, selection, countMax);
      if (generation === this.#generation) return selected;
    }
  }

  /** As `select`, but at the end of the history it first waits for more, for a few seconds or until the signal. */
  async selectOrWait(cursor: string, selection: Selection, countMax: number, signal: AbortSignal): Promise<Selected> {
    const version = this.#version;
    const selected = await this.select(cursor, selection, countMax);
    if (selected.cursor !== cursor || selected.hasGap) return selected;
    if (version === this.#version && !signal.aborted) await this.#wait(signal);
    return signal.aborted ? selected : this.select(cursor, selection, countMax);
  }

  async #select(from: string, { operations, where }: Selection, countMax: number): Promise<Selected> {
    const changes: Selected["changes"][number][] = [];
    let [cursor, hasGap, characters] = [from, false, 0];
    for (let pages = 0; pages < pagesPerSelectionMax; pages++) {
      const cached = this.#pageAt(cursor);
      const page = await cached.page;
      if (page.hasGap && changes.length > 0) break;
      hasGap ||= page.hasGap;
      for (const [index, kept] of page.changes.entries()) {
        if (changes.length >= countMax || characters >= selectedCharactersMax) {
          return { changes, cursor, hasGap, hasMore: true };
        }
        cursor = kept.cursor;
        if (operations && !operations.includes(kept.op)) continue;
        const change = (cached.shown[index] ??= this.#show(kept));
        let hasWarned = false;
        if (where?.(change, () => (hasWarned = true)) === false) continue;
        changes.push({ change, isUnjudged: hasWarned });
        characters += change.characters;
      }
      cursor = page.cursor;
      if (!page.hasMore) return { changes, cursor, hasGap, hasMore: false };
    }
    return { changes, cursor, hasGap, hasMore: true };
  }

  #pageAt(cursor: string): CachedPage {
    const nowMs = monotonicMs(this.#options.clock);
    const known = this.#pages.get(cursor);
    if (known && nowMs - known.readAtMs < cachedForMs) return known;
    const cached = { readAtMs: nowMs, page: this.#logged(this.#options.history().read(cursor, pageLimits)), shown: [] };
    this.#pages.delete(cursor);
    const [oldest] = this.#pages.set(cursor, cached).keys();
    if (this.#pages.size > cachedPagesMax) this.#pages.delete(oldest as string);
    return cached;
  }

  #show({ cursor, at, sequence, op, before, after }: KeptChange): ShownChange {
    const row = (text: string | undefined): Row | undefined =>
      text === undefined ? undefined : (decodeJson(this.#options.present(text)) as Row);
    const characters = (before?.length ?? 0) + (after?.length ?? 0);
    return { cursor, at, sequence, op, before: row(before), after: row(after), characters };
  }

  #logged<Result>(read: Promise<Result>): Promise<Result> {
    return read.catch((error: unknown) => {
      if (!(error instanceof InvalidCursorError)) this.#options.onReadFailure(describeError(error));
      throw error;
    });
  }

  #wait(signal: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        signal.removeEventListener("abort", wake);
        this.#waiters.delete(wake);
        if (this.#waiters.size === 0) {
          this.#cancelWait?.();
          this.#cancelWait = undefined;
        }
        resolve();
      };
      signal.addEventListener("abort", wake);
      this.#waiters.add(wake);
      this.#cancelWait ??= this.#options.clock.setTimer(waitMsMax, () => this.#wakeAll());
    });
  }

  #wakeAll(): void {
    this.#pages.clear();
    for (const wake of this.#waiters) wake();
  }
}
