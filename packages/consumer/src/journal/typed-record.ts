import { decodeJson, encodeJson, type JsonValue, type Row } from "@drasi-agent-router/contracts";
import { rowKeyHash, type TypedKey } from "@drasi-agent-router/runtime";
import { digest } from "../digest.ts";
import { limits } from "../limits.ts";
import type { AgentWake, ResumeOutcome } from "../wake.ts";
import type { Rows } from "./decision-record.ts";
import type { Charges, Spent } from "./state.ts";

// What can number in thousands is kept in the journal beside the changes, so that one write can alter it with the state.

export type KeptChange = AgentWake["changes"][number];

/** The changes of one row that end a wait. */
export interface Watch {
  readonly queryId: string;
  /** From `watchKeysOf`. */
  readonly key: string;
  /** As the handler gave it, or as the row has it. */
  readonly cells: TypedKey;
  /** Of the changes that have finished, only one with a later journal ID counts. */
  readonly afterId: number;
  /** For a wait. */
  readonly where?: string | undefined;
  /** For an approval: the row that was put up for it, and the key by which its lane knows that row. */
  readonly row?: { readonly digest: string; readonly laneKey: string } | undefined;
}

/** What a request hands on to its outcome. */
interface Request {
  readonly id: string;
  /** The subscription, and the group, of the wake that asked. */
  readonly queryId: string;
  readonly incarnation: string;
  readonly group?: string | undefined;
  /** The event IDs and key hashes by which `explain` finds it. */
  readonly eventId: string;
  readonly keyHashes: readonly string[];
  readonly traceparent?: string | undefined;
  readonly note?: JsonValue | undefined;
  readonly action?: JsonValue | undefined;
  readonly change?: KeptChange | undefined;
  readonly watch?: Watch | undefined;
}

/** Left by the one write that finishes it and appends its resume, so it has exactly one outcome. */
export interface WaitRecord extends Request {
  readonly kind: "wait" | "approval";
  readonly expiresAt: number;
}

/** Waits in its lane as a change does. One that was approved keeps its `watch` until its call first starts. */
export interface ResumeRecord extends Request {
  readonly kind: "resume";
  readonly outcome: ResumeOutcome;
  readonly by?: string | undefined;
  /** The journal ID of the change that ended the wait, if one did. */
  readonly causeId?: number | undefined;
}

/** Replaced by the write that ends each of the group's calls, and finished once none of it counts. */
export interface SpendRecord {
  readonly kind: "spend";
  readonly queryId: string;
  readonly group: string;
  readonly spent: Spent;
  readonly charges: Charges;
  /** The journal's, when it was written. */
  readonly setBackMs?: number | undefined;
}

export type TypedRecord = WaitRecord | ResumeRecord | SpendRecord;

const kindAtStart = /^\{"kind":"(\w+)"/;

/** Gives nothing for a change. */
export function kindOf(text: string): TypedRecord["kind"] | undefined {
  return kindAtStart.exec(text)?.[1] as TypedRecord["kind"] | undefined;
}

export function encodeTypedRecord({ kind, ...fields }: TypedRecord): string {
  return encodeJson({ kind, ...fields });
}

export function decodeTypedRecord(text: string): TypedRecord {
  return decodeJson(text, { numbers: "value" }) as unknown as TypedRecord;
}

/** A record must fit in one write with others, so a long row is not kept. */
export function keptIfShort(change: KeptChange): KeptChange | undefined {
  return Buffer.byteLength(encodeJson(change)) <= limits.keptChangeBytesMax ? change : undefined;
}

export type Ending = Pick<ResumeRecord, "outcome" | "by" | "change" | "causeId">;

export function resumeOf(request: WaitRecord | ResumeRecord, ending: Ending): ResumeRecord {
  const { id, queryId, incarnation, group, eventId, keyHashes, traceparent, note, action, change } = request;
  const watch = ending.outcome === "approved" ? request.watch : undefined;
  const handedOn = { id, queryId, incarnation, group, eventId, keyHashes, traceparent, note, action, change, watch };
  return { kind: "resume", ...handedOn, ...ending };
}

/** One key, or two for an update that changes it, the new one first. 101 and "101" are the same. */
export function watchKeysOf(queryId: string, columns: readonly string[], { before, after }: Rows): string[] {
  const keys = [after, before].map((row) => row && rowKeyHash(`${queryId}\n`, columns.toSorted(), row));
  return [...new Set(keys)].filter((key) => key !== undefined);
}

/** With no row, it says that the result lacks one. */
export function rowDigestOf(row: Row | undefined): string {
  return digest(encodeJson(row ?? null, { sortKeys: true }));
}
