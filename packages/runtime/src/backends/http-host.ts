import { lookup } from "node:dns/promises";
import { once } from "node:events";
import {
  createServer,
  type IncomingHttpHeaders,
  type IncomingMessage,
  type Server,
  type ServerResponse,
} from "node:http";
import type { AddressInfo } from "node:net";
import { ConfigError } from "../errors.ts";
import { type HttpResponse, jsonResponse } from "../ports/http.ts";
import { refuseForeignOrigin } from "./browser-guard.ts";
import { readBody } from "./request-body.ts";
import { decodedPath, queryOf, type RouteTable } from "./route-table.ts";

/** Handlers have finished by the time that the host closes, so this is only for bytes still on their way. */
const closeGraceMs = 1000;

const closing = jsonResponse(503, { status: "not_ready" });

/** Answers a request that may not pass, before any of its body is read. */
export type Guard = (path: string, headers: IncomingHttpHeaders) => HttpResponse | undefined;

export interface HttpHostOptions {
  readonly host: string;
  readonly port: number;
  readonly routes: RouteTable;
  /** A foreign Origin is refused before this is asked. */
  readonly guard?: Guard | undefined;
}

export function checkedPort(name: string, port: number, lowest: 0 | 1): number {
  if (Number.isInteger(port) && port >= lowest && port <= 65_535) return port;
  throw new ConfigError(`${name} must be a whole number from ${lowest} to 65535.`);
}

/** Serves a route table. Its routes come and go while the port is open, which frameworks' routers do not allow. */
export class HttpHost {
  url: string | undefined;
  readonly #options: HttpHostOptions;
  #listening: Promise<Server[]> | undefined;

  constructor(options: HttpHostOptions) {
    this.#options = options;
  }

  /** True from the call of `listen`, which is before the port opens. */
  get isListening(): boolean {
    return this.#listening !== undefined;
  }

  async listen(): Promise<void> {
    this.#listening ??= this.#open().catch((error: NodeJS.ErrnoException) => {
      this.#listening = undefined;
      const { host, port } = this.#options;
      const cause = error.code === "EADDRINUSE" ? "the port is in use" : (error.code ?? error.name);
      throw new ConfigError(`Cannot listen on ${host} port ${port}: ${cause}.`);
    });
    await this.#listening;
  }

  async close(): Promise<void> {
    const listening = this.#listening;
    this.#listening = undefined;
    const servers = (await listening?.catch(() => undefined)) ?? [];
    this.url = undefined;
    await Promise.all(servers.map(closeServer));
  }

  async #open(): Promise<Server[]> {
    const { host } = this.#options;
    // A client may take `localhost` for either IP version, and a machine may lack one of them.
    const aliases = host === "localhost" ? await lookup(host, { all: true }) : [];
    const first = await this.#listenOn(host, this.#options.port);
    const { address, port } = first.address() as AddressInfo;
    const others = await Promise.allSettled(
      aliases.filter((alias) => alias.address !== address).map((alias) => this.#listenOn(alias.address, port)),
    );
    const shown = host === "0.0.0.0" || host === "::" ? "127.0.0.1" : host.includes(":") ? `[${host}]` : host;
    this.url = `http://${shown}:${port}`;
    return [first, ...others.flatMap((other) => (other.status === "fulfilled" ? [other.value] : []))];
  }

  async #listenOn(host: string, port: number): Promise<Server> {
    // Closing an idle connection can race a sidecar's next delivery.
    const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
      this.#serve(server, request, response).catch(() => response.destroy());
    });
    await once(server.listen({ host, port }), "listening");
    return server;
  }

  async #serve(server: Server, request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { status, headers = {}, body, bytes } = server.listening ? await this.#answer(request) : closing;
    response.statusCode = status;
    response.setHeader("content-type", "application/json; charset=utf-8");
    for (const [name, value] of Object.entries(headers)) response.setHeader(name, value);
    if (!server.listening) response.setHeader("connection", "close");
    response.end(bytes ?? body);
  }

  async #answer(request: IncomingMessage): Promise<HttpResponse> {
    const { method = "GET", url = "/", headers } = request;
    const path = decodedPath(url);
    const endpoint = this.#options.routes.find(method, path);
    const refusal = !endpoint.checksSite && (refuseForeignOrigin(headers) ?? this.#options.guard?.(path, headers));
    if (refusal) return refusal;
    const streamed = endpoint.handleStream?.(headers, request);
    if (streamed) return streamed;
    const body = await readBody(request, endpoint.bodyBytesMax);
    return body ? endpoint.handle({ method, url, query: queryOf(url), headers, body }) : endpoint.oversize();
  }
}

async function closeServer(server: Server): Promise<void> {
  const grace = setTimeout(() => server.closeAllConnections(), closeGraceMs);
  await once(server.close(), "close");
  clearTimeout(grace);
}
