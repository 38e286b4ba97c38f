import { type AgentDelivery, decodeJson, encodeJson } from "@drasi-agent-router/contracts";
import { fingerprintOf, type ValidMessage } from "./inbox-message.ts";

/** One entry of the journal. It keeps a CloudEvent's field names, so that it can be admitted again as it is. */
export interface JournalRecord {
  readonly id: string;
  readonly traceparent?: string;
  readonly fingerprint: string;
  readonly isRedrive?: true;
  readonly data: AgentDelivery;
}

export function encodeRecord(
  { id, traceparent, delivery }: ValidMessage,
  marks: Pick<JournalRecord, "isRedrive"> = {},
): string {
  return encodeJson({
    id,
    ...(traceparent && { traceparent }),
    fingerprint: fingerprintOf(delivery),
    ...marks,
    data: delivery,
  });
}

export function decodeRecord(text: string, numbers: "value" | "text"): JournalRecord {
  return decodeJson(text, { numbers }) as unknown as JournalRecord;
}
