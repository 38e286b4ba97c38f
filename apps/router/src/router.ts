import { guarded } from "@drasi-agent-router/admin";
import { routerDeadLetterTopic } from "@drasi-agent-router/contracts";
import {
  type Outcome,
  type PackedEvent,
  querySubscription,
  readPackedEvent,
  SequenceWatch,
  SqlSource,
  unknownQuery,
  unknownQueryRoute,
  warnOfExtensions,
} from "@drasi-agent-router/reaction";
import {
  jsonResponse,
  type Logger,
  type Route,
  silentLogger,
  type Subscription,
  type ToolResult,
} from "@drasi-agent-router/runtime";
import { identify } from "./access.ts";
import { type Catalog, loadCatalog } from "./catalog.ts";
import { DeadLetterStores } from "./delivery/dead-letter-stores.ts";
import { DroppedEvents } from "./delivery/dropped-events.ts";
import { Dispatcher } from "./delivery/dispatcher.ts";
import { routerKey } from "./delivery/inbox-registry.ts";
import { NumberedPublisher } from "./delivery/numbered-publisher.ts";
import { readOutboxLimits } from "./delivery/outbox-limits.ts";
import { Outboxes } from "./delivery/outboxes.ts";
import { Envelopes } from "./envelopes.ts";
import { checkRouterId } from "./environment.ts";
import { type FanOutParts, fanOut } from "./fan-out.ts";
import { RouterHistory } from "./history/router-history.ts";
import { mcpRoutes } from "./mcp-routes.ts";
import { type RouterOptions, refuseUnknownOptions } from "./router-options.ts";
import { adminRoutesOf } from "./admin/admin-routes.ts";
import { Decisions } from "./admin/decisions.ts";
import { RouterMetrics } from "./admin/metrics.ts";
import { readOperatorOptions } from "./admin/operator-options.ts";
import type { RouterParts } from "./admin/router-parts.ts";
import { type QueryResult, ResultFeed } from "./result-feed.ts";
import { resultTaker } from "./result-taker.ts";
import { CurrentRows } from "./rows/current-rows.ts";
import { rowsRoute } from "./rows/rows-route.ts";
import { RuleBook } from "./rules/rule-book.ts";
import { callTool } from "./tools.ts";

export interface Router {
  /** Where the router listens, once it does. */
  readonly url: string | undefined;
  /**
   * Loads every rule, listens, and gives SQL queries up to five seconds for their first read. Rejects if the stored
   * rules cannot be read.
   */
  start(): Promise<void>;
  /** Finishes what is in flight. Rules stay stored. */
  stop(): Promise<void>;
  /** Calls one of the three MCP tools without HTTP. */
  callTool(name: string, args?: unknown): Promise<ToolResult>;
  /**
   * Routes a result of Drasi's embedded engine, after the query's earlier ones. Resolves once every delivery is safe,
   * and waits while one cannot be. Rejects with a `CodedError` if the result is refused or the router is not running.
   */
  route(result: QueryResult): Promise<void>;
}

