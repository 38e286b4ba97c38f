import { type QuerySource, querySubscription, unknownQueryRoute, warnOfExtensions } from "@drasi-agent-router/reaction";
import { type Backend, type Logger, type Subscription, silentLogger } from "@drasi-agent-router/runtime";
import { createGateway } from "./gateway/gateway.ts";
import type { GatewaySettings } from "./gateway/settings.ts";
import { ReactionMetrics } from "./metrics.ts";
import { loadQueries, type QueryConfig } from "./query-config.ts";
import { QueryFeed } from "./query-feed.ts";
import { KeptRows } from "./rows/kept-rows.ts";
import { defaultReadLimits, type RowSource } from "./rows/row-source.ts";
import { type ViewServiceAddress, viewService } from "./rows/view-service.ts";

export type McpReactionOptions = QuerySource<QueryConfig> & {
  /** Its own broker is the one on which Drasi publishes. */
  readonly backend: Backend;
  readonly gateway?: Partial<GatewaySettings> | undefined;
  /** Without it, the rows are made from the events and kept in the backend's store. */
  readonly viewService?: ViewServiceAddress | undefined;
  /**
   * Drasi begins a query with a bootstrap and numbers its events one by one, so a missing event can be noticed.
   * Otherwise each query starts with no rows, and sequences may be anything.
   */
  readonly isFedByDrasi?: boolean | undefined;
  readonly readBytesMax?: number | undefined;
  readonly readTimeoutMs?: number | undefined;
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
  const { backend, isFedByDrasi = false, log = silentLogger } = options;
  const { clock, random } = backend;
  const { configs, watch } = loadQueries(options);
  const source = rowSourceOf(options);
  const metrics = new ReactionMetrics();
  const feed = new QueryFeed({ configs, source, isFedByDrasi, clock, random, log, metrics });
  const gateway = createGateway({ feed, settings: options.gateway ?? {}, clock, random, log });
  metrics.mirror(gateway.counters);
  const subscriptionTo = (queryId: string): Subscription =>
    querySubscription({
      queryId,
      broker: undefined,
      deadLetterTopic: undefined,
      config: () => (configs.has(queryId) ? intakeOptions : undefined),
      onEvent: (event) => feed.onEvent(event),
      onRefusal: (refusal) => feed.onRefusal(queryId, refusal),
    });
  const tenancy = backend.register({
    subscriptions: Array.from(configs.keys(), subscriptionTo),
    routes: [unknownQueryRoute((refusal) => feed.onRefusal(undefined, refusal))],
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
      await tenancy.start();
      await gateway.start();
      const subscribe = (queryId: string): boolean => tenancy.subscribe(subscriptionTo(queryId));
      watch?.start({ clock, log, subscribe, onChange: () => feed.followConfigs() });
      if (configs.size === 0) log.warn({}, "The MCP reaction has no queries.");
      warnOfExtensions(log, configs.keys());
      const rowsFrom = options.viewService ? "view-service" : "events";
      log.info(
        { url: gateway.url, eventsUrl: backend.url, queries: configs.size, rowsFrom },
        "The MCP reaction is ready.",
      );
    },
    async stop() {
      watch?.stop();
      feed.stop();
      await tenancy.stop(() => gateway.stop());
    },
  };
}

function rowSourceOf(options: McpReactionOptions): RowSource {
  const { backend, isFedByDrasi = false } = options;
  const {
    readBytesMax: bytesMax = defaultReadLimits.bytesMax,
    readTimeoutMs: timeoutMs = defaultReadLimits.timeoutMs,
  } = options;
  return options.viewService
    ? viewService(options.viewService, { bytesMax, timeoutMs }, backend.clock)
    : new KeptRows({ storage: backend, bytesMax, isFedByDrasi });
}
