import { isDeepStrictEqual } from "node:util";
import type { WebhookSender, WebhookSendOutcome, WebhookSendRequest } from "@modelcontextprotocol/server/ext/events";
import type { ChangeLog, Selected } from "../../changes/change-log.ts";
import type { Selection } from "../../changes/selection.ts";
import { type ChangeEvents, eventsOf } from "./payload.ts";
import type { Progress } from "./webhook-store.ts";

export interface WebhookDeliveryOptions {
  readonly changes: ChangeLog;
  readonly selection: Selection;
  /** Aborts when the subscription ends or the server stops. */
  readonly signal: AbortSignal;
  /** An earlier process did not get to tell the endpoint of a gap. */
  readonly isGapOwed: boolean;
  readonly sender: WebhookSender;
  readonly hasAccess: () => boolean;
  /** Never rejects. `isUrgent` unless nothing was sent, so that a crash would only read the same changes again. */
  readonly onProgress: (progress: Progress, isUrgent: boolean) => Promise<void>;
}

/** The events that the SDK is sending. */
interface Batch {
  readonly from: string;
  readonly generation: number;
  readonly size: number;
  /** The IDs of those that the endpoint has not answered for. */
  readonly unanswered: Set<string>;
}

/**
 * As many as the SDK sends at once. It suspends a subscription after 100 failed POSTs, which a larger batch would reach
 * in a moment's outage of the endpoint.
 */
const batchSizeMax = 10;
/** The SDK gives up on an event at this status, and does not try again. */
const gone = 410;

/**
 * One webhook subscription's place in the history. The SDK keeps neither that nor an untold gap past its process. But a
 * batch that says `hasMore` is settled before it asks again, so each request shows how far the endpoint has got.
 */
export class WebhookDelivery {
  readonly #options: WebhookDeliveryOptions;
  #batch: Batch | undefined;
  #startCursor: string | undefined;
  #gapsFound = 0;
  #gapsTold = 0;
  #isAfterGap = false;

  constructor(options: WebhookDeliveryOptions) {
    this.#options = options;
  }

  /** Set by `start`. */
  get startCursor(): string | undefined {
    return this.#startCursor;
  }

  /** For a new subscription, whose client hears of a gap in the answer to its request. */
  async start(cursor: string | null): Promise<ChangeEvents> {
    const { changes, selection } = this.#options;
    const from = cursor ?? (await changes.end());
    const selected = await changes.select(from, selection, batchSizeMax);
    this.#startCursor = from;
    return cursor === null ? { events: [], cursor: from } : this.#begin(from, selected);
  }

  async next(cursor: string): Promise<ChangeEvents> {
    const { changes, selection, signal, isGapOwed, onProgress } = this.#options;
    // The SDK takes two truncated batches in a row for one gap, so an empty one goes between them.
    if (this.#isAfterGap) {
      this.#isAfterGap = false;
      return { events: [], cursor };
    }
    const settled = this.#batch;
    this.#batch = undefined;
    const hasLoss = Boolean(settled?.unanswered.size) || (isGapOwed && this.#gapsFound === 0);
    if (hasLoss) this.#gapsFound++;
    await onProgress({ cursor, isGapOwed: this.#gapsFound > this.#gapsTold }, Boolean(settled?.size));
    if (hasLoss) return { events: [], cursor, truncated: true };
    const selected = await changes.selectOrWait(cursor, selection, batchSizeMax, signal);
    if (selected.hasGap) this.#gapsFound++;
    return this.#begin(cursor, selected);
  }

  /** Sends one of the subscription's POSTs, and notes what the endpoint has taken. */
  async send(request: WebhookSendRequest): Promise<WebhookSendOutcome> {
    const { type, eventId, data } = JSON.parse(request.body) as { type?: string; eventId?: string; data?: unknown };
    const [batch, gapsFound] = [this.#batch, this.#gapsFound];
    // A retry may come minutes later. The event stays unanswered, so the endpoint is told of a gap in its place.
    if (eventId !== undefined && !(await this.#isStillShown(eventId, data))) return { status: gone, body: "" };
    const outcome = await this.#options.sender(request);
    const status = "status" in outcome ? outcome.status : 0;
    const isTaken = status >= 200 && status < 300;
    if (eventId !== undefined && (isTaken || status === gone)) batch?.unanswered.delete(eventId);
    if (type === "gap" && isTaken) this.#gapsTold = Math.max(this.#gapsTold, gapsFound);
    return outcome;
  }

  #begin(from: string, selected: Selected): ChangeEvents {
    const events = eventsOf(selected);
    const unanswered = new Set(events.map(({ eventId }) => eventId));
    this.#batch = { from, generation: this.#options.changes.generation, size: events.length, unanswered };
    this.#isAfterGap = selected.hasGap;
    const hasMore = selected.hasMore || events.length > 0;
    return { events, cursor: selected.cursor, truncated: selected.hasGap, hasMore };
  }

  /** False once its row has been forgotten, a column of it redacted, or access taken away. */
  async #isStillShown(eventId: string, data: unknown): Promise<boolean> {
    const { changes, selection, hasAccess } = this.#options;
    const batch = this.#batch;
    if (!batch || !hasAccess()) return false;
    if (batch.generation === changes.generation) return true;
    const shown = eventsOf(await changes.select(batch.from, selection, batchSizeMax));
    return shown.some((event) => event.eventId === eventId && isDeepStrictEqual(event.data, data));
  }
}
