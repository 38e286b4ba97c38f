import { JsonScanner } from "./json-scanner.ts";
import { type ControlSignal, controlSignals, type Operation } from "./packed-event.ts";
import { intakeLimits, type Refusal, refusal } from "./refusal.ts";

/**
 * What one pass over a message finds, before any of it is judged. As in `JSON.parse` the last of a repeated name
 * counts, so a fault is noted where it is found and may yet be replaced. A value of the wrong type is `undefined`.
 */
export interface EnvelopeOutline {
  isVersion1: boolean;
  /** Whether each is a string with something in it. */
  readonly has: Record<"id" | "source" | "type", boolean>;
  hasOtherTopic: boolean;
  traceparent: string | undefined;
  tracestate: string | undefined;
  data: DataOutline | undefined;
}

export interface DataOutline {
  readonly start: number;
  end: number;
  kind: "change" | "control" | undefined;
  isOfQuery: boolean;
  sequence: string | undefined;
  sourceTimeMs: string | undefined;
  signal: ControlSignal | undefined;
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

const envelopeNames = ["specversion", "id", "source", "type", "topic", "traceparent", "tracestate", "data"] as const;
const dataNames = [
  "kind",
  "queryId",
  "sequence",
  "sourceTimeMs",
  "controlSignal",
  ...Object.values(arrayNames),
] as const;
const sideNames = ["before", "after"] as const;
const eventKinds = ["change", "control"] as const;
const plainDecimal = /^\d+$/;
const { rowLevelsMax, rowsPerEventMax } = intakeLimits;

/** Throws a `ScanError` unless all of the bytes are JSON within the limit on nesting, and no array of rows is too long. */
export function outlineEnvelope(bytes: Buffer, wanted: { queryId: string; topic: string }): EnvelopeOutline {
  const scanner = new JsonScanner(bytes);
  const envelope: EnvelopeOutline = {
    isVersion1: false,
    has: { id: false, source: false, type: false },
    hasOtherTopic: false,
    traceparent: undefined,
    tracestate: undefined,
    data: undefined,
  };
  takeObject(scanner, envelopeNames, (name) => {
    if (name === "data") envelope.data = outlineData(scanner, wanted.queryId);
    else if (name === "specversion") envelope.isVersion1 = takeWord(scanner, ["1.0"]) !== undefined;
    else if (name === "topic") envelope.hasOtherTopic = takeWord(scanner, [wanted.topic]) === undefined;
    else if (name === "traceparent" || name === "tracestate") envelope[name] = takeString(scanner);
    else envelope.has[name] = takeNonEmptyString(scanner);
  });
  scanner.end();
  return envelope;
}

function outlineData(scanner: JsonScanner, queryId: string): DataOutline | undefined {
  const data: DataOutline = {
    start: scanner.offset,
    end: 0,
    kind: undefined,
    isOfQuery: false,
    sequence: undefined,
    sourceTimeMs: undefined,
    signal: undefined,
    rows: { i: undefined, u: undefined, d: undefined },
  };
  const isObject = takeObject(scanner, dataNames, (name) => {
    if (name === "kind") data.kind = takeWord(scanner, eventKinds);
    else if (name === "queryId") data.isOfQuery = takeWord(scanner, [queryId]) !== undefined;
    else if (name === "sequence") data.sequence = takeWholeNumber(scanner);
    else if (name === "sourceTimeMs") data.sourceTimeMs = takeWholeNumber(scanner);
    else if (name === arrayNames.i) data.rows.i = outlineRows(scanner, "i");
    else if (name === arrayNames.u) data.rows.u = outlineRows(scanner, "u");
    else if (name === arrayNames.d) data.rows.d = outlineRows(scanner, "d");
    else data.signal = takeSignal(scanner);
  });
  data.end = scanner.offset;
  return isObject ? data : undefined;
}

function outlineRows(scanner: JsonScanner, operation: Operation): RowsOutline | undefined {
  if (scanner.kind() !== "array") return passOver(scanner);
  const rows: RowsOutline = { spans: [], count: 0, fault: undefined, nullBeforeAt: undefined };
  scanner.items((position) => {
    rows.count++;
    // The event will be refused, so there is no use in holding more of it. An update wraps its rows in one level.
    if (rows.fault) return scanner.skip(rowLevelsMax + 1);
    if (operation === "u") return takeUpdate(scanner, rows, position);
    const start = scanner.offset;
    if (scanner.kind() !== "object") rows.fault = notARow(`${arrayNames[operation]}[${position}]`);
    scanner.skip(rowLevelsMax);
    if (operation === "i") rows.spans.push(0, 0, start, scanner.offset);
    else rows.spans.push(start, scanner.offset, 0, 0);
  }, rowsPerEventMax);
  return rows;
}

function takeUpdate(scanner: JsonScanner, rows: RowsOutline, position: number): void {
  const sides = { before: { kind: "", start: 0, end: 0 }, after: { kind: "", start: 0, end: 0 } };
  takeObject(scanner, sideNames, (name) => {
    const [kind, start] = [scanner.kind(), scanner.offset];
    scanner.skip(rowLevelsMax);
    sides[name] = { kind, start, end: scanner.offset };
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

function takeSignal(scanner: JsonScanner): ControlSignal | undefined {
  let signal: ControlSignal | undefined;
  takeObject(scanner, ["kind"], () => (signal = takeWord(scanner, controlSignals)));
  return signal;
}

function takeObject<Name extends string>(
  scanner: JsonScanner,
  names: readonly Name[],
  onMember: (name: Name) => void,
): boolean {
  const isObject = scanner.kind() === "object";
  if (isObject) scanner.pick(names, rowLevelsMax, onMember);
  else scanner.skip(rowLevelsMax);
  return isObject;
}

function takeString(scanner: JsonScanner): string | undefined {
  return scanner.kind() === "string" ? scanner.string() : passOver(scanner);
}

function takeWord<Word extends string>(scanner: JsonScanner, words: readonly Word[]): Word | undefined {
  return scanner.kind() === "string" ? scanner.oneOf(words) : passOver(scanner);
}

function takeNonEmptyString(scanner: JsonScanner): boolean {
  const start = scanner.offset;
  const isString = scanner.kind() === "string";
  scanner.skip(rowLevelsMax);
  return isString && scanner.offset - start > '""'.length;
}

function takeWholeNumber(scanner: JsonScanner): string | undefined {
  if (scanner.kind() !== "other") return passOver(scanner);
  const text = scanner.text(0);
  return text.length <= wholeNumberDigitsMax && plainDecimal.test(text) ? text : undefined;
}

function passOver(scanner: JsonScanner): undefined {
  scanner.skip(rowLevelsMax);
  return undefined;
}
