import { type Clock, describeError, monotonicMs, type Storage, sleep } from "@drasi-agent-router/runtime";
import {
  type EventContext,
  EventsError,
  WEBHOOK_SUBSCRIPTION_ID_HEADER,
  type WebhookSender,
  type WebhookSubscriptionRecord,
  type WebhookSubscriptionStore,
} from "@modelcontextprotocol/server/ext/events";
import { nodeWebhookSender } from "@modelcontextprotocol/server/ext/events/node";
import type { Selection } from "../../changes/selection.ts";
import type { AccessHost } from "../access.ts";
import { type Auth, maySee, type Principal } from "../auth.ts";
import type { ChangeEvents } from "./payload.ts";
import { WebhookDelivery } from "./webhook-delivery.ts";
import { type Progress, type StoredWebhook, WebhookStore } from "./webhook-store.ts";

export interface WebhooksOptions extends Pick<AccessHost, "feed" | "log"> {
  readonly storage: Storage;
  readonly auth: Auth;
  readonly subscriptionsMax: number;
}

/** How often to store a cursor that has passed only changes that the filter left out. */
const idleSaveEveryMs = 30_000;

/** The SDK asks again straight after a failure. */
export const failurePauseMs = 1_000;

/** The SDK sets this time by the system's clock. */
const hasExpired = ({ expiresAt }: WebhookSubscriptionRecord): boolean => expiresAt <= Date.now();

export const queryNotFound = (): EventsError => new EventsError("notFound", "Query not found", { kind: "event" });

/** The store and the sender that the SDK is given, and what each subscription needs to outlive the process. */
export class Webhooks implements WebhookSubscriptionStore {
  readonly #options: WebhooksOptions;
  readonly #store: WebhookStore;
  readonly #sender = nodeWebhookSender();
  readonly #deliveries = new Map<string, { readonly delivery: WebhookDelivery; readonly end: () => void }>();
  /** The `events/subscribe` requests under way. The SDK passes on only a principal's name. */
  readonly #requests = new Set<{ readonly principal: Principal; readonly queryId: string }>();
  #isRunning = false;

  constructor(options: WebhooksOptions) {
    this.#options = options;
    this.#store = new WebhookStore(options.storage, options.log);
  }

