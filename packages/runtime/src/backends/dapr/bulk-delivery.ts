import { callerOf, type HttpRequest, type HttpResponse, jsonResponse } from "../../ports/http.ts";
import type { Disposition } from "../../ports/messaging.ts";
import { daprStatus, type Receiver } from "../hosted-service.ts";
import { readBulkEntries } from "./bulk-entries.ts";

/** Past this, the rest of a call is left unread until the messages so far have been handled. */
const heldBytesMax = 32 * 1024 * 1024;

/**
 * Handles a sidecar's bulk call, or returns undefined for other requests. A sidecar names the component in a header of
 * both kinds of delivery, but sends a single one as `application/cloudevents+json`.
 */
export function takeBulkDelivery(
  receiver: Receiver,
  headers: HttpRequest["headers"],
  body: AsyncIterable<Buffer>,
): Promise<HttpResponse> | undefined {
  const isBulk = headers.pubsubname !== undefined && headers["content-type"] === "application/json";
  return isBulk && callerOf({ headers }) === undefined ? deliverEntries(receiver, body) : undefined;
}

async function deliverEntries(
  { subscription, deliver }: Receiver,
  chunks: AsyncIterable<Buffer>,
): Promise<HttpResponse> {
  const statuses: Promise<{ entryId: string; status: string }>[] = [];
  let heldBytes = 0;
  for await (const { entryId, body } of readBulkEntries(chunks, subscription.bodyBytesMax)) {
    if (!body) subscription.onOversize?.();
    const outcome = body ? deliver(body) : Promise.resolve<Disposition>("reject");
    statuses.push(outcome.then((disposition) => ({ entryId, status: daprStatus[disposition] })));
    heldBytes += body?.length ?? 0;
    if (heldBytes < heldBytesMax) continue;
    await Promise.all(statuses);
    heldBytes = 0;
  }
  return jsonResponse(200, { statuses: await Promise.all(statuses) });
}
