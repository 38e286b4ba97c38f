import { hash } from "node:crypto";
import {
  type DocumentFormat,
  describeError,
  type Logger,
  SharedDocument,
  type Storage,
} from "@drasi-agent-router/runtime";
import { z } from "zod";
import { QueryHistory } from "./query-history.ts";
import type { HistorySettings } from "./settings.ts";

export interface HistoriesOptions {
  readonly storage: Storage;
  readonly log: Logger;
  /** Tells these histories from those of another router or reaction in the same store. It can never change. */
  readonly owner: string;
  /** What a query's settings now ask for. Nothing if it keeps no history, or there is no such query. */
  settingsOf(queryId: string): HistorySettings | undefined;
  /** The columns by which a row will be looked for. Without them, each such search reads the whole history. */
  keyOf?(queryId: string): readonly string[] | undefined;
}

interface Registry {
  queries: ({ queryId: string } & HistorySettings)[];
}

const registryFormat: DocumentFormat<Registry> = {
  name: "list of histories",
  version: 1,
  schema: z.object({ queries: z.array(z.object({ queryId: z.string(), keepMs: z.number(), bytesMax: z.number() })) }),
};

const trimEveryMs = 60_000;

/**
 * One owner's histories. One that is switched off is not deleted at once, since that may be a slip. It cannot be read,
 * and ages out under its last settings.
 */
export class Histories {
  readonly #options: HistoriesOptions;
  readonly #keyPrefix: string;
  readonly #registry: SharedDocument<Registry>;
  readonly #histories = new Map<string, QueryHistory>();
  /** By query, the settings that this process has stored. */
  readonly #registered = new Map<string, HistorySettings>();
  /** Those that are switched off, and have had the gap marked that this leaves. */
  readonly #off = new Set<string>();
  #isRunning = false;
  #hasReadRegistry = false;
  #cancelTimer: (() => void) | undefined;
  #upkeep: Promise<void> = Promise.resolve();

  constructor(options: HistoriesOptions) {
    this.#options = options;
    this.#keyPrefix = `drasi-agent-router:history:${hash("sha256", options.owner).slice(0, 32)}`;
    this.#registry = new SharedDocument<Registry>({
      storage: options.storage,
      key: this.#keyPrefix,
      format: registryFormat,
      initial: () => ({ queries: [] }),
      onRollback: () => this.#registered.clear(),
    });
  }

  /** The query's history, if it keeps one now. It is the same object each time. */
  of(queryId: string): QueryHistory | undefined {
    const settings = this.#options.settingsOf(queryId);
    if (!settings) return undefined;
    this.#off.delete(queryId);
    return this.#open(queryId, settings);
  }

  /** The query's history, even if it has been switched off. */
  async stored(queryId: string): Promise<QueryHistory | undefined> {
    await this.#readRegistry();
    return this.of(queryId) ?? this.#histories.get(queryId);
  }

  /** Trims in the background until `stop`. */
  start(): void {
    this.#isRunning = true;
    this.follow();
  }

  /** To be called when the queries' settings change. */
  follow(): void {
    if (this.#isRunning) this.#upkeep = this.#upkeep.then(() => this.#keepUp());
  }

  async stop(): Promise<void> {
    this.#isRunning = false;
    this.#cancelTimer?.();
    await this.#upkeep;
  }

  #open(queryId: string, settings: HistorySettings): QueryHistory {
    const { storage, log } = this.#options;
    let history = this.#histories.get(queryId);
    if (!history) {
      const key = `${this.#keyPrefix}:${hash("sha256", queryId).slice(0, 32)}`;
      history = new QueryHistory({
        storage,
        key,
        queryId,
        settings,
        log,
        keyColumns: () => this.#options.keyOf?.(queryId),
        register: () => this.#register(queryId),
      });
      this.#histories.set(queryId, history);
      this.#setTimer();
    }
    history.settings = settings;
    return history;
  }

  async #register(queryId: string): Promise<void> {
    const { settings } = this.#histories.get(queryId) as QueryHistory;
    const known = this.#registered.get(queryId);
    if (known?.keepMs === settings.keepMs && known.bytesMax === settings.bytesMax) return;
    await this.#registry.update(({ queries }) => {
      const listed = queries.find((each) => each.queryId === queryId);
      if (listed) Object.assign(listed, settings);
      else queries.push({ queryId, ...settings });
    });
    this.#registered.set(queryId, settings);
  }

  async #readRegistry(): Promise<void> {
    for (const { queryId, ...settings } of (await this.#registry.read()).queries) {
      if (!this.#histories.has(queryId)) this.#open(queryId, settings);
    }
    this.#hasReadRegistry = true;
  }

  async #keepUp(): Promise<void> {
    try {
      if (!this.#hasReadRegistry) await this.#readRegistry();
      for (const [queryId, history] of this.#histories) {
        if (!this.#isRunning) return;
        await history.trim();
        if (this.of(queryId) || this.#off.has(queryId)) continue;
        await history.markGap();
        this.#off.add(queryId);
      }
    } catch (error) {
      this.#options.log.warn({ cause: describeError(error) }, "Could not look after the queries' histories.");
    }
    if (!this.#hasReadRegistry || this.#histories.size > 0) this.#setTimer();
  }

  #setTimer(): void {
    if (!this.#isRunning) return;
    this.#cancelTimer ??= this.#options.storage.clock.setTimer(trimEveryMs, () => {
      this.#cancelTimer = undefined;
      this.follow();
    });
  }
}
