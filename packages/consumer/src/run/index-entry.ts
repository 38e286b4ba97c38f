import type { JournalEntry } from "../journal/journal.ts";
import { decodeRecord, type JournalRecord } from "../journal/record.ts";
import { decodeTypedRecord, kindOf, type ResumeRecord } from "../journal/typed-record.ts";
import type { Moment } from "../schedule/lane.ts";
import type { PendingChange } from "../schedule/pending-change.ts";

export interface ReadChange {
  readonly entry: JournalEntry;
  readonly record: JournalRecord;
}

export interface ReadResume {
  readonly entry: JournalEntry;
  readonly resume: ResumeRecord;
}

/** The entries that wait in a lane. Other typed records are left out. */
export function decodeWork(entries: readonly JournalEntry[]): { changes: ReadChange[]; resumes: ReadResume[] } {
  const [changes, resumes]: [ReadChange[], ReadResume[]] = [[], []];
  for (const entry of entries) {
    const kind = kindOf(entry.text);
    if (!kind) changes.push({ entry, record: decodeRecord(entry.text, "value") });
    else if (kind === "resume") resumes.push({ entry, resume: decodeTypedRecord(entry.text) as ResumeRecord });
  }
  return { changes, resumes };
}

export function pendingChangeOf({ entry, record }: ReadChange, epochAt: number, moment: Moment): PendingChange {
  const { eventId, event } = record.data;
  const position = eventId.slice(eventId.lastIndexOf(":") + 1);
  const change: PendingChange = {
    id: entry.id,
    bytes: entry.bytes,
    op: event.op,
    sequence: event.seq,
    position: position.length < 16 ? Number(position) : BigInt(position),
    sourceTag: Number(event.payload.source.ts_ms) | 0,
    arrivedMs: arrivalOf(entry, moment),
    sentMs: Math.round(Number(event.ts_ms) - epochAt),
    key: undefined,
  };
  if (record.isRedrive) change.isRedrive = true;
  else if (record.replay) [change.isRedrive, change.replayId] = [true, record.replay.id];
  else if (record.initial) change.initial = record.initial;
  return change;
}

export function pendingResumeOf({ entry, resume }: ReadResume, moment: Moment): PendingChange {
  const { eventId, keyHashes } = resume;
  const unused = { op: "i", sequence: 0, position: 0, sourceTag: 0, sentMs: 0, key: undefined } as const;
  return {
    id: entry.id,
    bytes: entry.bytes,
    ...unused,
    arrivedMs: arrivalOf(entry, moment),
    resume: { eventId, keyHashes },
  };
}

/** It cannot have come later than now, though a clock that was set back says so. */
function arrivalOf({ at }: JournalEntry, { now, nowMs }: Moment): number {
  return Math.floor(nowMs - Math.max(0, now - at));
}
