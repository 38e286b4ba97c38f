import { type Operation, rowEventId } from "@drasi-agent-router/contracts";
import { digest } from "../digest.ts";

/** The changes of one packed event, which reach an agent together. */
export interface PastEvent {
  readonly queryId: string;
  /** When it was routed. */
  readonly at: number;
  /** These two are plain decimals. */
  readonly sequence: string;
  readonly sourceTimeMs: string;
  readonly changes: readonly PastChange[];
}

/** Each row is the text of a JSON object. */
export interface PastChange {
  readonly op: Operation;
  readonly position: number;
  readonly before?: string | undefined;
  readonly after?: string | undefined;
}

export interface PastRecord {
  readonly op: Operation;
  /** A `JournalRecord`. */
  readonly text: string;
  readonly bytes: number;
}

export const incarnation = "forecast";

/**
 * A real record also has its CloudEvent's ID, its delivery number and the router's ID, which count towards
 * `batchBytesMax`. A history has none of them, so this is their usual length.
 */
const omittedBytes = 105;

/** What admission would put in the journal for each change. */
export function recordsOf({ queryId, at, sequence, sourceTimeMs, changes }: PastEvent): PastRecord[] {
  const source = `"source":{"queryId":${JSON.stringify(queryId)},"ts_ms":${sourceTimeMs}}`;
  return changes.map(({ op, position, before, after }) => {
    const eventId = rowEventId(queryId, BigInt(sequence), op, position);
    const payload = `{${source}${before ? `,"before":${before}` : ""}${after ? `,"after":${after}` : ""}}`;
    // A join gives one flat string, where a template gives a tree of parts that all stay in memory.
    const text = [
      `{"id":"","fingerprint":"${digest(eventId + payload)}",`,
      `"data":{"schemaVersion":1,"routerId":"","subscriptionIncarnation":"${incarnation}","eventId":"${eventId}",`,
      `"event":{"op":"${op}","seq":${sequence},"ts_ms":${at},"payload":${payload}}}}`,
    ].join("");
    return { op, text, bytes: Buffer.byteLength(text) + omittedBytes };
  });
}
