import { check } from "./check.ts";
import { type AgentDelivery, NonEmptyString, Operation, Sequence } from "./generated/models.ts";
import { integerDigitsMax } from "./json-value.ts";

/** Names one change. `position` is the row's index in its own array of the packed event, before any filtering. */
export function rowEventId(
  queryId: string,
  sequence: number | bigint,
  op: Operation,
  position: number | bigint,
): string {
  const prefix = eventIdPrefix(
    check(NonEmptyString, queryId, "/queryId"),
    check(Sequence, sequence, "/sequence"),
    check(Operation, op, "/op"),
  );
  return `${prefix}${check(Sequence, position, "/position")}`;
}

const plainPosition = new RegExp(`^(?:0|[1-9]\\d{0,${integerDigitsMax - 1}})$`);

export function eventIdMatchesEvent({ eventId, event }: AgentDelivery): boolean {
  const prefix = eventIdPrefix(event.payload.source.queryId, event.seq, event.op);
  return eventId.startsWith(prefix) && plainPosition.test(eventId.slice(prefix.length));
}

function eventIdPrefix(queryId: string, sequence: number | bigint, op: Operation): string {
  // encodeURIComponent spares five characters that the protocol encodes.
  const query = encodeURIComponent(queryId).replace(
    /[!'()*]/g,
    (character) => `%${character.charCodeAt(0).toString(16).toUpperCase()}`,
  );
  return `drasi:v1:${query}:${sequence}:${op}:`;
}
