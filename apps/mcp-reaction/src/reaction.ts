import { guarded } from "@drasi-agent-router/admin";
import {
  Attachment,
  type AttachmentOptions,
  defaultReadLimits,
  type HistorySetting,
  KeptRows,
  type QuerySource,
  querySubscription,
  readPackedEvent,
  type ResultTaker,
  type RowSource,
  SqlSource,
  serverResults,
  unknownQueryRoute,
  type ViewServiceAddress,
  viewService,
  warnOfExtensions,
} from "@drasi-agent-router/reaction";
import {
  type Backend,
  ConfigError,
  type Logger,
  MemoryStore,
  silentLogger,
  type Subscription,
} from "@drasi-agent-router/runtime";
import { historyRoutes, historySettingsFor } from "./changes/history-wiring.ts";
import { ReactionHistories } from "./changes/reaction-histories.ts";
import { createGateway } from "./gateway/gateway.ts";
import type { GatewaySettings } from "./gateway/settings.ts";
import { ReactionMetrics } from "./metrics.ts";
import { loadQueries, type QueryConfig } from "./query-config.ts";
import { QueryFeed } from "./query-feed.ts";
import { eventForSqlQuery, withSqlRows } from "./sql-rows.ts";

export type McpReactionOptions = QuerySource<QueryConfig> & {
  /** Its own broker is the one on which Drasi publishes. */
  readonly backend: Backend;
  readonly gateway?: Partial<GatewaySettings> | undefined;
  /** The URL of a Drasi Server, from which both changes and rows then come. */
  readonly drasiServer?: string | undefined;
  /** For the queries that have `sql`: a `postgres://` URL, or the path of a SQLite file. It is only ever read. */
  readonly database?: string | undefined;
  /** Without it or `drasiServer`, the rows are made from the events and kept in the backend's store. */
  readonly viewService?: ViewServiceAddress | undefined;
  /**
   * Drasi begins a query with a bootstrap and numbers its events one by one, so a missing event can be noticed.
   * Otherwise each query starts with no rows, and sequences may be anything.
   */
  readonly isFedByDrasi?: boolean | undefined;
  readonly readBytesMax?: number | undefined;
  readonly readTimeoutMs?: number | undefined;
  /** The history of each query that does not set its own. */
  readonly history?: HistorySetting | undefined;
  /** Guards the routes under `/admin`, which are beside the events' routes. */
  readonly adminToken?: string | undefined;
  /** False if the backend's store must never be called. Webhook subscriptions are then kept in memory. */
  readonly hasStore?: boolean | undefined;
  readonly log?: Logger | undefined;
};

export interface McpReaction {
  /** Where MCP is served, once it is. */
  readonly url: string | undefined;
  /** Rejects if a port is taken, or if kept rows cannot be read. */
  start(): Promise<void>;
  stop(): Promise<void>;
}

const intakeOptions = { allowNullBefore: true };

