import type { PackedEvent } from "../intake/packed-event.ts";
import type { Refusal } from "../intake/refusal.ts";
import { ReadError } from "./read-error.ts";

export interface SourceRows {
  /** Each is the text of a JSON object, not yet redacted. */
  readonly rows: readonly string[];
  readonly sequence: string | undefined;
}

/** Where a query's current rows come from. Only a source that keeps rows itself needs more than `read`. */
export interface RowSource {
  /** Rejects unless it has the whole result. */
  read(queryId: string): Promise<SourceRows>;
  /** Runs before the query's first event is taken at a start. Rejects if what is stored cannot be used. */
  open?(queryId: string): Promise<void>;
  /** Resolves once the event is durable, or with why none of it was used. It may be given an event again. */
  take?(event: PackedEvent): Promise<Refusal | undefined>;
  /** An event of the query could not be used. */
  miss?(queryId: string): Promise<void>;
}

export interface ReadLimits {
  readonly bytesMax: number;
  readonly timeoutMs: number;
}

export const defaultReadLimits: ReadLimits = { bytesMax: 16 * 1024 * 1024, timeoutMs: 30_000 };

export function tooLarge(bytesMax: number): ReadError {
  return new ReadError("too_large", `The query's rows are over the limit of ${bytesMax} bytes for a read.`);
}

/** All the rows, unless their JSON array would be over the limit. */
export function withinReadLimit(rows: Iterable<string>, bytesMax: number): string[] {
  const found: string[] = [];
  let bytes = 1;
  for (const row of rows) {
    if ((bytes += Buffer.byteLength(row) + 1) > bytesMax) throw tooLarge(bytesMax);
    found.push(row);
  }
  return found;
}
