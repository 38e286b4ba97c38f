import { isUtf8 } from "node:buffer";
import { wholeNumberDigitsMax } from "../../intake/event-outline.ts";
import { unscannable, wrapPackedEvent } from "../../intake/intake.ts";
import { JsonScanner } from "../../intake/json-scanner.ts";
import { type ChangeText, packChanges } from "../../intake/pack-changes.ts";
import { intakeLimits, notUtf8, type Refusal, refusal, tooLarge } from "../../intake/refusal.ts";
import type { ResultStamp } from "./position.ts";

/** A query result, as the CloudEvent in which Drasi on Kubernetes would have published the same changes. */
export interface Repacked {
  readonly kind: "repacked";
  readonly stamp: ResultStamp;
  readonly body: Buffer;
}

/** A refused result has a stamp if its sequence and time could be read. */
export type ReadResult = Repacked | (Refusal & { readonly stamp?: ResultStamp | undefined });

/** Each member's JSON text. As in `JSON.parse` the last of a repeated name counts. */
type Members = Map<string, string>;

interface Outline {
  readonly head: Members;
  changes: ChangeText[] | Refusal | undefined;
}

const headNames = ["query_id", "sequence", "timestamp"];
const diffNames = ["type", "data", "before", "after"];
const wholeNumber = new RegExp(`^\\d{1,${wholeNumberDigitsMax}}$`);
const rfc3339 = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/i;

/** Reads what Drasi Server and the embedded engine give for one change of a query. Rows are copied as text. */
export function repackQueryResult(bytes: Buffer, queryId: string): ReadResult {
  if (bytes.length > intakeLimits.eventBytesMax) return tooLarge;
  if (!isUtf8(bytes)) return notUtf8;
  let outline: Outline;
  try {
    outline = outlineResult(bytes);
  } catch (error) {
    return unscannable(error);
  }
  const { head, changes = refusal("malformed_event", "results must be an array.") } = outline;
  if (stringOf(head, "query_id") !== queryId) return refusal("wrong_query", "query_id is not the query asked for.");
  const sequence = head.get("sequence") ?? "";
  if (!wholeNumber.test(sequence)) return refusal("malformed_event", "sequence must be an integer from 0 up.");
  const timestamp = stringOf(head, "timestamp");
  const sourceTimeMs = rfc3339.test(timestamp) ? Date.parse(timestamp) : Number.NaN;
  if (!(sourceTimeMs >= 0)) return { ...refusal("malformed_event", "timestamp must be an RFC 3339 time."), sequence };
  const stamp = { sequence: BigInt(sequence), timeMs: sourceTimeMs };
  if ("reason" in changes) return { ...changes, sequence, stamp };
  const json = packChanges({ queryId, sequence: stamp.sequence, sourceTimeMs, changes });
  const id = `${queryId}:${sequence}:${sourceTimeMs}`;
  return { kind: "repacked", stamp, body: Buffer.from(wrapPackedEvent({ id, queryId, json })) };
}

function outlineResult(bytes: Buffer): Outline {
  const scanner = new JsonScanner(bytes);
  const outline: Outline = { head: new Map(), changes: undefined };
  const { rowLevelsMax, rowsPerEventMax } = intakeLimits;
  const takeObject = (names: readonly string[], onMember: (name: string) => void): void =>
    scanner.kind() === "object" ? scanner.pick(names, rowLevelsMax, onMember) : scanner.skip(rowLevelsMax);
  const takeDiff = (position: number): void => {
    const diff: Members = new Map();
    takeObject(diffNames, (name) => diff.set(name, scanner.text(rowLevelsMax)));
    if (!Array.isArray(outline.changes)) return;
    const change = changeOf(diff, position);
    if (change && "reason" in change) outline.changes = change;
    else if (change) outline.changes.push(change);
  };
  takeObject([...headNames, "results"], (name) => {
    if (name !== "results") return void outline.head.set(name, scanner.text(rowLevelsMax));
    outline.changes = scanner.kind() === "array" ? [] : undefined;
    if (outline.changes) scanner.items(takeDiff, rowsPerEventMax);
    else scanner.skip(rowLevelsMax);
  });
  scanner.end();
  return outline;
}

function changeOf(diff: Members, position: number): ChangeText | Refusal | undefined {
  const isRow = (name: string): boolean => diff.get(name)?.startsWith("{") === true;
  const notARow = (name: string): Refusal =>
    refusal("malformed_row", `results[${position}].${name} must be a JSON object.`);
  switch (stringOf(diff, "type")) {
    case "ADD":
      return isRow("data") ? { after: diff.get("data") } : notARow("data");
    case "DELETE":
      return isRow("data") ? { before: diff.get("data") } : notARow("data");
    case "UPDATE":
    case "aggregation": {
      const before = diff.get("before") ?? "null";
      if (!isRow("after")) return notARow("after");
      return before === "null" || isRow("before") ? { before, after: diff.get("after") } : notARow("before");
    }
    case "noop":
      return undefined;
    default:
      return refusal("unknown_kind", `results[${position}].type must be ADD, UPDATE, DELETE, aggregation or noop.`);
  }
}

function stringOf(members: Members, name: string): string {
  const text = members.get(name);
  return text?.startsWith('"') ? JSON.parse(text) : "";
}