/** Throws a `ConfigError` for a bad router ID, option or query. */
export function createRouter(options: RouterOptions): Router {
  refuseUnknownOptions(options);
  const { backend, inboundBroker: broker, log = silentLogger } = options;
  const { configs: catalog, watch: queryWatch } = loadCatalog(options);
  const { adminToken, restrictCallers, decisionsMax, hasMetrics } = readOperatorOptions(options);
  const metrics = hasMetrics ? new RouterMetrics(() => parts) : undefined;
  const decisions = new Decisions(backend, {
    decisionsMax,
    onDecision(decision) {
      metrics?.count(decision);
      parts.history.note(decision);
    },
  });
  const onEvent = (event: PackedEvent): Promise<Outcome> => rows.beforeRouting(event, () => fanOut(event, parts));
  const parts: RouterParts & FanOutParts = assemble(options, { catalog, decisions, log }, onEvent);
  const { routerId, rules, outboxes, history } = parts;
  const { histories } = history;

  const [taker, registry] = [resultTaker(parts, log), metrics?.registry];
  const results = new ResultFeed(taker, {
    drasiServer: options.drasiServer,
    catalog,
    registry,
    storage: backend,
    routerId,
  });
  const sql = new SqlSource({
    database: options.database,
    queries: catalog,
    storage: backend,
    storageKey: (queryHash) => routerKey(routerId, "sql", queryHash),
    taker,
    registry,
  });
  const rows: CurrentRows = new CurrentRows(options, { ...parts, storage: backend, sql });
  const dropped = new DroppedEvents({ ...parts, broker, deadLetters: parts.deadLetters.packedEvents });
  const subscriptionTo = (queryId: string): Subscription =>
    querySubscription({
      queryId,
      broker,
      deadLetterTopic: routerDeadLetterTopic(routerId),
      config: () => catalog.get(queryId),
      onEvent,
      onRefusal: (refusal, body) => dropped.refused(queryId, refusal, body),
    });
  const tools = { routerId, catalog, rules, restrictCallers };
  const adminRoutes = adminRoutesOf(
    parts,
    { sql, rows },
    { restrictCallers: restrictCallers && adminToken === undefined },
  );
  const registration = backend.register({
    subscriptions: [dropped.subscription(), ...Array.from(catalog.keys(), subscriptionTo)],
    routes: [
      ...mcpRoutes((name, args, request) => callTool({ ...tools, caller: identify(request, backend) }, name, args)),
      rowsRoute({ rows, histories, catalog, rules, backend, adminToken, restrictCallers, log }),
      ...guarded(adminRoutes, { token: adminToken, isLocal: backend.isLocal, log }),
      readyRoute,
      unknownQueryRoute((refusal, body) => dropped.refused(undefined, refusal, body)),
    ],
    metrics,
    isHealthy: () => !rules.isRecovering,
    async prepare() {
      await rules.open();
      rules.table.onChange = (kind, rule) => decisions.note({ kind, rule });
      await outboxes.load();
    },
  });

  return {
    get url() {
      return backend.url;
    },
    callTool: (name, args = {}) => callTool({ ...tools, caller: "local" }, name, args),
    route: (result) => results.take(result),
    async start() {
      await registration.start();
      const onChange = (): void => {
        warnOfOddQueries(log, catalog, rules);
        results.follow();
        sql.follow();
        histories.follow();
      };
      const subscribe = (queryId: string): boolean => registration.subscribe(subscriptionTo(queryId));
      onChange();
      histories.start();
      queryWatch?.start({ clock: backend.clock, log, subscribe, onChange });
      await sql.firstReads();
      const sizes = { queries: catalog.size, rules: rules.table.size };
      log.info(
        { routerId, url: backend.url, ...sizes, hasAdminToken: adminToken !== undefined },
        "The router is ready.",
      );
    },
    stop() {
      queryWatch?.stop();
      const hasStopped = Promise.all([results.stop(), sql.stop()]);
      return registration.stop(async () => {
        rows.close();
        await hasStopped;
        await outboxes.close();
        await history.stop();
        await rules.close();
      });
    },
  };
}

function assemble(
  options: RouterOptions,
  given: Pick<FanOutParts, "catalog" | "decisions" | "log">,
  onEvent: (event: PackedEvent) => Promise<Outcome>,
): RouterParts & FanOutParts {
  const { backend, replicas = false } = options;
  const { catalog, decisions, log } = given;
  const routerId = checkRouterId(options.routerId);
  const limits = readOutboxLimits(options.outbox);
  const rules = new RuleBook({ routerId, storage: backend, log, replicas });
  const deadLetters = new DeadLetterStores({ storage: backend, routerId, decisions, log });
  const publisher = new NumberedPublisher(backend, { timeoutMs: limits.publishTimeoutMs });
  const outboxes = new Outboxes({ routerId, backend, publisher, limits, rules, deadLetters, decisions, log });
  const parts: RouterParts & FanOutParts = {
    ...given,
    routerId,
    replicas,
    backend,
    limits,
    rules,
    deadLetters,
    publisher,
    outboxes,
    history: new RouterHistory({ routerId, storage: backend, catalog, rules, log }, options.history),
    clock: backend.clock,
    sequences: new SequenceWatch(),
    envelopes: new Envelopes({ routerId, brokerName: backend.brokerName }),
    dispatcher: new Dispatcher({
      backend,
      publisher,
      outboxes,
      concurrency: limits.publishConcurrency,
      decisions,
      log,
    }),
    async route(queryId = "", body, { dryRun = false } = {}) {
      const config = catalog.get(queryId);
      const event = config ? readPackedEvent(body, queryId, config) : unknownQuery;
      return event.kind === "refused" ? event : dryRun ? { kind: "handled" } : onEvent(event);
    },
  };
  return parts;
}

/** The backend answers 503 `not_ready` on every route of a service that has not started, or is stopping. */
const readyRoute: Route = {
  method: "GET",
  path: "/readyz",
  handle: async () => jsonResponse(200, { status: "ready" }),
};

function warnOfOddQueries(log: Logger, catalog: Catalog, rules: RuleBook): void {
  if (catalog.size === 0) log.warn({}, "The router has no queries, so no agent can subscribe.");
  warnOfExtensions(log, catalog.keys());
  for (const queryId of rules.table.queryIds()) {
    if (!catalog.has(queryId)) log.warn({ queryId }, "Rules are kept for a query that is no longer in the catalog.");
  }
}
