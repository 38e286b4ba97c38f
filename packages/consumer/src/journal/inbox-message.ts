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

export interface ValidMessage {
  readonly valid: true;
  /** The CloudEvent's `id`, or a hash of the message if it has none. */
  readonly id: string;
  readonly traceparent: string | undefined;
  readonly delivery: AgentDelivery;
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
    envelope = asObject(decodeJson(body.toString()));
    if (!asObject(envelope?.data)) return invalid("malformed", "The message is not a CloudEvent with JSON data.");
    const delivery = parse(AgentDelivery, envelope?.data);
    if (delivery.routerId !== routerId) return invalid("wrong_router", "The delivery names another router.");
    const traceparent = typeof envelope?.traceparent === "string" ? envelope.traceparent.slice(0, 55) : undefined;
    return { valid: true, id: id(), traceparent, delivery };
  } catch (error) {
    if (!(error instanceof ContractError)) throw error;
    const version = asObject(envelope?.data)?.schemaVersion;
    return invalid(typeof version === "number" && version !== 1 ? "unsupported_version" : "malformed", error.message);
  }
}

/** What makes two deliveries the same change. The event ID is not enough, since Drasi can reuse a sequence. */
export function fingerprintOf({ subscriptionIncarnation, eventId, event }: AgentDelivery): string {
  return digest(encodeJson([subscriptionIncarnation, eventId, event.payload], { sortKeys: true }));
}

function asObject(value: JsonValue | undefined): Row | undefined {
  return typeof value === "object" && value !== null && !Array.isArray(value) ? (value as Row) : undefined;
}