  /** Loads the stored subscriptions. `resume` has the SDK take one up, and gives false if it would not. */
  async start(resume: (webhook: StoredWebhook) => Promise<boolean>): Promise<void> {
    await this.#store.load();
    this.#isRunning = true;
    for (const webhook of Array.from(this.#store.all.values())) {
      const { record, credential } = webhook;
      const isValid = !hasExpired(record) && credential === this.#options.auth.credentialOf(record.principal);
      if (isValid && (await resume(webhook))) continue;
      await this.#store.delete(record.id);
      this.#audit(hasExpired(record) ? "expire" : "revoke", record);
    }
  }

  /** The SDK cannot be stopped. It lets go of each subscription when it finds no record of it. */
  async stop(): Promise<void> {
    this.#isRunning = false;
    for (const { end } of this.#deliveries.values()) end();
    await this.#store.settled();
  }

  /** Runs a subscribe or a refresh by a principal that may see the query. */
  async subscribing<Result>(principal: Principal, queryId: string, serve: () => Promise<Result>): Promise<Result> {
    const request = { principal, queryId };
    this.#requests.add(request);
    return serve().finally(() => this.#requests.delete(request));
  }

  async check(context: EventContext, selection: Selection, cursor: string | null): Promise<ChangeEvents> {
    const { subscriptionId: id } = context;
    const stored = this.#store.all.get(id);
    const delivery = this.#deliveries.get(id)?.delivery ?? this.#newDelivery(context, selection);
    const found = await (stored ? delivery.next(cursor ?? stored.cursor) : delivery.start(cursor));
    if (!this.#hasAccess(context)) throw queryNotFound();
    return found;
  }

  readonly send: WebhookSender = async (request) => {
    if (!this.#isRunning) return { error: "connection_refused" };
    const known = this.#deliveries.get(request.headers[WEBHOOK_SUBSCRIPTION_ID_HEADER] ?? "");
    return known ? known.delivery.send(request) : this.#sender(request);
  };

  async get(id: string): Promise<WebhookSubscriptionRecord | undefined> {
    const record = this.#isRunning ? this.#store.all.get(id)?.record : undefined;
    if (!record || !hasExpired(record)) return record;
    // Left to the SDK, it would queue a delete at each check for as long as the store is down.
    this.#store.expire(record);
    this.#audit("expire", record);
    return undefined;
  }

  async put(record: WebhookSubscriptionRecord): Promise<void> {
    const { auth, subscriptionsMax: max } = this.#options;
    const grants = this.#requestedGrants(record.principal, record.name);
    // With no request it is being resumed, which must not lengthen its life.
    if (!grants) return;
    const stored = this.#store.all.get(record.id);
    // The SDK's own count leaves out those that were resumed.
    if (!stored && this.#store.all.size >= max) {
      throw new EventsError("resourceExhausted", "Subscription limit reached", { limit: "subscriptions", max });
    }
    const cursor = stored?.cursor ?? this.#deliveries.get(record.id)?.delivery.startCursor;
    if (cursor === undefined) throw new Error("The subscription has ended. Subscribe again.");
    const credential = auth.credentialOf(record.principal) ?? "";
    await this.#forClient(this.#store.put({ record, grants, credential, cursor, isGapOwed: false }));
  }

  delete(id: string): Promise<boolean> {
    return this.#forClient(this.#store.delete(id));
  }

  async *listByName(name: string): AsyncIterable<WebhookSubscriptionRecord> {
    for (const { record } of this.#store.all.values()) if (record.name === name) yield record;
  }

  #newDelivery(context: EventContext, selection: Selection): WebhookDelivery {
    const { subscriptionId: id, name } = context;
    const ended = new AbortController();
    const end = (): void => {
      ended.abort();
      if (this.#deliveries.get(id)?.delivery === delivery) this.#deliveries.delete(id);
    };
    const delivery = new WebhookDelivery({
      changes: this.#options.feed.changes(name),
      selection,
      signal: ended.signal,
      isGapOwed: this.#store.all.get(id)?.isGapOwed ?? false,
      sender: this.#sender,
      hasAccess: () => this.#hasAccess(context),
      onProgress: this.#progressSaver(id, this.#options.storage.clock),
    });
    this.#deliveries.set(id, { delivery, end });
    context.signal.addEventListener("abort", end, { once: true });
    if (!this.#isRunning) end();
    return delivery;
  }

  #progressSaver(id: string, clock: Clock): (progress: Progress, isUrgent: boolean) => Promise<void> {
    let savedAtMs = monotonicMs(clock);
    return async (progress, isUrgent) => {
      const stored = this.#store.all.get(id);
      if (!stored || !this.#isRunning) return;
      const isDue = isUrgent || monotonicMs(clock) - savedAtMs >= idleSaveEveryMs;
      if (stored.isGapOwed === progress.isGapOwed && !(isDue && stored.cursor !== progress.cursor)) return;
      savedAtMs = monotonicMs(clock);
      await this.#store.saveProgress(id, progress).catch((error: unknown) => {
        const fields = { queryId: stored.record.name, cause: describeError(error) };
        this.#options.log.warn(fields, "Could not store a webhook's cursor. A restart would send some events again.");
      });
    };
  }

  #audit(event: string, { principal, name }: WebhookSubscriptionRecord): void {
    this.#options.log.info({ audit: event, principal, transport: "webhook", queryId: name }, "MCP audit");
  }

  #hasAccess({ subscriptionId, principal, name }: EventContext): boolean {
    const grants = this.#store.all.get(subscriptionId)?.grants ?? this.#requestedGrants(principal, name);
    return grants !== undefined && maySee({ grants }, this.#options.feed.queries.get(name));
  }

  #requestedGrants(name: string | null, queryId: string): readonly string[] | undefined {
    return [...this.#requests].find((each) => each.principal.name === name && each.queryId === queryId)?.principal
      .grants;
  }

  /** The SDK sends an error's message to the client, and a store's may name its keys. */
  #forClient<Result>(write: Promise<Result>): Promise<Result> {
    return write.catch(async (error: unknown) => {
      this.#options.log.error({ cause: describeError(error) }, "Could not store a webhook subscription.");
      await sleep(this.#options.storage.clock, failurePauseMs);
      throw new Error("The subscription could not be stored. Try again.");
    });
  }
}
