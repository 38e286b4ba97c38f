import { isUtf8 } from "node:buffer";
import { resolvedSchema } from "@drasi-agent-router/contracts";
import { type HttpRequest, type HttpResponse, jsonResponse, type Route } from "@drasi-agent-router/runtime";
import {
  createMcpHandler,
  isLegacyRequest,
  Server,
  type Tool,
  WebStandardStreamableHTTPServerTransport,
} from "@modelcontextprotocol/server";
import manifest from "../../../package.json" with { type: "json" };
import type { ToolAnswer } from "./tools.ts";

const toolList = [
  {
    name: "list_queries",
    description: "List the continuous queries whose changes an agent can subscribe to.",
    model: "ListQueries",
    annotations: { readOnlyHint: true },
  },
  {
    name: "subscribe",
    description:
      "Send a query's changes to a subscriber's inbox. A repeat with the same incarnation sets new operations.",
    model: "Subscribe",
    annotations: { idempotentHint: true, destructiveHint: false },
  },
  {
    name: "unsubscribe",
    description: "Stop sending a query's changes to a subscriber. Give the incarnation that subscribed.",
    model: "Unsubscribe",
    annotations: { idempotentHint: true },
  },
] as const;

/** Stateless streamable HTTP: each request gets a server of its own, and one JSON body in answer. */
export function mcpRoutes(
  callTool: (name: string, args: unknown, request: Pick<HttpRequest, "headers">) => Promise<ToolAnswer>,
): Route[] {
  const tools = toolList.map(({ model, ...tool }) => ({
    ...tool,
    inputSchema: resolvedSchema(`${model}Request`) as Tool["inputSchema"],
    outputSchema: resolvedSchema(`${model}Response`) as Tool["outputSchema"],
  }));

  function createServer(): Server {
    const server = new Server({ name: manifest.name, version: manifest.version }, { capabilities: { tools: {} } });
    server.setRequestHandler("tools/list", () => ({ tools }));
    server.setRequestHandler("tools/call", ({ params }, { http }) =>
      callTool(params.name, params.arguments ?? {}, { headers: Object.fromEntries(http?.req?.headers ?? []) }),
    );
    return server;
  }

  // The tools never change, so there is nothing to listen for and no stream is held open.
  const current = createMcpHandler(createServer, { legacy: "reject", maxSubscriptions: 0 });

  /** The SDK's own fallback for versions before 2026 answers with an event stream, which a bare caller cannot read. */
  async function serveLegacy(request: Request): Promise<Response> {
    const server = createServer();
    const transport = new WebStandardStreamableHTTPServerTransport({ enableJsonResponse: true });
    await server.connect(transport);
    return transport.handleRequest(request).finally(() => void server.close());
  }

  async function handle(incoming: HttpRequest): Promise<HttpResponse> {
    if (!isUtf8(incoming.body)) return rpcError(400, -32700, "The request is not valid UTF-8.");
    const request = toWebRequest(incoming);
    const response = await ((await isLegacyRequest(request)) ? serveLegacy(request) : current.fetch(request));
    return { status: response.status, headers: Object.fromEntries(response.headers), body: await response.text() };
  }

  const noSessions = async (): Promise<HttpResponse> => ({
    ...rpcError(405, -32000, "This server has no sessions or streams. Use POST."),
    headers: { allow: "POST" },
  });
  return [
    { method: "POST", path: "/mcp", handle },
    { method: "GET", path: "/mcp", handle: noSessions },
    { method: "DELETE", path: "/mcp", handle: noSessions },
  ];
}

function toWebRequest({ headers, body }: HttpRequest): Request {
  // The answer is always JSON, so a caller need not also accept a stream.
  const passed = new Headers({ accept: "application/json, text/event-stream" });
  for (const [name, value] of Object.entries(headers)) {
    if (/^(content-type$|mcp-|dapr-caller-)/.test(name)) passed.set(name, String(value));
  }
  return new Request("http://localhost/mcp", { method: "POST", headers: passed, body });
}

function rpcError(status: number, code: number, message: string): HttpResponse {
  return jsonResponse(status, { jsonrpc: "2.0", id: null, error: { code, message } });
}
