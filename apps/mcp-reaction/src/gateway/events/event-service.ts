import { InvalidCursorError } from "@drasi-agent-router/reaction";
import { describeError, type Storage, sleep } from "@drasi-agent-router/runtime";
import { type JSONRPCRequest, McpServer, type Server } from "@modelcontextprotocol/server";
import {
  type CheckContext,
  type EventContext,
  type EventHandle,
  EventsError,
  EventsExtension,
  type ListEventsResult,
} from "@modelcontextprotocol/server/ext/events";
import { z } from "zod";
import { type Selection, selectionFields } from "../../changes/selection.ts";
import { type AccessHost, checkAccess } from "../access.ts";
import { type Auth, maySee, type Principal } from "../auth.ts";
import { serverInfo } from "../server-info.ts";
import type { GatewaySettings } from "../settings.ts";
import { type ChangeEvents, eventsOf, payloadSchema } from "./payload.ts";
import { resumeWebhook } from "./resume.ts";
import { failurePauseMs, queryNotFound, Webhooks } from "./webhooks.ts";

export interface EventServiceOptions extends AccessHost {
  readonly settings: GatewaySettings;
  readonly auth: Auth;
  /** For webhook subscriptions. */
  readonly storage: Storage;
}

const inputSchema = z.strictObject(selectionFields);
const nextPollMs = 2_000;
const eventsPerCheck = 100;

/** Serves each query as an MCP event type of the same name, from the query's history. */
export class EventService {
  readonly #options: EventServiceOptions;
  readonly #extension: EventsExtension;
  readonly #webhooks: Webhooks;
  readonly #types = new Map<string, EventHandle>();
  /** The signals of the streams that have had their first answer. */
  readonly #openStreams = new WeakSet<AbortSignal>();

