import { isUtf8 } from "node:buffer";
import {
  AgentDelivery,
  ContractError,
  decodeJson,
  encodeJson,
  type JsonValue,
  parse,
  type Row,
} from "@drasi-agent-router/contracts";
import { digest } from "../digest.ts";
import { deliveryNumberPattern } from "./receipt.ts";

export interface ValidMessage {
  readonly valid: true;
  /** The CloudEvent's `id`, or a hash of the message if it has none. */
  readonly id: string;
  readonly traceparent: string | undefined;
  /** Its run and number, if the router gave them. */
  readonly drasidelivery: string | undefined;
  readonly delivery: AgentDelivery;
  /** JSON that `decodeJson` reads as `delivery`. */
  readonly deliveryJson: string;
}

export interface InvalidMessage {
  readonly valid: false;
  readonly id: string;
  readonly reason: "malformed" | "unsupported_version" | "wrong_router";
  readonly detail: string;
}

/** Reads the CloudEvent that arrived on an inbox. */
export function readInboxMessage(body: Buffer, routerId: string): ValidMessage | InvalidMessage {
  let envelope: Row | undefined;
  const id = (): string => (typeof envelope?.id === "string" && envelope.id !== "" ? envelope.id : digest(body));
  const invalid = (reason: InvalidMessage["reason"], detail: string): InvalidMessage => ({
    valid: false,
    id: id(),
    reason,
    detail,
  });
  if (!isUtf8(body)) return invalid("malformed", "The message is not UTF-8.");
  try {
    const text = body.toString();
    const split = splitAtData(text);
    envelope = split?.envelope ?? asObject(decodeJson(text));
    if (!asObject(envelope?.data)) return invalid("malformed", "The message is not a CloudEvent with JSON data.");
    const delivery = parse(AgentDelivery, envelope?.data);
    if (delivery.routerId !== routerId) return invalid("wrong_router", "The delivery names another router.");
    const traceparent = typeof envelope?.traceparent === "string" ? envelope.traceparent.slice(0, 55) : undefined;
    const deliveryJson = split && hasPlainNumbers(split.envelope.data) ? split.dataJson : encodeJson(delivery);
    const number = envelope?.drasidelivery;
    const drasidelivery = typeof number === "string" && deliveryNumberPattern.test(number) ? number : undefined;
    return { valid: true, id: id(), traceparent, drasidelivery, delivery, deliveryJson };
  } catch (error) {
    if (!(error instanceof ContractError)) throw error;
    const version = asObject(envelope?.data)?.schemaVersion;
    return invalid(typeof version === "number" && version !== 1 ? "unsupported_version" : "malformed", error.message);
  }
}

/**
 * What makes two deliveries the same change. The event ID is not enough, since Drasi can reuse a sequence.
 * Fingerprints are stored, so the text must stay what `encodeJson` with `sortKeys` gives for
 * `[subscriptionIncarnation, eventId, event.payload]`. Writing it out here takes less than half the time.
 */
export function fingerprintOf({ subscriptionIncarnation, eventId, event: { payload } }: AgentDelivery): string {
  const after = "after" in payload ? `"after":${sortedRowJson(payload.after)},` : "";
  const before = "before" in payload ? `"before":${sortedRowJson(payload.before)},` : "";
  const source = `"source":{"queryId":${JSON.stringify(payload.source.queryId)},"ts_ms":${payload.source.ts_ms}}`;
  return digest(`[${JSON.stringify(subscriptionIncarnation)},${JSON.stringify(eventId)},{${after}${before}${source}}]`);
}

/** The columns of the last row that was written. The next row nearly always has the same. */
let layout = { columns: [] as string[], sorted: [] as { column: string; label: string }[] };
const sortKeys = { sortKeys: true };

function sortedRowJson(row: Row): string {
  const columns = Object.keys(row);
  if (columns.length !== layout.columns.length || columns.some((column, at) => column !== layout.columns[at])) {
    const labelled = (column: string, at: number) => ({
      column,
      label: `${at > 0 ? "," : ""}${JSON.stringify(column)}:`,
    });
    layout = { columns, sorted: columns.toSorted().map(labelled) };
  }
  let fields = "";
  for (const { column, label } of layout.sorted) fields += label + encodeJson(row[column], sortKeys);
  return `{${fields}}`;
}

const dataLabel = ',"data":';

/**
 * Decodes a message whose last field is `data`, as our router's are, and keeps that field's text so that it need not be
 * encoded again. Gives nothing for any other message. If both halves are JSON, the split fell between whole fields.
 */
function splitAtData(text: string): { envelope: Row; dataJson: string } | undefined {
  const labelAt = text.indexOf(dataLabel);
  if (labelAt < 0 || !text.endsWith("}")) return undefined;
  const dataJson = text.slice(labelAt + dataLabel.length, -1);
  try {
    const envelope = decodeJson(`${text.slice(0, labelAt)}${dataLabel}0}`) as Row;
    // The brackets count as the envelope's level of nesting.
    const values = decodeJson(`[${dataJson}]`) as JsonValue[];
    if (values.length !== 1) return undefined;
    envelope.data = values[0] as JsonValue;
    return { envelope, dataJson };
  } catch {
    return undefined;
  }
}

/** `parse` accepts a version of `1.0` and a sequence or time of `-0`, and gives 1 and 0 for them. */
function hasPlainNumbers(validData: unknown): boolean {
  const { schemaVersion, event } = validData as AgentDelivery;
  const numbers = [schemaVersion, event.seq, event.ts_ms, event.payload.source.ts_ms];
  return numbers.every((each) => typeof each !== "object");
}

function asObject(value: JsonValue | undefined): Row | undefined {
  return typeof value === "object" && value !== null && !Array.isArray(value) ? (value as Row) : undefined;
}
