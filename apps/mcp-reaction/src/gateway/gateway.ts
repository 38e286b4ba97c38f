import { once } from "node:events";
import { createServer, type RequestListener, type Server } from "node:http";
import { createServer as createTlsServer } from "node:https";
import type { AddressInfo } from "node:net";
import { ConfigError } from "@drasi-agent-router/runtime";
import { createAuth } from "./auth.ts";
import { bracketed, guard } from "./guards.ts";
import { Hub, type HubOptions } from "./hub.ts";
import { RateLimit } from "./rate-limit.ts";
import type { Counters } from "./refusal.ts";
import { completeSettings, type GatewaySettings } from "./settings.ts";

export interface GatewayOptions extends Omit<HubOptions, "settings" | "auth"> {
  readonly settings?: Partial<GatewaySettings> | undefined;
}

export interface Gateway {
  /** Set while it listens. */
  readonly url: string | undefined;
  readonly counters: Readonly<Counters>;
  /** The bytes of the long results that are on their way to clients. */
  readonly readBufferBytes: number;
  start(): Promise<void>;
  stop(): Promise<void>;
}

/** Room for all clients to come back at once after a restart. The system may allow fewer. */
const pendingConnectionsMax = 4096;
/** Longer than the minute after which proxies commonly drop a connection, so that they close it first. */
const keepAliveMs = 75_000;

/** Serves a feed over MCP, on a listener of its own. Throws a `ConfigError` for a bad setting. */
export function createGateway(options: GatewayOptions): Gateway {
  const { feed, clock, log } = options;
  const settings = completeSettings(options.settings ?? {});
  const auth = createAuth(settings.auth, clock);
  const hub = new Hub({ ...options, settings, auth });
  const guards = { hub, auth, rateLimit: new RateLimit(clock, settings) };
  const server = serverFor(settings, (request, response) => void guard(guards, request, response));
  server.keepAliveTimeout = keepAliveMs;
  feed.listen(hub);
  let listening: Promise<void> | undefined;
  let cancelTick: (() => void) | undefined;

  function tick(): void {
    hub.tick();
    guards.rateLimit.forgetIdle();
    cancelTick = clock.setTimer(settings.heartbeatMs, tick);
  }

  async function listen(): Promise<void> {
    const { host, port } = settings;
    hub.onQueriesChanged();
    await hub.events.start();
    await once(server.listen({ host, port, backlog: pendingConnectionsMax }), "listening").catch(async (error) => {
      listening = undefined;
      await hub.events.stop();
      const cause = error.code === "EADDRINUSE" ? "the port is in use" : error.code;
      throw new ConfigError(`Cannot listen for MCP on ${host} port ${port}: ${cause}.`);
    });
    tick();
    if (settings.auth) return;
    const { address } = server.address() as AddressInfo;
    if (!/^(127\.|::1$)/.test(address)) log.warn({ host }, "MCP has no auth, and is open to this address's network");
    for (const { id, allow } of feed.queries.values()) {
      if (allow) log.warn({ queryId: id }, "No client can see this query: it has an allow list, and MCP has no auth");
    }
  }

  return {
    counters: hub.counters,
    get readBufferBytes() {
      return hub.results.bytes;
    },
    get url() {
      const bound = server.address() as AddressInfo | null;
      const host = settings.host === "0.0.0.0" || settings.host === "::" ? "127.0.0.1" : bracketed(settings.host);
      return bound ? `${settings.tls ? "https" : "http"}://${host}:${bound.port}` : undefined;
    },
    start: () => (listening ??= listen()),
    async stop() {
      await listening?.catch(() => {});
      listening = undefined;
      cancelTick?.();
      const closed = new Promise((resolve) => server.close(resolve));
      hub.closeAll();
      server.closeAllConnections();
      await Promise.all([closed, hub.events.stop()]);
    },
  };
}

function serverFor({ tls }: GatewaySettings, listener: RequestListener): Server {
  if (!tls) return createServer(listener);
  try {
    if (tls.cert && tls.key) return createTlsServer(tls, listener);
  } catch {
    // OpenSSL's own words name neither file.
  }
  throw new ConfigError("MCP_TLS_CERT_FILE and MCP_TLS_KEY_FILE must hold a PEM certificate and its unencrypted key.");
}
