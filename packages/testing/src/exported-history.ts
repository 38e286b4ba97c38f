import { ForecastError, type PastChange, type PastEvent } from "@drasi-agent-router/consumer/forecast";
import { encodeJson } from "@drasi-agent-router/contracts";
import { type ChangeEvent, operations, readPackedEvent, wrapPackedEvent } from "@drasi-agent-router/reaction";

/** What `history export` writes: its text, its lines, or each line's object. */
export type ExportedHistory = string | Iterable<string | object> | AsyncIterable<string | object>;

/** The last time that a `Date` can hold. */
const atMax = 8.64e15;

/** Checks each event as the router would, and keeps every digit of a line. Blank lines and control events are skipped. */
export async function* readExportedHistory(history: ExportedHistory): AsyncGenerator<PastEvent> {
  const isIterable = Symbol.iterator in Object(history) || Symbol.asyncIterator in Object(history);
  if (!isIterable || ArrayBuffer.isView(history)) {
    throw new ForecastError(
      "invalid_arguments",
      "history: must be JSON Lines as text, or an iterable of packed events.",
    );
  }
  let number = 0;
  for await (const line of typeof history === "string" ? history.split("\n") : history) {
    const event = readExportedEvent(line, `line ${++number}`);
    if (event) yield event;
  }
}

/** `place` says where it came from, for the message of a `ForecastError`. */
export function readExportedEvent(line: string | object, place: string): PastEvent | undefined {
  const refusal = (fault: string): ForecastError =>
    new ForecastError("invalid_arguments", `The history cannot be read at ${place}: ${fault}`);
  if (ArrayBuffer.isView(line)) throw refusal("it is bytes. Give the text, or a stream's lines.");
  // Trimming also takes off a byte-order mark.
  const json = typeof line === "string" ? line.trim() : jsonOf(line);
  if (json === "") return undefined;
  const { queryId, at } = fieldsOf(json);
  if (typeof queryId !== "string" || queryId === "" || !queryId.isWellFormed()) {
    throw refusal("it is not a packed event. Give what history export wrote, with each whole event on one line.");
  }
  if (typeof at !== "number" || !(at >= 0 && at <= atMax)) {
    throw refusal('it needs "at": when it came, in milliseconds since the Unix epoch.');
  }
  const event = readPackedEvent(Buffer.from(wrapPackedEvent({ id: place, queryId, json })), queryId);
  if (event.kind === "refused") throw refusal(event.detail);
  if (event.kind === "control") return undefined;
  return { queryId, at, sequence: event.sequence, sourceTimeMs: event.sourceTimeMs, changes: changesOf(event) };
}

function changesOf({ changes }: ChangeEvent): PastChange[] {
  return operations.flatMap((op) =>
    Array.from({ length: changes[op].length }, (_, position) => ({
      op,
      position,
      before: changes[op].before(position),
      after: changes[op].after(position),
    })),
  );
}

/** What has no JSON is then refused as any other value that is no event. */
function jsonOf(value: unknown): string {
  try {
    return encodeJson(value);
  } catch {
    return "null";
  }
}

function fieldsOf(json: string): { queryId?: unknown; at?: unknown } {
  try {
    return Object(JSON.parse(json));
  } catch {
    return {};
  }
}
