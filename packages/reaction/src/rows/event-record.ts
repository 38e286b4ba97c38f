import { createHash } from "node:crypto";
import type { PackedEvent } from "../intake/packed-event.ts";
import { z } from "zod";
import type { RowChange } from "./row-set.ts";

/** Why the rows cannot be served in each phase but `whole`. Only a new bootstrap leaves the last four. */
const faults = {
  bootstrapping: "Drasi is still sending the query's first rows",
  unseen: "the query's bootstrap was never seen",
  missed: "an event of the query could not be used, or the store has lost some of them",
  overflowed: "they grew past what can be kept",
  deleted: "Drasi has deleted the query",
} as const;

/** What is known of the events that made a query's kept rows. */
export interface EventRecord {
  phase: keyof typeof faults | "whole";
  /** The sequence and source time of the latest event, as plain decimals. */
  sequence?: string | undefined;
  sourceTimeMs: string;
  /** The first and last sequence of each run that has yet to arrive. */
  missing: [string, string][];
  /** Of the latest events, newest last. */
  fingerprints: string[];
}

const decimal = z.string().regex(/^\d+$/);
export const eventRecordSchema: z.ZodType<EventRecord> = z.object({
  phase: z.enum(["whole", "bootstrapping", "unseen", "missed", "overflowed", "deleted"]),
  sequence: decimal.optional(),
  sourceTimeMs: decimal,
  missing: z.array(z.tuple([decimal, decimal])),
  fingerprints: z.array(z.string()),
});

export const fingerprintsKept = 256;
const missingRunsMax = 100;

export function newEventRecord(phase: EventRecord["phase"]): EventRecord {
  return { phase, sourceTimeMs: "0", missing: [], fingerprints: [] };
}

/** The sequence alone would not do, since Drasi can reuse one. */
export function fingerprintOf(event: PackedEvent, changes: Iterable<RowChange>): string {
  const hash = createHash("sha256").update(`${event.sequence} ${event.sourceTimeMs} `);
  if (event.kind === "control") hash.update(event.signal);
  for (const { before = "", after = "" } of changes) hash.update(`${before}\t${after}\n`);
  return hash.digest("base64url").slice(0, 12);
}

/** A `late` event is one that was missing. After `restart` the rows so far no longer count. */
export type Arrival = "repeat" | "restart" | "next" | "late";

/** Enters an event. `isNumbered` says that each of the query's events has the sequence after the last. */
export function recordEvent(
  record: EventRecord,
  event: PackedEvent,
  fingerprint: string,
  isNumbered: boolean,
): Arrival {
  if (record.fingerprints.includes(fingerprint)) return "repeat";
  const signal = event.kind === "control" ? event.signal : undefined;
  let arrival: Arrival = "next";
  if (signal === "bootstrapStarted" || signal === "deleted") {
    arrival = "restart";
    if (isNumbered && isLongPast(record, event)) return "repeat";
    Object.assign(record, newEventRecord(signal === "deleted" ? "deleted" : "bootstrapping"), {
      sequence: event.sequence,
    });
  } else if (isNumbered && record.sequence !== undefined) {
    arrival = place(record, event, BigInt(record.sequence));
    if (arrival === "repeat") return arrival;
  } else {
    record.sequence = event.sequence;
  }
  if (record.phase === "bootstrapping" && (signal === "bootstrapCompleted" || signal === "running"))
    record.phase = "whole";
  if (BigInt(event.sourceTimeMs) > BigInt(record.sourceTimeMs)) record.sourceTimeMs = event.sourceTimeMs;
  record.fingerprints = [...record.fingerprints.slice(1 - fingerprintsKept), fingerprint];
  return arrival;
}

function place(record: EventRecord, event: PackedEvent, latest: bigint): Arrival {
  const sequence = BigInt(event.sequence);
  const at = record.missing.findIndex(([first, last]) => BigInt(first) <= sequence && sequence <= BigInt(last));
  const run = record.missing[at];
  if (run) {
    record.missing.splice(at, 1, ...between(BigInt(run[0]) - 1n, sequence), ...between(sequence, BigInt(run[1]) + 1n));
  } else if (isLongPast(record, event)) {
    return "repeat";
  } else if (sequence > latest || latest - sequence >= fingerprintsKept) {
    // Far behind yet newer than all before it, the count has begun again.
    record.missing.push(...between(latest, sequence));
    record.sequence = event.sequence;
  }
  if (record.missing.length > missingRunsMax) Object.assign(record, { phase: "missed", missing: [] });
  return run ? "late" : "next";
}

/** Too far back to have a fingerprint, and no newer than what has been seen. */
function isLongPast({ sequence = "0", sourceTimeMs }: EventRecord, event: PackedEvent): boolean {
  return (
    BigInt(sequence) - BigInt(event.sequence) >= fingerprintsKept && BigInt(event.sourceTimeMs) <= BigInt(sourceTimeMs)
  );
}

function between(low: bigint, high: bigint): [string, string][] {
  return high - low > 1n ? [[`${low + 1n}`, `${high - 1n}`]] : [];
}

/** Why the rows may be partial, if they may. */
export function faultOf({ phase, missing: [run] }: EventRecord): string | undefined {
  if (phase !== "whole") return faults[phase];
  return run && `the query's event ${run[0]} has not arrived`;
}
