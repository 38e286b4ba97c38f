import { once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { pipeline } from "node:stream/promises";
import {
  createMcpHandler,
  isInitializeRequest,
  isLegacyRequest,
  type McpServer,
  ProtocolError,
  Server,
  type SubscriptionFilter,
  WebStandardStreamableHTTPServerTransport,
} from "@modelcontextprotocol/server";
import { Answer } from "./answer.ts";
import { authInfoOf, type Principal } from "./auth.ts";
import { type Hub, unknownSession } from "./hub.ts";
import { Refusal } from "./refusal.ts";
import { findQuery, serveResources } from "./resources.ts";
import { byteLengthOf } from "./result-text.ts";
import { serverInfo } from "./server-info.ts";
import type { Session } from "./session.ts";
import { serveTools } from "./tools/tools.ts";

/** A request that has passed the guards. */
export interface Exchange {
  readonly hub: Hub;
  readonly principal: Principal;
  readonly request: IncomingMessage;
  readonly response: ServerResponse;
}

interface Post extends Exchange {
  readonly body: unknown;
  readonly answer: Answer;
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
  if (sseId !== null) return serveSsePost(exchange, body, hub.find(sseId, "sse", principal));
  const answer = new Answer(hub.results, () => {
    hub.log.info({ audit: "cut_off", principal: principal.name }, "MCP audit");
    response.destroy();
  });
  const post = { ...exchange, body, answer };
  try {
    await ((await isLegacyRequest(webRequest(exchange), body)) ? serveStreamable(post) : serveModern(post));
  } finally {
    answer.release();
  }
}

/** 2024-11-05 answers down the session's stream. */
async function serveSsePost(exchange: Exchange, body: unknown, session: Session): Promise<void> {
  const post = { ...exchange, body, answer: new Answer(exchange.hub.results, () => session.close("cut_off")) };
  const reply = await replyLegacy(post, session);
  if (reply.status !== 200) return relay(reply, post).finally(() => post.answer.release());
  session.sendAnswer(post.answer, await reply.text());
  post.response.writeHead(202).end();
}

async function serveStreamable(post: Post): Promise<void> {
  const { hub, principal, body, response } = post;
  if (![body].flat().some(isInitializeRequest)) return relay(await replyLegacy(post, streamableSession(post)), post);
  const reply = await replyLegacy(post);
  if (reply.status === 200) response.setHeader("mcp-session-id", hub.open(principal, { kind: "streamable" }).id);
  return relay(reply, post);
}

async function replyLegacy(post: Post, session?: Session): Promise<Response> {
  const server = new Server(serverInfo);
  serveResources(server, post, session);
  serveTools(server, post);
  const transport = new WebStandardStreamableHTTPServerTransport({ enableJsonResponse: true });
  await server.connect(transport);
  return transport.handleRequest(webRequest(post), { parsedBody: post.body }).finally(() => void server.close());
}

/** 2026-07-28, the only version that has MCP Events. */
async function serveModern(post: Post): Promise<void> {
  const method = (post.body as { method?: unknown } | null)?.method;
  if (method === "events/stream") return serveEventStream(post);
  const reply = await replyModern(post);
  return method === "subscriptions/listen" && isStream(reply) ? serveListen(post, reply) : relay(reply, post);
}

function replyModern(post: Post): Promise<Response> {
  const { hub, principal, body: parsedBody } = post;
  function newServer(): McpServer {
    const mcp = hub.events.serverFor(principal);
    serveResources(mcp.server, post);
    serveTools(mcp.server, post);
    return mcp;
  }
  const handler = createMcpHandler(newServer, { legacy: "reject" });
  return handler.fetch(webRequest(post), { parsedBody, authInfo: authInfoOf(principal.name) });
}

function isStream({ headers }: Response): boolean {
  return headers.get("content-type")?.startsWith("text/event-stream") ?? false;
}

/** The SDK makes the frames. The session counts against the limits, and ends with its token or its access. */
async function serveEventStream(post: Post): Promise<void> {
  const { hub, principal, response } = post;
  const name = (post.body as { params?: { name?: unknown } | null }).params?.name;
  const closed = new AbortController();
  const { signal } = closed;
  const queryId = typeof name === "string" ? name : "";
  const session = hub.open(principal, { kind: "events", queryId, onClose: () => closed.abort() });
  try {
    const reply = await replyModern(post);
    if (!isStream(reply)) return await relay(reply, post);
    if (signal.aborted) response.destroy();
    else session.attach(response, {});
    const client = new WritableStream<Uint8Array>({
      async write(frame) {
        if (!session.write(frame)) await once(response, "drain", { signal });
      },
    });
    // It rejects when the session closes, or the SDK gives up on a client that does not read.
    await reply.body?.pipeTo(client, { signal }).catch(() => {});
  } finally {
    session.close("ended");
  }
}

/** The SDK has checked the request and worded its acknowledgement, and now the stream is ours. */
async function serveListen(post: Post, reply: Response): Promise<void> {
  const { hub, principal, response, body: parsedBody } = post;
  const { id, params } = parsedBody as { id: string | number; params: { notifications: SubscriptionFilter } };
  const { resourceSubscriptions: uris = [], resourcesListChanged: wantsListChanged = false } = params.notifications;
  if (uris.length === 0 && !wantsListChanged) return relay(reply, post);
  const reader = (reply.body as ReadableStream<Uint8Array>).getReader();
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

/** Resolves once the client has been sent all, or has gone. */
async function relay(reply: Response, { answer, response }: Post): Promise<void> {
  const pieces = answer.pieces(await reply.text());
  response.writeHead(reply.status, { ...Object.fromEntries(reply.headers), "content-length": byteLengthOf(pieces) });
  await pipeline(pieces, response).catch(() => {});
}
