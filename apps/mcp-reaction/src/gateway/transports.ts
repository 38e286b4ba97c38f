import type { IncomingMessage, ServerResponse } from "node:http";
import {
  createMcpHandler,
  isInitializeRequest,
  isLegacyRequest,
  ProtocolError,
  type SubscriptionFilter,
  WebStandardStreamableHTTPServerTransport,
} from "@modelcontextprotocol/server";
import type { Principal } from "./auth.ts";
import { answerFrame } from "./frames.ts";
import { type Hub, unknownSession } from "./hub.ts";
import { Refusal } from "./refusal.ts";
import { findQuery, resourceServer } from "./resources.ts";
import type { Session } from "./session.ts";

/** A request that has passed the guards. */
export interface Exchange {
  readonly hub: Hub;
  readonly principal: Principal;
  readonly request: IncomingMessage;
  readonly response: ServerResponse;
}

export function sendJson(response: ServerResponse, status: number, body: object): void {
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
}

function header({ request }: Exchange, name: string): string | undefined {
  return request.headers[name]?.toString() || undefined;
}

function streamableSession(exchange: Exchange): Session {
  const id = header(exchange, "mcp-session-id");
  if (id !== undefined) return exchange.hub.find(id, "streamable", exchange.principal);
  throw new Refusal("bad_request", "Send initialize first, and then its Mcp-Session-Id header with each request.");
}

/** Opens a streamable session's stream or, with no session named, begins a 2024-11-05 one. */
export function serveGet(exchange: Exchange): void {
  const { hub, principal, response } = exchange;
  if (!header(exchange, "accept")?.toLowerCase().includes("text/event-stream")) {
    throw new Refusal("not_acceptable", "This is an MCP server. A GET must accept text/event-stream.");
  }
  const lastEventId = header(exchange, "last-event-id");
  if (header(exchange, "mcp-session-id")) return streamableSession(exchange).attach(response, { lastEventId });
  // An EventSource reconnects by itself, and its client would never notice that the new session has no subscriptions.
  if (lastEventId) throw unknownSession();
  const session = hub.open(principal, { kind: "sse" });
  session.attach(response, { first: `event: endpoint\ndata: /?sessionId=${session.id}\nid: endpoint\n\n` });
}

export function serveDelete(exchange: Exchange): void {
  streamableSession(exchange).close("deleted");
  exchange.response.end();
}

export async function servePost(exchange: Exchange, body: unknown): Promise<void> {
  const { hub, principal, request, response } = exchange;
  const sseId = new URLSearchParams(request.url?.split("?")[1]).get("sessionId");
  if (sseId !== null) {
    const session = hub.find(sseId, "sse", principal);
    const answer = await answerLegacy(exchange, body, session);
    if (answer.status !== 200) return relay(answer, response);
    session.send(answerFrame(await answer.text()));
    return void response.writeHead(202).end();
  }
  if (!(await isLegacyRequest(webRequest(exchange), body))) return serveModern(exchange, body);
  if (![body].flat().some(isInitializeRequest)) {
    return relay(await answerLegacy(exchange, body, streamableSession(exchange)), response);
  }
  const answer = await answerLegacy(exchange, body);
  if (answer.status === 200) response.setHeader("mcp-session-id", hub.open(principal, { kind: "streamable" }).id);
  return relay(answer, response);
}

async function answerLegacy(exchange: Exchange, parsedBody: unknown, session?: Session): Promise<Response> {
  const server = resourceServer(exchange.hub, exchange.principal, session);
  const transport = new WebStandardStreamableHTTPServerTransport({ enableJsonResponse: true });
  await server.connect(transport);
  return transport.handleRequest(webRequest(exchange), { parsedBody }).finally(() => void server.close());
}

/** 2026-07-28. The SDK checks a `subscriptions/listen` and words its acknowledgement, and then the stream is ours. */
async function serveModern(exchange: Exchange, parsedBody: unknown): Promise<void> {
  const { hub, principal, response } = exchange;
  const handler = createMcpHandler(() => resourceServer(hub, principal), { legacy: "reject" });
  const answer = await handler.fetch(webRequest(exchange), { parsedBody });
  const isStream = answer.headers.get("content-type")?.startsWith("text/event-stream");
  if (!isStream || (parsedBody as { method: string }).method !== "subscriptions/listen") return relay(answer, response);

  const { id, params } = parsedBody as { id: string | number; params: { notifications: SubscriptionFilter } };
  const { resourceSubscriptions: uris = [], resourcesListChanged: wantsListChanged = false } = params.notifications;
  if (uris.length === 0 && !wantsListChanged) return relay(answer, response);
  const reader = (answer.body as ReadableStream<Uint8Array>).getReader();
  const { value: first = "" } = await reader.read();
  await reader.cancel();
  try {
    const queryIds = new Set(uris.map((uri) => findQuery(hub, principal, uri)));
    const session = hub.open(principal, { kind: "listen", id, wantsListChanged });
    for (const queryId of queryIds) hub.subscribe(session, queryId);
    session.attach(response, { first });
  } catch (error) {
    if (!(error instanceof ProtocolError)) throw error;
    const { code, message, data } = error;
    sendJson(response, 200, { jsonrpc: "2.0", id, error: { code, message, data } });
  }
}

function webRequest({ request }: Exchange): Request {
  // A 2024-11-05 client does not say what it accepts, and the answer is JSON in any case.
  const headers = new Headers({ accept: "application/json, text/event-stream" });
  for (const [name, value] of Object.entries(request.headers)) {
    if (name === "content-type" || name.startsWith("mcp-")) headers.set(name, String(value));
  }
  return new Request("http://localhost/", { method: "POST", headers });
}

async function relay(answer: Response, response: ServerResponse): Promise<void> {
  const body = Buffer.from(await answer.arrayBuffer());
  response.writeHead(answer.status, { ...Object.fromEntries(answer.headers), "content-length": body.length }).end(body);
}
