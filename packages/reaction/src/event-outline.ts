import { JsonScanner } from "./json-scanner.ts";
import type { Operation } from "./packed-event.ts";
import { intakeLimits, type Refusal, refusal } from "./refusal.ts";

/**
 * What one pass over a message finds, before any of it is judged. As in `JSON.parse` the last of a repeated name
 * counts, so a fault is noted where it is found and may yet be replaced. A value of the wrong type is `undefined`.
 */
export interface EnvelopeOutline {
  readonly attributes: Map<string, string | undefined>;
  data: DataOutline | undefined;
}

export interface DataOutline {
  readonly start: number;
  end: number;
  kind: string | undefined;
  queryId: string | undefined;
  sequence: string | undefined;
  sourceTimeMs: string | undefined;
  signal: string | undefined;
  readonly rows: Record<Operation, RowsOutline | undefined>;
}

export interface RowsOutline {
  /** As `Changes` takes them. */
  readonly spans: number[];
  count: number;
  fault: Refusal | undefined;
  /** The position of the first update with `before: null`, which only the query's options can judge. */
  nullBeforeAt: number | undefined;
}

export const arrayNames = { i: "addedResults", u: "updatedResults", d: "deletedResults" } as const;
export const wholeNumberDigitsMax = 40;

const attributeNames = new Set(["specversion", "id", "source", "type", "topic", "traceparent", "tracestate"]);
const plainDecimal = /^\d+$/;
const { rowLevelsMax, rowsPerEventMax } = intakeLimits;

/** Throws a `ScanError` unless all of the bytes are JSON within the limit on nesting. */
export function outlineEnvelope(bytes: Buffer): EnvelopeOutline {
  const scanner = new JsonScanner(bytes);
  const envelope: EnvelopeOutline = { attributes: new Map(), data: undefined };
  takeObject(scanner, (name) => {
    if (name === "data") envelope.data = outlineData(scanner, bytes);
    else if (attributeNames.has(name)) envelope.attributes.set(name, takeString(scanner));
    else scanner.skip(rowLevelsMax);
  });
  scanner.end();
  return envelope;
}

function outlineData(scanner: JsonScanner, bytes: Buffer): DataOutline | undefined {
  const data: DataOutline = {
    start: scanner.offset,
    end: 0,
    kind: undefined,
    queryId: undefined,
    sequence: undefined,
    sourceTimeMs: undefined,
    signal: undefined,
    rows: { i: undefined, u: undefined, d: undefined },
  };
  const isObject = takeObject(scanner, (name) => {
    if (name === "kind" || name === "queryId") data[name] = takeString(scanner);
    else if (name === "sequence" || name === "sourceTimeMs") data[name] = takeWholeNumber(scanner, bytes);
    else if (name === arrayNames.i) data.rows.i = outlineRows(scanner, "i");
    else if (name === arrayNames.u) data.rows.u = outlineRows(scanner, "u");
    else if (name === arrayNames.d) data.rows.d = outlineRows(scanner, "d");
    else if (name === "controlSignal") data.signal = takeSignal(scanner);
    else scanner.skip(rowLevelsMax);
  });
  data.end = scanner.offset;
  return isObject ? data : undefined;
}

function outlineRows(scanner: JsonScanner, operation: Operation): RowsOutline | undefined {
  if (scanner.kind() !== "array") return passOver(scanner);
  const rows: RowsOutline = { spans: [], count: 0, fault: undefined, nullBeforeAt: undefined };
  scanner.items((position) => {
    // The event will be refused, so there is no use in holding more of it. An update wraps its rows in one level.
    if (++rows.count > rowsPerEventMax || rows.fault) return scanner.skip(rowLevelsMax + 1);
    if (operation === "u") return takeUpdate(scanner, rows, position);
    const start = scanner.offset;
    if (scanner.kind() !== "object") rows.fault = notARow(`${arrayNames[operation]}[${position}]`);
    scanner.skip(rowLevelsMax);
    if (operation === "i") rows.spans.push(0, 0, start, scanner.offset);
    else rows.spans.push(start, scanner.offset, 0, 0);
  });
  return rows;
}

function takeUpdate(scanner: JsonScanner, rows: RowsOutline, position: number): void {
  const sides = { before: { kind: "", start: 0, end: 0 }, after: { kind: "", start: 0, end: 0 } };
  takeObject(scanner, (name) => {
    const [kind, start] = [scanner.kind(), scanner.offset];
    scanner.skip(rowLevelsMax);
    if (name === "before" || name === "after") sides[name] = { kind, start, end: scanner.offset };
  });
  const { before, after } = sides;
  if (after.kind !== "object") {
    rows.fault = notARow(`${arrayNames.u}[${position}].after`);
  } else if (before.kind === "null") {
    rows.nullBeforeAt ??= position;
    before.end = before.start;
  } else if (before.kind !== "object") {
    rows.fault = notARow(`${arrayNames.u}[${position}].before`);
  }
  rows.spans.push(before.start, before.end, after.start, after.end);
}

function notARow(place: string): Refusal {
  return refusal("malformed_row", `${place} must be a JSON object.`);
}

function takeSignal(scanner: JsonScanner): string | undefined {
  let signal: string | undefined;
  takeObject(scanner, (name) => {
    if (name === "kind") signal = takeString(scanner);
    else scanner.skip(rowLevelsMax);
  });
  return signal;
}

function takeObject(scanner: JsonScanner, onMember: (name: string) => void): boolean {
  const isObject = scanner.kind() === "object";
  if (isObject) scanner.members(onMember);
  else scanner.skip(rowLevelsMax);
  return isObject;
}

function takeString(scanner: JsonScanner): string | undefined {
  return scanner.kind() === "string" ? scanner.string() : passOver(scanner);
}

function takeWholeNumber(scanner: JsonScanner, bytes: Buffer): string | undefined {
  const start = scanner.offset;
  scanner.skip(rowLevelsMax);
  if (scanner.offset - start > wholeNumberDigitsMax) return undefined;
  const text = bytes.toString("latin1", start, scanner.offset);
  return plainDecimal.test(text) ? text : undefined;
}

function passOver(scanner: JsonScanner): undefined {
  scanner.skip(rowLevelsMax);
  return undefined;
}
