import { type NewDeadLetter, StorageError } from "@drasi-agent-router/runtime";

/** What the drainer needs to know of a message that this router once spliced. */
export interface HeldDelivery {
  /** The CloudEvent's `id`. */
  readonly id: string;
  /** The same for all deliveries of one packed event to one inbox. */
  readonly packedEvent: string;
  readonly queryId: string;
  readonly incarnation: string;
  readonly eventId: string;
}

interface Envelope {
  readonly id: string;
  readonly data: {
    readonly subscriptionIncarnation: string;
    readonly eventId: string;
    readonly event: { readonly payload: { readonly source: { readonly queryId: string } } };
  };
}

export function readHeldDelivery(message: string): HeldDelivery {
  try {
    const { id, data }: Envelope = JSON.parse(message);
    const { eventId, subscriptionIncarnation: incarnation, event } = data;
    const packedEvent = id.slice(0, id.lastIndexOf("-"));
    return { id, packedEvent, eventId, incarnation, queryId: event.payload.source.queryId };
  } catch {
    throw new StorageError("corrupt", "A delivery in an outbox is damaged. It was left as it is.");
  }
}

/** Some brokers drop a CloudEvent whose `id` they have seen. The splicer puts that first but for `specversion`. */
export function underNewId(message: string, token: string): string {
  return message.replace('"id":"', `"id":"${token}-`);
}

export type OutboxFailure = "outbox_full" | "outboxes_full" | "outbox_expired" | "too_large";

export function deadLetterOf(message: string, reason: OutboxFailure, detail: string): NewDeadLetter {
  const { queryId, eventId } = readHeldDelivery(message);
  return { queryId, eventId, reason, detail, original: message };
}
