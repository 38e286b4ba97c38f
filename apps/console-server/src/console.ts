import { StoredAgents } from "@drasi-agent-router/consumer/stored-agents";
import type { Client, RouterApi } from "@drasi-agent-router/admin";
import {
  type Backend,
  type Clock,
  ConfigError,
  isLoopback,
  type Logger,
  type Route,
  routeServer,
  systemClock,
} from "@drasi-agent-router/runtime";
import { Api } from "./http/api.ts";
import { routesAt } from "./http/routes.ts";
import { Sessions, type Tokens } from "./http/sessions.ts";
import { SiteGuard } from "./http/site-guard.ts";
import { StaticFiles } from "./http/static-files.ts";
import type { AgentFinder } from "./peers/agent-finder.ts";
import { agentsAt, type Peer, routerAt } from "./peers/http-peer.ts";
import { routerIn } from "./peers/local-router.ts";
import { agentsIn } from "./peers/stored-finder.ts";
import { type TestChangeSender, testChangeSender } from "./peers/test-changes.ts";
import { agentHandlers } from "./screens/agent.ts";
import { needsYouHandlers } from "./screens/needs-you.ts";
import { overviewHandlers } from "./screens/overview.ts";
import { queryHandlers } from "./screens/query.ts";
import { remedyHandlers } from "./screens/remedy.ts";
import { rowHandlers } from "./screens/row.ts";
import { type Forecaster, whatIfHandlers } from "./screens/what-if.ts";
import { Monitor } from "./watch/monitor.ts";

export interface ConsoleOptions extends Tokens {
  /** The folder of the built page. */
  readonly folder: string;
  /** The default is `/console`. */
  readonly path?: string | undefined;
  /** Those of a proxy or a name by which browsers reach the console. */
  readonly origins?: readonly string[] | undefined;
  readonly forecast: Forecaster;
  readonly log: Logger;
}

export interface ConsoleServer {
  /** The page's address, once it is served. */
  readonly url: string | undefined;
  start(): Promise<void>;
  stop(): Promise<void>;
}

interface Deployment {
  readonly router: Client<RouterApi>;
  readonly finder: AgentFinder;
  /** Only on embedded. */
  readonly sendTestChange: TestChangeSender | undefined;
  readonly isLocal: boolean;
  readonly clock: Clock;
  serve(routes: Route[]): ConsoleServer;
}

/** Beside a router on the embedded backend, and on its port. Start it after the router, and stop it first. */
export function embeddedConsole(backend: Backend, routerId: string, options: ConsoleOptions): ConsoleServer {
  const { stateIndex: index, callRoute, isLocal, clock } = backend;
  if (!index || !callRoute)
    throw new ConfigError('--console needs --embedded FILE. On Dapr, run the "console" command.');
  const headers: Peer["headers"] = options.adminToken ? { authorization: `Bearer ${options.adminToken}` } : {};
  return assemble(options, {
    router: routerIn(callRoute, headers),
    finder: agentsIn(new StoredAgents({ backend, index, routerId })),
    sendTestChange: testChangeSender(backend, routerId),
    isLocal,
    clock,
    serve(routes) {
      const registration = backend.register({ subscriptions: [], routes });
      return {
        get url() {
          return backend.url;
        },
        start: () => registration.start(),
        stop: () => registration.stop(),
      };
    },
  });
}

export interface RemoteOptions extends ConsoleOptions {
  readonly router: Peer;
  readonly agents: readonly Peer[];
  readonly host: string;
  readonly port: number;
}

/** In a process of its own, for a router and agents that it reaches over HTTP. None of them need be up. */
export function remoteConsole({ router, agents, host, port, ...options }: RemoteOptions): ConsoleServer {
  const location = `.${options.path ?? defaultPath}/`;
  const home: Route = {
    method: "GET",
    path: "/",
    handle: async () => ({ status: 302, headers: { location }, body: "" }),
  };
  return assemble(options, {
    router: routerAt(router),
    finder: agentsAt(agents),
    sendTestChange: undefined,
    isLocal: isLoopback(host),
    clock: systemClock,
    serve: (routes) => routeServer([home, ...routes], { host, port }),
  });
}

const defaultPath = "/console";

/** Throws a `ConfigError` for a bad option. */
function assemble(options: ConsoleOptions, deployment: Deployment): ConsoleServer {
  const { folder, path = defaultPath, origins = [], forecast, log } = options;
  const { router, finder, sendTestChange, isLocal, clock } = deployment;
  const sessions = new Sessions(options, clock);
  if (!sessions.needsToken && !isLocal) {
    throw new ConfigError("Without ADMIN_TOKEN the console serves only loopback. Set it, or listen on 127.0.0.1.");
  }
  const site = new SiteGuard({ origins, hasToken: sessions.needsToken });
  const isEmbedded = sendTestChange !== undefined;
  const monitor = new Monitor({ router, finder, sharesProcess: isEmbedded, clock, log });
  const screens = { monitor, router, clock };
  const handlers = {
    ...overviewHandlers(screens),
    ...queryHandlers(screens, sendTestChange),
    ...rowHandlers(screens),
    ...remedyHandlers(screens),
    ...agentHandlers(screens),
    ...needsYouHandlers(screens),
    ...whatIfHandlers(screens, forecast),
  };
  const api = new Api({ handlers, sessions, site, isEmbedded, clock, log });
  const server = deployment.serve(routesAt(path, { api, files: new StaticFiles(folder), site }));
  const url = (): string | undefined => server.url && `${server.url}${path}/`;
  return {
    get url() {
      return url();
    },
    async start() {
      await server.start();
      monitor.start();
      log.info({ url: url(), needsToken: sessions.needsToken }, "The console is open.");
    },
    async stop() {
      await monitor.stop();
      await server.stop();
    },
  };
}
