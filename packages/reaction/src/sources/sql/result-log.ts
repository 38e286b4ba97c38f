import type { ChangeText } from "../../intake/pack-changes.ts";
import type { KeyedRows } from "../../rows/keyed-rows.ts";
import type { Difference, RowWrite } from "./comparison.ts";

/**
 * One entry of the log from which a SQL query's rows, and its unrouted events, are rebuilt. An event's header makes
 * changes of the next `count` writes. Any other write wakes nobody.
 */
export type LogEntry = RowWrite | EventHeader;

interface EventHeader {
  readonly sequence: number;
  readonly sourceTimeMs: number;
  readonly count: number;
}

export interface SqlEvent {
  readonly sequence: number;
  readonly sourceTimeMs: number;
  readonly changes: ChangeText[];
}

/** Far below the intake's limits, so that a large difference does not hold up other queries' events. */
const eventRowsMax = 1_000;
const eventCharactersMax = 1024 * 1024;

/** The entries that take `rows` to the new result, with events numbered on from theirs. */
export function entriesOf({ changed, refreshed }: Difference, rows: KeyedRows, sourceTimeMs: number): LogEntry[] {
  const entries: LogEntry[] = [...refreshed];
  let header = { sequence: rows.sequence, sourceTimeMs, count: eventRowsMax };
  let characters = 0;
  for (const write of changed) {
    const length = (rows.get(write[0])?.length ?? 0) + (write[1]?.length ?? 0);
    if (header.count === eventRowsMax || characters + length > eventCharactersMax) {
      header = { sequence: header.sequence + 1, sourceTimeMs, count: 0 };
      characters = 0;
      entries.push(header);
    }
    header.count++;
    characters += length;
    entries.push(write);
  }
  return entries;
}

/** Applies entries to the rows, and gives the events after `routed`. A restart goes this way too, so it gets the same. */
export function applyEntries(entries: Iterable<LogEntry>, rows: KeyedRows, routed: number): SqlEvent[] {
  const events: SqlEvent[] = [];
  let changesLeft = 0;
  for (const entry of entries) {
    if ("sequence" in entry) {
      const { sequence, sourceTimeMs, count } = entry;
      rows.sequence = sequence;
      changesLeft = sequence > routed ? count : 0;
      if (changesLeft > 0) events.push({ sequence, sourceTimeMs, changes: [] });
      continue;
    }
    const [key, after] = entry;
    if (changesLeft-- > 0) events.at(-1)?.changes.push({ before: rows.get(key), after });
    rows.set(key, after);
  }
  return events;
}

/** Keys and rows are JSON, which holds no tab or line break, and never starts with `#`. */
export function lineOf(entry: LogEntry): string {
  if ("sequence" in entry) return `#${entry.sequence} ${entry.sourceTimeMs} ${entry.count}\n`;
  return `${entry[0]}\t${entry[1] ?? ""}\n`;
}

/** A line may be spread over several texts. */
export function* parseLines(texts: Iterable<string>): Generator<LogEntry> {
  let unfinished = "";
  for (const text of texts) {
    const lines = text.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() as string;
    for (const line of lines) yield parseLine(line);
  }
}

function parseLine(line: string): LogEntry {
  if (line.startsWith("#")) {
    const [sequence = 0, sourceTimeMs = 0, count = 0] = line.slice(1).split(" ").map(Number);
    return { sequence, sourceTimeMs, count };
  }
  const tab = line.indexOf("\t");
  return [line.slice(0, tab), line.slice(tab + 1) || undefined];
}
