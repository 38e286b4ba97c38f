import { type AgentDelivery, decodeJson } from "@drasi-agent-router/contracts";
import { parseStoredItem } from "@drasi-agent-router/runtime";
import { fingerprintOf, type ValidMessage } from "./inbox-message.ts";

/** One entry of the journal. It keeps a CloudEvent's field names, so that it can be admitted again as it is. */
export interface JournalRecord {
  readonly id: string;
  readonly traceparent?: string;
  readonly drasidelivery?: string;
  readonly fingerprint: string;
  readonly isRedrive?: true;
  readonly data: AgentDelivery;
}

export function encodeRecord(
  { id, traceparent, drasidelivery, delivery, deliveryJson }: ValidMessage,
  marks: Pick<JournalRecord, "isRedrive"> = {},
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
