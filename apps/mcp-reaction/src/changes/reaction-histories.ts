import { Histories, type HistorySettings, type QueryHistory } from "@drasi-agent-router/reaction";
import { type Logger, MemoryStore, type Storage, type TypedKey } from "@drasi-agent-router/runtime";

export interface ReactionHistoriesOptions {
  readonly storage: Storage;
  readonly log: Logger;
  readonly hasQuery: (queryId: string) => boolean;
  readonly keyOf: (queryId: string) => readonly string[] | undefined;
  /** Nothing for a query that keeps no history in the store. */
  readonly settingsOf: (queryId: string) => HistorySettings | undefined;
}

const owner = "mcp-reaction";
const inMemory: HistorySettings = { keepMs: 600_000, bytesMax: 16 * 1024 * 1024 };

/**
 * Each query's history: the stored one that its settings ask for, or else a short one in memory. That one begins when
 * a client first asks for a cursor, so a query that nobody follows in this way keeps nothing.
 */
export class ReactionHistories {
  readonly #stored: Histories;
  readonly #inMemory: Histories;
  readonly #askedFor = new Set<string>();

  constructor({ storage, log, hasQuery, keyOf, settingsOf }: ReactionHistoriesOptions) {
    this.#stored = new Histories({ storage, log, owner, keyOf, settingsOf });
    this.#inMemory = new Histories({
      storage: { state: new MemoryStore(), clock: storage.clock, random: storage.random },
      log,
      owner,
      settingsOf: (id) => (this.#askedFor.has(id) && hasQuery(id) && !settingsOf(id) ? inMemory : undefined),
    });
  }

  stored(queryId: string): QueryHistory | undefined {
    return this.#stored.of(queryId);
  }

  toWrite(queryId: string): QueryHistory | undefined {
    return this.#stored.of(queryId) ?? this.#inMemory.of(queryId);
  }

  /** Nothing only if there is no such query. */
  toRead(queryId: string): QueryHistory | undefined {
    this.#askedFor.add(queryId);
    return this.toWrite(queryId);
  }

  /** Erases a row from both kinds, even from one that has been switched off. Resolves with the changes erased. */
  async forget(queryId: string, key: TypedKey): Promise<number> {
    let count = 0;
    for (const histories of [this.#inMemory, this.#stored]) {
      count += (await (await histories.stored(queryId))?.forget(key)) ?? 0;
    }
    return count;
  }

  /** Whether the store has a history of the query, in use or not. */
  async hasStored(queryId: string): Promise<boolean> {
    return (await this.#stored.stored(queryId)) !== undefined;
  }

  start(): void {
    this.#stored.start();
    this.#inMemory.start();
  }

  /** Call when the queries' settings change. */
  follow(): void {
    this.#stored.follow();
    this.#inMemory.follow();
  }

  async stop(): Promise<void> {
    await Promise.all([this.#stored.stop(), this.#inMemory.stop()]);
  }
}
