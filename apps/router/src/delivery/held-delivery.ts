import { type NewDeadLetter, StorageError } from "@drasi-agent-router/runtime";
import { z } from "zod";
import { cloudEventOf, readWholeDelivery } from "./cloud-event.ts";

/** A delivery in an outbox. */
export interface HeldDelivery {
  readonly queryId: string;
  readonly incarnation: string;
  readonly eventId: string;
  /** The same for all deliveries of one packed event to one inbox. */
  readonly packedEvent: string;
  readonly routedAt: number;
  /** What `cloudEventOf` takes. */
  readonly members: string;
}

const headingSchema = z.tuple([z.string(), z.string(), z.string(), z.string(), z.number()]);

/** A line with a JSON array, then the delivery's text. */
export function encodeHeld({ queryId, incarnation, eventId, packedEvent, routedAt, members }: HeldDelivery): string {
  return `${JSON.stringify([queryId, incarnation, eventId, packedEvent, routedAt])}\n${members}`;
}

export function decodeHeld(item: string): HeldDelivery {
  if (!item.startsWith("[")) return fromVersion1(item);
  const end = item.indexOf("\n");
  try {
    const [queryId, incarnation, eventId, packedEvent, routedAt] = headingSchema.parse(JSON.parse(item.slice(0, end)));
    return { queryId, incarnation, eventId, packedEvent, routedAt, members: item.slice(end + 1) };
  } catch {
    throw new StorageError("corrupt", "A delivery in an outbox is damaged. It was left as it is.");
  }
}

/** Such an item is a whole CloudEvent, whose `id` is its packed event's and then its place there. */
function fromVersion1(item: string): HeldDelivery {
  const { id, ...delivery } = readWholeDelivery(item);
  return { ...delivery, packedEvent: id.slice(0, id.lastIndexOf("-")) };
}

export type OutboxFailure = "outbox_full" | "outboxes_full" | "outbox_expired" | "too_large";

export function deadLetterOf(held: HeldDelivery, reason: OutboxFailure, detail: string): NewDeadLetter {
  const { queryId, eventId, packedEvent, members } = held;
  return { queryId, eventId, reason, detail, original: cloudEventOf(`${packedEvent}-${eventId}`, members) };
}
