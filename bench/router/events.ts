import { eventRoute, wrapPackedEvent } from "@drasi-agent-router/reaction";
import { httpPost } from "./wire.ts";

/** At the default size, a delivery of it is about 700 bytes. */
export function row(index: number, bytes = 128): string {
  const head = `{"parcelId":${9007199254740993n + BigInt(index)},"depot":"King's Lynn","weightKg":25.0,"note":"`;
  return `${head.padEnd(bytes - 2, "left at the side door ")}"}`;
}

export function rows(count: number, bytes?: number): string[] {
  return Array.from({ length: count }, (_, index) => row(index, bytes));
}

/** A packed event that inserts the rows. */
export function packedEventJson(queryId: string, added: readonly string[], sequence: number): string {
  return [
    `{"kind":"change","queryId":"${queryId}","sequence":${sequence},"sourceTimeMs":1790000000000`,
    `"addedResults":[${added.join(",")}],"updatedResults":[],"deletedResults":[]`,
    `"metadata":{"tracking":{"query":{"dequeue_ns":1790000000000000001,"queryEnd_ns":1790000000000000002}}}}`,
  ].join(",");
}

/** The request by which a sidecar would deliver that event. */
export function eventRequest(queryId: string, added: readonly string[], sequence: number): Buffer {
  const json = packedEventJson(queryId, added, sequence);
  return httpPost(eventRoute(queryId), wrapPackedEvent({ id: `event-${sequence}`, queryId, json }));
}

const firstSequence = 1_000_000_000;

/** Gives one event again and again under a rising sequence, which it writes in place so as to cost nothing. */
export function eventSeries(queryId: string, added: readonly string[]): () => Buffer {
  const request = eventRequest(queryId, added, firstSequence);
  const at = request.indexOf(`"sequence":`) + `"sequence":`.length;
  let sequence = firstSequence;
  return () => {
    request.write(`${sequence++}`, at);
    return request;
  };
}
