import { StorageError } from "@drasi-agent-router/runtime";

const opening = '{"specversion":"1.0","id":"';

/**
 * A delivery gets its `id` only as it is published. `members` is the rest of its JSON: from the comma after the `id` to
 * the closing brace. The `id` must need no escaping.
 */
export function cloudEventOf(id: string, members: string): string {
  return `${opening}${id}"${members}`;
}

export interface WholeDelivery {
  readonly id: string;
  readonly members: string;
  readonly queryId: string;
  readonly incarnation: string;
  readonly eventId: string;
  readonly routedAt: number;
}

/** Undoes `cloudEventOf`, for what is stored whole: a dead letter, and an item of a version 1 outbox. */
export function readWholeDelivery(message: string): WholeDelivery {
  try {
    const { id, data } = JSON.parse(message);
    const { eventId, subscriptionIncarnation: incarnation, event } = data;
    const members = message.slice(cloudEventOf(id, "").length);
    return { id, members, eventId, incarnation, queryId: event.payload.source.queryId, routedAt: event.ts_ms };
  } catch {
    throw new StorageError("corrupt", "A stored delivery is damaged. It was left as it is.");
  }
}
