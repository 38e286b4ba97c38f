import { routerDeadLetterTopic } from "@drasi-agent-router/contracts";
import {
  querySubscription,
  readPackedEvent,
  SequenceWatch,
  unknownQuery,
  unknownQueryRoute,
} from "@drasi-agent-router/reaction";
import {
  type Backend,
  jsonResponse,
  type Logger,
  type Route,
  type Subscription,
  silentLogger,
  type ToolResult,
} from "@drasi-agent-router/runtime";
import { adminRoutes } from "./admin-routes.ts";
import { type Catalog, loadCatalog, type QuerySource } from "./catalog.ts";
import { DeadLetterOffice } from "./delivery/dead-letter-office.ts";
import { DroppedEvents } from "./delivery/dropped-events.ts";
import { HandOff } from "./delivery/hand-off.ts";
import { type OutboxLimits, readOutboxLimits } from "./delivery/outbox-limits.ts";
import { Outboxes } from "./delivery/outboxes.ts";
import { Envelopes } from "./envelopes.ts";
import { checkRouterId } from "./environment.ts";
import { fanOut } from "./fan-out.ts";
import { mcpRoutes } from "./mcp-routes.ts";
import { RuleBook } from "./rules/rule-book.ts";
import { callTool, type ToolAnswer } from "./tools.ts";

export type RouterOptions = QuerySource & {
  /** `<namespace>/<app-id>`. On Dapr it must be the real ones. */
  readonly routerId: string;
  /** Its own broker holds the inboxes. */
  readonly backend: Backend;
  /** The broker on which Drasi publishes, if not the backend's own. */
  readonly inboundBroker?: string | undefined;
  /** Lets several routers share one router ID. Every one of them must set it. */
  readonly replicas?: boolean | undefined;
  readonly outbox?: Partial<OutboxLimits> | undefined;
  readonly log?: Logger | undefined;
};

export interface Router {
  /** Where the router listens, once it does. */
  readonly url: string | undefined;
  /** Loads every rule, then listens. Rejects if the stored rules cannot be read. */
  start(): Promise<void>;
  /** Finishes what is in flight. Rules stay stored. */
  stop(): Promise<void>;
  /** Calls one of the three MCP tools without HTTP. */
  callTool(name: string, args?: unknown): Promise<ToolResult>;
}

/** Throws a `ConfigError` for a bad router ID or query. */
export function createRouter(options: RouterOptions): Router {
  const { backend, log = silentLogger } = options;
  const routerId = checkRouterId(options.routerId);
  const { catalog, queryWatch } = loadCatalog(options);
  const rules = new RuleBook({ routerId, storage: backend, log, replicas: options.replicas });
  const call = (name: string, args: unknown = {}): Promise<ToolAnswer> =>
    callTool({ routerId, catalog, rules }, name, args);
  const envelopes = new Envelopes({ routerId, brokerName: backend.brokerName });
  const limits = readOutboxLimits(options.outbox);
  const deadLetters = new DeadLetterOffice({ storage: backend, routerId, log });
  const outboxes = new Outboxes({ routerId, backend, limits, rules, deadLetters, log });
  const handOff = new HandOff({ backend, outboxes, publishTimeoutMs: limits.publishTimeoutMs, log });
  const routing = { rules, sequences: new SequenceWatch(), envelopes, handOff, clock: backend.clock, log };
  const dropped = new DroppedEvents({
    routerId,
    broker: options.inboundBroker,
    deadLetters: deadLetters.packedEvents,
    clock: backend.clock,
    log,
    async route(queryId = "", body) {
      const config = catalog.get(queryId);
      const event = config ? readPackedEvent(body, queryId, config) : unknownQuery;
      return event.kind === "refused" ? event : fanOut(event, routing);
    },
  });
  const deadLetterTopic = routerDeadLetterTopic(routerId);
  const subscriptionTo = (queryId: string): Subscription =>
    querySubscription({
      queryId,
      broker: options.inboundBroker,
      deadLetterTopic,
      config: () => catalog.get(queryId),
      onEvent: (event) => fanOut(event, routing),
      onRefusal: (refusal, body) => dropped.refused(queryId, refusal, body),
    });

  const tenancy = backend.register({
    subscriptions: [dropped.subscription(), ...Array.from(catalog.keys(), subscriptionTo)],
    routes: [
      ...mcpRoutes(call),
      ...adminRoutes({ routerId, rules }),
      readyRoute,
      unknownQueryRoute((refusal, body) => dropped.refused(undefined, refusal, body)),
    ],
    async prepare() {
      await rules.open();
      await outboxes.load();
    },
  });

  return {
    get url() {
      return backend.url;
    },
    callTool: call,
    async start() {
      await tenancy.start();
      const warn = (): void => warnOfOddQueries(log, catalog, rules);
      const subscribe = (queryId: string): boolean => tenancy.subscribe(subscriptionTo(queryId));
      warn();
      queryWatch?.start({ clock: backend.clock, log, subscribe, onChange: warn });
      log.info({ routerId, url: backend.url, queries: catalog.size, rules: rules.table.size }, "The router is ready.");
    },
    stop() {
      queryWatch?.stop();
      return tenancy.stop(() => outboxes.close().then(() => rules.close()));
    },
  };
}

/** The backend answers 503 `not_ready` on every route of a tenant that has not started, or is stopping. */
const readyRoute: Route = {
  method: "GET",
  path: "/readyz",
  handle: async () => jsonResponse(200, { status: "ready" }),
};

function warnOfOddQueries(log: Logger, catalog: Catalog, rules: RuleBook): void {
  if (catalog.size === 0) log.warn({}, "The router has no queries, so no agent can subscribe.");
  for (const queryId of catalog.keys()) {
    if (!/\.(ya?ml|json|txt)$/i.test(queryId)) continue;
    log.warn({ queryId }, "A query's ID is its whole file name. Drop the extension unless it is part of the ID.");
  }
  for (const queryId of rules.table.queryIds()) {
    if (!catalog.has(queryId)) log.warn({ queryId }, "Rules are kept for a query that is no longer in the catalog.");
  }
}
