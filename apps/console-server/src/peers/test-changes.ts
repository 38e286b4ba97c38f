import { randomUUID } from "node:crypto";
import { CallError, type ConsoleApi } from "@drasi-agent-router/admin";
import { rowEventId } from "@drasi-agent-router/contracts";
import { eventRoute, packChanges, readPackedEvent, wrapPackedEvent } from "@drasi-agent-router/reaction";
import { type Backend, CodedError } from "@drasi-agent-router/runtime";

export type TestChangeSender = (change: ConsoleApi["sendTestChange"]["request"]) => Promise<string>;

/** Sends one change as a source would, to the router that shares the backend. Resolves with its event ID. */
export function testChangeSender(backend: Backend, routerId: string): TestChangeSender {
  let sequence = 0;
  return async ({ query_id: queryId, before, after }) => {
    if (before === undefined && after === undefined)
      throw invalid("Give the row after the change, before it, or both.");
    for (const [name, row] of Object.entries({ before, after })) {
      if (row !== undefined && !isJsonObject(row)) throw invalid(`${name}: must be a JSON object, such as {"id": 7}.`);
    }
    const sourceTimeMs = backend.clock.now();
    sequence = Math.max(sequence + 1, sourceTimeMs);
    const eventId = rowEventId(
      queryId,
      BigInt(sequence),
      before === undefined ? "i" : after === undefined ? "d" : "u",
      0,
    );
    const json = packChanges({ queryId, sequence, sourceTimeMs, changes: [{ before, after }] });
    const body = wrapPackedEvent({ id: randomUUID(), queryId, json });
    // The router would keep a bad event as a dead letter, and would not say why.
    const event = readPackedEvent(Buffer.from(body), queryId);
    if (event.kind === "refused") throw invalid(event.detail);
    const path = eventRoute(queryId) as `/${string}`;
    const answer = await backend.postToRouter?.({ routerId, path, body, timeoutMs: 60_000 });
    if (answer?.status === 200 && JSON.parse(answer.body).status === "SUCCESS") return eventId;
    throw new CallError(502, { code: "not_accepted", message: "The router did not take the change. See its log." });
  };
}

const invalid = (message: string): CodedError => new CodedError("invalid_arguments", message);

function isJsonObject(text: string): boolean {
  try {
    const value: unknown = JSON.parse(text);
    return typeof value === "object" && value !== null && !Array.isArray(value);
  } catch {
    return false;
  }
}
