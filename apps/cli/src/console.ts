import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import type { Forecast } from "@drasi-agent-router/admin";
import {
  type ConsoleOptions,
  type ConsoleServer,
  embeddedConsole,
  remoteConsole,
} from "@drasi-agent-router/console-server";
import { createRouter, type Router, type RouterOptions } from "@drasi-agent-router/router";
import { type Logger, silentLogger } from "@drasi-agent-router/runtime";
import { ForecastPool } from "./forecast/forecast-pool.ts";
import { peerOf } from "./operating/admin-client.ts";
import { checkServiceFlags, runService } from "./service.ts";

/** Who may open the console, and where. */
export type ConsoleAccess = Pick<ConsoleOptions, "viewToken" | "origins" | "path">;

export interface AccessFlags {
  readonly origin?: readonly string[];
  readonly consolePath?: string;
}

export interface ConsoleFlags extends AccessFlags {
  readonly url: string;
  readonly agentUrl?: readonly string[];
  readonly port: number;
  readonly host?: string;
}

export function runConsole(flags: ConsoleFlags): Promise<number> {
  return runService("console", (log) => {
    checkServiceFlags(flags);
    const { url, agentUrl: agentUrls, port, host = variable("LISTEN_ADDRESS") } = flags;
    return createRemoteConsole({
      url,
      agentUrls,
      port,
      host,
      adminToken: variable("ADMIN_TOKEN"),
      log,
      ...accessOf(flags),
    });
  });
}

export function accessOf({ origin, consolePath }: AccessFlags): ConsoleAccess {
  return { viewToken: variable("VIEW_TOKEN"), origins: origin, path: consolePath };
}

/** A router on the embedded backend, with the console on its port. Its admin token is the console's too. */
export function createRouterWithConsole(
  options: RouterOptions,
  access: ConsoleAccess = {},
): ConsoleServer & { readonly router: Router } {
  const { backend, routerId, adminToken, log } = options;
  const router = createRouter(options);
  const served = withPage(log, (common) => embeddedConsole(backend, routerId, { ...common, ...access, adminToken }));
  return {
    router,
    get url() {
      return served.url;
    },
    start: () => router.start().then(() => served.start()),
    stop: () => served.stop().finally(() => router.stop()),
  };
}

export interface RemoteConsoleOptions extends ConsoleAccess {
  readonly url: string;
  readonly agentUrls?: readonly string[] | undefined;
  readonly port: number;
  readonly host?: string | undefined;
  /** The console's own. The router and the agents get it too, unless the environment has other tokens for them. */
  readonly adminToken?: string | undefined;
  readonly log?: Logger | undefined;
}

export function createRemoteConsole(options: RemoteConsoleOptions): ConsoleServer {
  const { url, agentUrls = [], host = "127.0.0.1", log, ...rest } = options;
  const router = peerOf("router", url, rest.adminToken);
  const agents = agentUrls.map((each) => peerOf("agent", each, rest.adminToken));
  return withPage(log, (common) => remoteConsole({ ...common, ...rest, router, agents, host }));
}

/** Gives a console what only the installed package has: the built page, and the program that runs a forecast. */
function withPage(
  log: Logger | undefined,
  create: (common: Pick<ConsoleOptions, "folder" | "forecast" | "log">) => ConsoleServer,
): ConsoleServer {
  const pool = new ForecastPool();
  const served = create({
    folder: pageFolder(),
    forecast: (request, terms) => pool.run(request, terms) as Promise<Forecast>,
    log: log ?? silentLogger,
  });
  return {
    get url() {
      return served.url;
    },
    start: () => served.start(),
    // The server waits for its requests, and a forecast may take minutes.
    stop: () => pool.close().then(() => served.stop()),
  };
}

/** It is beside the bundle, and three levels above the source. */
function pageFolder(): string {
  const here = dirname(fileURLToPath(import.meta.url));
  const beside = join(here, "console");
  return existsSync(join(beside, "index.html")) ? beside : join(here, "../../../dist/console");
}

function variable(name: string): string | undefined {
  return process.env[name]?.trim() || undefined;
}