/** Throws a `ConfigError` for a bad query or setting. */
export function createMcpReaction(options: McpReactionOptions): McpReaction {
  const { backend, isFedByDrasi = false, hasStore = true, log = silentLogger } = options;
  const { clock, random } = backend;
  const { configs, watch } = loadQueries(options);
  const metrics = new ReactionMetrics();
  const taker = resultTaker(options, () => feed);
  const sources = { queries: configs, registry: metrics.registry };
  const sql = new SqlSource({
    ...sources,
    database: options.database,
    storage: backend,
    storageKey: (queryHash) => `drasi-mcp-reaction:sql:${queryHash}`,
    taker,
    onRowsReplaced: (queryId) => feed.gap(queryId),
  });
  const source = withSqlRows(rowSourceOf(options), sql, options.readBytesMax ?? defaultReadLimits.bytesMax);
  const state = hasStore ? backend.state : new MemoryStore();
  const hasQuery = (queryId: string): boolean => configs.has(queryId);
  const keyOf = (queryId: string): readonly string[] | undefined => configs.get(queryId)?.key;
  const settingsOf = historySettingsFor({ configs, fallback: options.history, hasStore, log });
  const histories = new ReactionHistories({ storage: { state, clock, random }, log, hasQuery, keyOf, settingsOf });
  const feed: QueryFeed = new QueryFeed({ configs, source, histories, isFedByDrasi, clock, random, log, metrics });
  const gateway = createGateway({ feed, settings: options.gateway ?? {}, state, clock, random, log });
  const adminRoutes = historyRoutes({ histories, hasQuery, keyOf, onForget: (queryId) => feed.onForget(queryId) });
  metrics.mirror(gateway.counters);
  const attachment = attachmentOf(options, { ...sources, taker }, feed);
  const subscriptionTo = (queryId: string): Subscription =>
    querySubscription({
      queryId,
      broker: undefined,
      deadLetterTopic: undefined,
      config: () => (configs.has(queryId) ? intakeOptions : undefined),
      onEvent: async (event) => (sql.has(queryId) ? eventForSqlQuery : feed.onEvent(event)),
      // No change of a SQL query comes this way, so none is lost.
      onRefusal: async (refusal) =>
        sql.has(queryId) ? feed.logRefusal(queryId, refusal) : feed.onRefusal(queryId, refusal),
    });
  const registration = backend.register({
    subscriptions: Array.from(configs.keys(), subscriptionTo),
    routes: [
      unknownQueryRoute((refusal) => feed.onRefusal(undefined, refusal)),
      ...guarded(adminRoutes, { token: options.adminToken, isLocal: backend.isLocal, log }),
    ],
    metrics: metrics.registry,
    async prepare() {
      for (const queryId of configs.keys()) await source.open?.(queryId);
    },
  });

  return {
    get url() {
      return gateway.url;
    },
    async start() {
      await registration.start();
      histories.start();
      await gateway.start();
      const subscribe = (queryId: string): boolean => registration.subscribe(subscriptionTo(queryId));
      const onChange = (): void => {
        feed.followConfigs();
        histories.follow();
        attachment?.follow();
        sql.follow();
      };
      watch?.start({ clock, log, subscribe, onChange });
      attachment?.follow();
      sql.follow();
      await sql.firstReads();
      if (configs.size === 0) log.warn({}, "The MCP reaction has no queries.");
      warnOfExtensions(log, configs.keys());
      const rowsFrom = attachment ? "drasi-server" : options.viewService ? "view-service" : "events";
      log.info(
        { url: gateway.url, eventsUrl: backend.url, queries: configs.size, rowsFrom },
        "The MCP reaction is ready.",
      );
    },
    async stop() {
      watch?.stop();
      feed.stop();
      await Promise.all([attachment?.stop(), sql.stop()]);
      await registration.stop(async () => {
        await Promise.all([gateway.stop(), histories.stop()]);
      });
    },
  };
}

/** The way into the feed for the sources that use no broker. */
function resultTaker({ backend, log = silentLogger }: McpReactionOptions, feed: () => QueryFeed): ResultTaker {
  return {
    clock: backend.clock,
    random: backend.random,
    log,
    async route(queryId, body) {
      const event = readPackedEvent(body, queryId, intakeOptions);
      return event.kind === "refused" ? event : feed().onEvent(event);
    },
    onRefusal: (queryId, refusal) => feed().onRefusal(queryId, refusal),
    onGap: (queryId) => void feed().onLoss(queryId),
  };
}

function attachmentOf(
  { drasiServer: url, backend }: McpReactionOptions,
  source: Pick<AttachmentOptions, "queries" | "registry" | "taker">,
  feed: QueryFeed,
): Attachment | undefined {
  if (url === undefined) return undefined;
  return new Attachment({
    ...source,
    url,
    storage: backend,
    storageKey: (queryHash) => `drasi-mcp-reaction:attach:${queryHash}`,
    onReadsOutdated: (queryId, sinceMs) => feed.gapIfReadSince(queryId, sinceMs),
  });
}

function rowSourceOf(options: McpReactionOptions): RowSource {
  const { backend, isFedByDrasi = false } = options;
  const {
    readBytesMax: bytesMax = defaultReadLimits.bytesMax,
    readTimeoutMs: timeoutMs = defaultReadLimits.timeoutMs,
  } = options;
  if (options.drasiServer !== undefined) {
    if (!options.viewService) return serverResults(options.drasiServer, { bytesMax, timeoutMs }, backend.clock);
    throw new ConfigError("Rows come from the Drasi Server, so unset ROWS_FROM, DRASI_API_URL and VIEW_SERVICE_URL.");
  }
  return options.viewService
    ? viewService(options.viewService, { bytesMax, timeoutMs }, backend.clock)
    : new KeptRows({ storage: backend, bytesMax, isFedByDrasi });
}
