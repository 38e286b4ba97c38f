import type { IncomingHttpHeaders, IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import type { FastifyInstance } from "fastify";
import { ConfigError } from "../errors.ts";
import type { HttpResponse } from "../ports/http.ts";
import { decodedPath, queryOf, type RouteTable } from "./route-table.ts";

/** Handlers have finished by the time that the host closes, so this is only for bytes still on their way. */
const closeGraceMs = 1000;

/** The most that Node reads from a socket at once. */
const chunkBytesMax = 64 * 1024;

/** Answers a request that may not pass, before any of its body is read. */
export type Guard = (path: string, headers: IncomingHttpHeaders) => HttpResponse | undefined;

export interface HttpHostOptions {
  readonly host: string;
  readonly port: number;
  readonly routes: RouteTable;
  readonly guard?: Guard | undefined;
}

export function checkedPort(name: string, port: number, lowest: 0 | 1): number {
  if (Number.isInteger(port) && port >= lowest && port <= 65_535) return port;
  throw new ConfigError(`${name} must be a whole number from ${lowest} to 65535.`);
}

export class HttpHost {
  url: string | undefined;
  readonly #options: HttpHostOptions;
  #listening: Promise<FastifyInstance> | undefined;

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
    const app = await listening?.catch(() => undefined);
    this.url = undefined;
    if (!app) return;
    const grace = setTimeout(() => app.server.closeAllConnections(), closeGraceMs);
    await app.close();
    clearTimeout(grace);
  }

  async #open(): Promise<FastifyInstance> {
    const { fastify } = await import("fastify");
    const app = fastify({
      // Routes come and go while the port is open, and hold any characters, so fastify sees only one.
      rewriteUrl: () => "/",
      forceCloseConnections: "idle",
    });
    // Closing an idle connection can race a sidecar's next delivery. Fastify's own option takes 0 for its default.
    app.server.keepAliveTimeout = 0;
    app.removeAllContentTypeParsers();
    app.addContentTypeParser("*", (_request, _body, done) => done(null));
    app.all("/", async (request, reply) => {
      const { status, headers, body } = await this.#answer(request.raw, request.originalUrl);
      if (!this.isListening) reply.header("connection", "close");
      reply.code(status).header("content-type", "application/json");
      if (headers) reply.headers(headers);
      return body;
    });
    const { host, port } = this.#options;
    await app.listen({ host, port });
    const shown = host === "0.0.0.0" || host === "::" ? "127.0.0.1" : host.includes(":") ? `[${host}]` : host;
    this.url = `http://${shown}:${(app.server.address() as AddressInfo).port}`;
    return app;
  }

  async #answer(request: IncomingMessage, url: string): Promise<HttpResponse> {
    const { method = "GET", headers } = request;
    const path = decodedPath(url);
    const refusal = this.#options.guard?.(path, headers);
    if (refusal) return refusal;
    const endpoint = this.#options.routes.find(method, path);
    const body = await readBody(request, endpoint.bodyBytesMax);
    return body ? endpoint.handle({ method, url, query: queryOf(url), headers, body }) : endpoint.oversize();
  }
}

/** Gives up as soon as the body is known to be too long. The rest is then read and thrown away. */
function readBody(request: IncomingMessage, bytesMax: number): Promise<Buffer | undefined> {
  const declaredBytes = Number(request.headers["content-length"]);
  if (declaredBytes > bytesMax) return Promise.resolve(undefined);
  if (declaredBytes > chunkBytesMax) return readInPlace(request, declaredBytes);
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let bytes = 0;
    request.on("data", (chunk: Buffer) => {
      bytes += chunk.length;
      if (bytes <= bytesMax) return void chunks.push(chunk);
      chunks.length = 0;
      resolve(undefined);
    });
    request.on("end", () => resolve(chunks.length === 1 ? chunks[0] : Buffer.concat(chunks)));
    request.on("error", reject);
  });
}

/** Joining chunks at the end would hold a long body twice. Node ends a request only once all of its length has come. */
function readInPlace(request: IncomingMessage, bytes: number): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const body = Buffer.allocUnsafeSlow(bytes);
    let filled = 0;
    request.on("data", (chunk: Buffer) => (filled += chunk.copy(body, filled)));
    request.on("end", () => resolve(body.subarray(0, filled)));
    request.on("error", reject);
  });
}
