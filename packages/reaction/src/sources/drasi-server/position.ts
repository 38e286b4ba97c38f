import {
  type DocumentFormat,
  describeError,
  type Logger,
  SharedDocument,
  type Storage,
} from "@drasi-agent-router/runtime";
import { z } from "zod";

/** Where a result stands among its query's. The time is the server's. */
export interface ResultStamp {
  readonly sequence: bigint;
  readonly timeMs: number;
}

/** How far a query's results have been dealt with. */
export interface Position extends ResultStamp {
  /**
   * No result has been taken yet. The time is then that of the first attach, and the sequence is that of the last
   * result which predates it, or 0.
   */
  readonly isFirstAttach: boolean;
}

export function firstPosition(attachedAtMs: number): Position {
  return { sequence: 0n, timeMs: attachedAtMs - 1, isFirstAttach: true };
}

/** The sequence alone would not do, since a restarted engine counts from 1. Nor would the time, which can repeat. */
export function isAtOrBefore(stamp: ResultStamp, position: Position): boolean {
  return stamp.timeMs <= position.timeMs && (position.isFirstAttach || stamp.sequence <= position.sequence);
}

/** Keeps the latest time seen, so that earlier results are still at or before it if the server's clock is set back. */
export function positionAfter(stamp: ResultStamp, position: Position): Position {
  return { sequence: stamp.sequence, timeMs: Math.max(stamp.timeMs, position.timeMs), isFirstAttach: false };
}

const schema = z.object({
  position: z.object({ sequence: z.string().regex(/^\d+$/), timeMs: z.int(), isFirstAttach: z.boolean() }).optional(),
});
const format: DocumentFormat<z.infer<typeof schema>> = { name: "Drasi Server position", version: 1, schema };

/** A crash repeats at most the results of this long, which agents know for copies. So no result waits for a write. */
export const saveDelayMs = 1_000;

/** One query's position, which outlives the process. */
export class StoredPosition {
  readonly #document: SharedDocument<z.infer<typeof schema>>;
  readonly #options: { storage: Storage; log: Logger; queryId: string };
  #current: Position | undefined;
  #saved: Position | undefined;
  #cancelSave: (() => void) | undefined;
  #isClosed = false;

  constructor(options: { storage: Storage; key: string; log: Logger; queryId: string }) {
    this.#options = options;
    this.#document = new SharedDocument({ storage: options.storage, key: options.key, format, initial: () => ({}) });
  }

  /** Missing until the query is first attached to. */
  get current(): Position | undefined {
    return this.#current;
  }

  /** Rejects with a `StorageError`. */
  async load(): Promise<void> {
    const { position } = await this.#document.read();
    this.#saved = this.#current = position && { ...position, sequence: BigInt(position.sequence) };
  }

  moveTo(position: Position): void {
    const isFirst = this.#current === undefined;
    this.#current = position;
    // Without its first position, the next start would skip whatever happened in between.
    if (isFirst) void this.#save();
    else this.#saveSoon();
  }

  /** Stores the position, and leaves no timer. Never rejects. */
  async close(): Promise<void> {
    this.#isClosed = true;
    this.#cancelSave?.();
    await this.#save();
  }

  #saveSoon(): void {
    if (this.#isClosed) return;
    this.#cancelSave ??= this.#options.storage.clock.setTimer(saveDelayMs, () => {
      this.#cancelSave = undefined;
      void this.#save();
    });
  }

  async #save(): Promise<void> {
    const { log, queryId } = this.#options;
    const position = this.#current;
    if (!position || position === this.#saved) return;
    try {
      await this.#document.update((draft) => {
        draft.position = { ...position, sequence: `${position.sequence}` };
      });
      this.#saved = position;
    } catch (error) {
      log.warn({ queryId, cause: describeError(error) }, "Could not store a query's position in its Drasi Server.");
      this.#saveSoon();
    }
  }
}