  constructor(options: EventServiceOptions) {
    const { settings, log } = options;
    this.#options = options;
    this.#webhooks = new Webhooks({ ...options, subscriptionsMax: settings.eventSubscriptionsMax });
    this.#extension = new EventsExtension({
      getPrincipal: ({ http }) => http?.authInfo?.clientId ?? null,
      maxSubscriptions: settings.eventSubscriptionsMax,
      heartbeatMs: settings.heartbeatMs,
      // The waiting is done in `check`, which returns as soon as there is a change.
      checkIntervalMs: 1,
      webhookTtlMs: settings.webhookTtlMs,
      webhookSender: this.#webhooks.send,
      webhookStore: this.#webhooks,
      trustedOrigins: settings.webhookTrustedOrigins,
      onerror(error) {
        // These name a subscription and an event by their IDs alone.
        const isAbandonment = /^webhook subscription \S+ abandoned /.test(error.message);
        log.warn({ cause: isAbandonment ? error.message : describeError(error) }, "An MCP event was not delivered.");
      },
    });
  }

  /** Takes up the stored webhook subscriptions. Call `followQueries` first. */
  start(): Promise<void> {
    const newServer = (): McpServer => new McpServer(serverInfo, { extensions: [this.#extension] });
    return this.#webhooks.start((webhook) => resumeWebhook(newServer, webhook));
  }

  stop(): Promise<void> {
    return this.#webhooks.stop();
  }

  followQueries(): void {
    const { queries } = this.#options.feed;
    for (const [id, type] of this.#types) {
      if (queries.has(id)) continue;
      type.remove();
      this.#types.delete(id);
    }
    for (const { id, title, description: details } of queries.values()) {
      const description = `A row enters, changes in or leaves the result of: ${title}${details ? `\n${details}` : ""}`;
      const known = this.#types.get(id);
      if (known) known.update({ description });
      else this.#types.set(id, this.#register(id, description));
    }
  }

  /** A server for one request, on which the principal finds only the event types that it may see. */
  serverFor(principal: Principal): McpServer {
    const mcp = new McpServer(serverInfo, { extensions: [this.#extension] });
    this.#guard(mcp.server, principal);
    return mcp;
  }

  #guard(server: Server, principal: Principal): void {
    const { feed, log } = this.#options;
    const queryOf = ({ params }: JSONRPCRequest): string => {
      if (typeof params?.name !== "string") throw new EventsError("invalidParams", "name must be a query's ID.");
      if (!checkAccess(this.#options, principal, params.name)) throw queryNotFound();
      return params.name;
    };
    server.use("events/list", async (request, context, next) => {
      log.info({ audit: "list", principal: principal.name }, "MCP audit");
      const result = (await next(request, context)) as ListEventsResult;
      return { ...result, events: result.events.filter(({ name }) => maySee(principal, feed.queries.get(name))) };
    });
    server.use("events/poll", async (request, context, next) => {
      queryOf(request);
      const result = await next(request, context);
      // Access may have been taken away during the read.
      queryOf(request);
      return result;
    });
    server.use("events/subscribe", (request, context, next) =>
      this.#webhooks.subscribing(principal, queryOf(request), () =>
        next(this.#endingWith(principal, request), context),
      ),
    );
    for (const method of ["events/stream", "events/unsubscribe"]) {
      server.use(method, (request, context, next) => {
        queryOf(request);
        return next(request, context);
      });
    }
  }

  /** Asks for a subscription that ends with the principal's token. The SDK grants no less than a minute. */
  #endingWith({ expiresAtMs }: Principal, request: JSONRPCRequest): JSONRPCRequest {
    const asked = request.params?.ttlMs ?? Number.POSITIVE_INFINITY;
    if (expiresAtMs === undefined || typeof asked !== "number") return request;
    const leftMs = Math.max(1, Math.floor(expiresAtMs - this.#options.storage.clock.now()));
    return { ...request, params: { ...request.params, ttlMs: Math.min(asked, leftMs) } };
  }

  #register(queryId: string, description: string): EventHandle {
    const audit = (event: string) => (context: EventContext) => {
      const who = { principal: context.principal ?? undefined, transport: context.mode };
      this.#options.log.info({ audit: event, ...who, queryId }, "MCP audit");
    };
    return this.#extension.registerEvent(queryId, {
      description,
      inputSchema,
      payloadSchema,
      onSubscribe: audit("subscribe"),
      onUnsubscribe: audit("unsubscribe"),
      check: (context, selection, cursor) => this.#check(context, selection, cursor),
    });
  }

  async #check(context: CheckContext, selection: Selection, cursor: string | null): Promise<ChangeEvents> {
    const { feed, counters, storage } = this.#options;
    try {
      const found = await (context.mode === "webhook"
        ? this.#webhooks.check(context, selection, cursor)
        : this.#read(context, selection, cursor));
      counters.notifications += found.events.length;
      if (found.truncated) counters.gaps++;
      return found;
    } catch (error) {
      if (error instanceof EventsError) throw error;
      if (error instanceof InvalidCursorError) throw new EventsError("invalidParams", error.message);
      if (!feed.queries.has(context.name)) throw queryNotFound();
      if (context.mode !== "poll") await sleep(storage.clock, failurePauseMs, context.signal);
      throw new Error("The query's changes could not be read. The server's log says why.");
    }
  }

  async #read(context: CheckContext, selection: Selection, cursor: string | null): Promise<ChangeEvents> {
    const { name, mode, signal, maxEvents = eventsPerCheck } = context;
    const changes = this.#options.feed.changes(name);
    const mayWait = this.#openStreams.has(signal);
    if (mode === "push") this.#openStreams.add(signal);
    if (cursor === null) return { events: [], cursor: await changes.end(), nextPollMs };
    const selected = await (mayWait
      ? changes.selectOrWait(cursor, selection, maxEvents, signal)
      : changes.select(cursor, selection, maxEvents));
    const { hasGap, hasMore } = selected;
    return {
      events: eventsOf(selected),
      cursor: selected.cursor,
      truncated: hasGap,
      // The SDK's server and client take truncated pages in a row for one gap, unless `hasMore` is false between them.
      hasMore: hasMore && !hasGap,
      nextPollMs: hasMore ? 0 : nextPollMs,
    };
  }
}
