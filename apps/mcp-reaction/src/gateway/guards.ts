import type { IncomingMessage, ServerResponse } from "node:http";
import { describeError, readBody } from "@drasi-agent-router/runtime";
import { localhostAllowedHostnames, validateHostHeader, validateOriginHeader } from "@modelcontextprotocol/server";
import type { Auth, Principal } from "./auth.ts";
import type { Hub } from "./hub.ts";
import type { RateLimit } from "./rate-limit.ts";
import { countRefusal, Refusal } from "./refusal.ts";
import type { GatewaySettings } from "./settings.ts";
import { type Exchange, sendJson, serveDelete, serveGet, servePost } from "./transports.ts";

export interface Guards {
  readonly hub: Hub;
  readonly auth: Auth;
  readonly rateLimit: RateLimit;
}

const methods = "GET, POST, DELETE";
const metadataPath = "/.well-known/oauth-protected-resource";

export const bracketed = (host: string): string => (host.includes(":") ? `[${host}]` : host);

/** Checks Host, Origin, token and rate, in that order, before any of the body is read. Never rejects. */
export async function guard(guards: Guards, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const { hub, auth, rateLimit } = guards;
  const address = request.socket.remoteAddress;
  let principal: Principal | undefined;
  try {
    checkHost(hub.settings, request);
    checkOrigin(hub.settings, request, response);
    const [path = ""] = (request.url ?? "").split("?");
    if (request.method === "OPTIONS") return void response.writeHead(204, { allow: methods }).end();
    if (auth.metadata && request.method === "GET" && path.startsWith(metadataPath)) {
      return sendJson(response, 200, auth.metadata.document(hub.feed.queries.values()));
    }
    if (path !== "/") throw new Refusal("unknown_path", "MCP is served at /.");
    principal = await auth.identify(request.headers.authorization);
    const caller = principal.name ?? address ?? "";
    rateLimit.charge(caller, 1);
    await serve({ hub, principal, request, response }, (requests) => rateLimit.charge(caller, requests));
  } catch (error) {
    if (error instanceof Refusal) {
      countRefusal(hub.counters, error.code);
      // A caller that is past its rate must not be able to fill the log instead.
      const level = error.code === "rate_limit" ? "debug" : "info";
      hub.log[level]({ audit: "refuse", reason: error.code, principal: principal?.name, address }, "MCP audit");
      return refuse(response, error, auth);
    }
    if (!request.readableAborted) hub.log.error({ error: describeError(error) }, "An MCP request failed");
    if (response.headersSent) response.destroy();
    else sendJson(response, 500, { jsonrpc: "2.0", id: null, error: { code: -32603, message: "Internal error" } });
  }
}

async function serve(exchange: Exchange, charge: (requests: number) => void): Promise<void> {
  const { request, hub } = exchange;
  if (request.method === "GET") return serveGet(exchange);
  if (request.method === "DELETE") return serveDelete(exchange);
  if (request.method !== "POST") throw new Refusal("bad_method", `Use one of ${methods}.`);
  const { bodyBytesMax } = hub.settings;
  const bytes = await readBody(request, bodyBytesMax);
  if (!bytes) throw new Refusal("too_large", `A request may have ${bodyBytesMax} bytes.`);
  let body: unknown;
  try {
    body = JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  } catch {
    throw new Refusal("not_json", "The request is not JSON in UTF-8.");
  }
  if (Array.isArray(body) && body.length > 1) charge(body.length - 1);
  return servePost(exchange, body);
}

function checkHost({ allowedHosts, host }: GatewaySettings, request: IncomingMessage): void {
  const names = [...localhostAllowedHostnames(), ...allowedHosts];
  if (host !== "0.0.0.0" && host !== "::") names.push(bracketed(host));
  if (allowedHosts.includes("*") || validateHostHeader(request.headers.host, names).ok) return;
  throw new Refusal("bad_host", "This Host is not in MCP_ALLOWED_HOSTS.");
}

/** A loopback origin passes, but only a listed one is given the headers that let a page read the answer. */
function checkOrigin({ allowedOrigins }: GatewaySettings, request: IncomingMessage, response: ServerResponse): void {
  const { origin, "access-control-request-headers": asked = "*" } = request.headers;
  if (origin !== undefined && allowedOrigins.includes(origin)) {
    response.setHeader("access-control-allow-origin", origin).setHeader("vary", "origin");
    response.setHeader("access-control-allow-methods", methods).setHeader("access-control-allow-headers", asked);
    response.setHeader("access-control-expose-headers", "mcp-session-id, www-authenticate, retry-after");
  } else if (!validateOriginHeader(origin, localhostAllowedHostnames()).ok) {
    throw new Refusal("bad_origin", "This Origin is not in MCP_ALLOWED_ORIGINS.");
  }
}

function refuse(response: ServerResponse, { status, code: reason, message }: Refusal, { metadata }: Auth): void {
  if (status === 401) {
    const error = reason === "no_token" ? "" : ', error="invalid_token"';
    const where = metadata ? `, resource_metadata="${metadata.url}"` : "";
    response.setHeader("www-authenticate", `Bearer realm="mcp"${error}${where}`);
  }
  if (status === 429 || status === 503) response.setHeader("retry-after", "1");
  if (status === 405) response.setHeader("allow", methods);
  const code = reason === "not_json" ? -32700 : reason === "unknown_session" ? -32001 : -32000;
  sendJson(response, status, { jsonrpc: "2.0", id: null, error: { code, message, data: { reason } } });
}
