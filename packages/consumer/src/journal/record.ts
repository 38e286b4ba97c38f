import { type AgentDelivery, decodeJson, encodeJson, rowEventId } from "@drasi-agent-router/contracts";
import { parseStoredItem } from "@drasi-agent-router/runtime";
import { digest } from "../digest.ts";
import type { PastChange } from "../subscriptions/router-history.ts";
import { fingerprintOf, type ValidMessage } from "./inbox-message.ts";

/** One entry of the journal. It keeps a CloudEvent's field names, so that it can be admitted again as it is. */
export interface JournalRecord {
  readonly id: string;
  readonly traceparent?: string;
  readonly drasidelivery?: string;
  readonly fingerprint: string;
  readonly isRedrive?: true;
  /** It is one of the query's current rows, and no delivery. */
  readonly initial?: "first" | "resync" | undefined;
  /** It is from history, and no delivery. `isMissed` says that it stands for one that never came. */
  readonly replay?: { readonly id: string; readonly isMissed?: true | undefined } | undefined;
  readonly data: AgentDelivery;
}

export function encodeRecord(
  { id, traceparent, drasidelivery, delivery, deliveryJson }: ValidMessage,
  marks: Partial<Pick<JournalRecord, "isRedrive" | "initial" | "replay" | "fingerprint">> = {},
): string {
  const head = {
    id,
    traceparent: traceparent || undefined,
    drasidelivery,
    fingerprint: fingerprintOf(delivery),
    ...marks,
  };
  return `${JSON.stringify(head).slice(0, -1)},"data":${deliveryJson}}`;
}

/** Finds every number that has an exponent or over 15 digits, and some text in strings that only looks like one. */
const mayBeRounded = /[:,[]\s*-?\d(?:[\d.]{15}|[\d.]*[eE])/;

export function decodeRecord(text: string, numbers: "value" | "text"): JournalRecord {
  // Each change is decoded twice on its way to a handler, and `JSON.parse` alone takes half the time.
  if (numbers === "value" && !mayBeRounded.test(text)) return parseStoredItem("agent's journal", text);
  return decodeJson(text, { numbers }) as unknown as JournalRecord;
}

/** Its fields up to `data` are ours, and a quote within a string is escaped. */
const fingerprintField = /"fingerprint":"([\w-]+)"/;

/** Reads it without decoding the rows. Gives nothing for a typed record, or a change in a replay. */
export function fingerprintIn(text: string): string | undefined {
  return text.startsWith('{"id":') ? fingerprintField.exec(text)?.[1] : undefined;
}

/** Whether it is a change that a replay counts as its own, which one that has been redriven is not. */
export function isInReplay(text: string): boolean {
  return text.startsWith('{"replay":');
}

/** An object's JSON, left open for more fields. */
const opened = (fields: object): string => encodeJson(fields).slice(0, -1);

export interface CurrentRow {
  readonly routerId: string;
  readonly incarnation: string;
  readonly queryId: string;
  /** These two make its event ID. */
  readonly sequence: number | bigint;
  readonly position: number;
  /** When the router took it. */
  readonly at: number;
  /** Makes its fingerprint, and so its idempotency key. */
  readonly name: string;
  readonly json: string;
}

/** A row as the insert that would have brought it or, with `d`, as the delete that would have taken it away. */
export function encodeCurrentRow(row: CurrentRow, op: "i" | "d", initial?: JournalRecord["initial"]): string {
  const { routerId, incarnation: subscriptionIncarnation, queryId, sequence, position, name, json } = row;
  const [eventId, ts_ms] = [rowEventId(queryId, sequence, op, position), Math.round(row.at)];
  const payload = `${opened({ source: { queryId, ts_ms } })},"${op === "i" ? "after" : "before"}":${json}}`;
  const event = `${opened({ op, seq: sequence, ts_ms })},"payload":${payload}}`;
  const data = `${opened({ schemaVersion: 1, routerId, subscriptionIncarnation, eventId })},"event":${event}}`;
  return `${opened({ id: eventId, fingerprint: digest(`${subscriptionIncarnation} ${name}`), initial })},"data":${data}}`;
}

export interface ReplayedFor extends Pick<CurrentRow, "routerId" | "incarnation" | "queryId"> {
  readonly replayId: string;
  readonly isMissed: boolean;
}

/** A past change as its delivery had it. Its fingerprint, and so its idempotency key, is of the change and the replay. */
export function encodeReplayed(change: PastChange, recipient: ReplayedFor): string {
  const { routerId, incarnation: subscriptionIncarnation, queryId, replayId, isMissed } = recipient;
  const { op, position, before, after } = change;
  const seq = BigInt(change.sequence);
  const eventId = rowEventId(queryId, seq, op, position);
  const rows = (before === undefined ? "" : `,"before":${before}`) + (after === undefined ? "" : `,"after":${after}`);
  const payload = `${opened({ source: { queryId, ts_ms: change.sourceTimeMs } })}${rows}}`;
  const event = `${opened({ op, seq, ts_ms: Math.round(change.at) })},"payload":${payload}}`;
  const data = `${opened({ schemaVersion: 1, routerId, subscriptionIncarnation, eventId })},"event":${event}}`;
  const replay = isMissed ? { id: replayId, isMissed } : { id: replayId };
  return `${opened({ replay, id: eventId, fingerprint: digest(`${replayId} ${eventId} ${payload}`) })},"data":${data}}`;
}
