import { once } from "node:events";
import { type IncomingMessage, type OutgoingHttpHeaders, request as httpRequest } from "node:http";
import { request as httpsRequest } from "node:https";

export const readTransports = ["streamable", "2024-11-05", "2026-07-28"] as const;
export type ReadTransport = (typeof readTransports)[number];

export interface ReadTarget {
  readonly url: string;
  readonly transport: ReadTransport;
  /** The certificate to trust, for an https URL. */
  readonly ca?: string | undefined;
  /** Reads the first page with `read_query`, and not the resource. Only on the `streamable` transport. */
  readonly isByTool?: boolean | undefined;
}

/** One answer's bytes. The client takes none from its socket until this is iterated, and it throws if they are cut off. */
export type Answer = AsyncIterable<Buffer>;

const clientInfo = { name: "reader", version: "1" };
const modernMeta = {
  "io.modelcontextprotocol/protocolVersion": "2026-07-28",
  "io.modelcontextprotocol/clientInfo": clientInfo,
  "io.modelcontextprotocol/clientCapabilities": {},
};

/** Connects as a new client and reads a query. Resolves once the server has begun its answer. */
export async function startRead({ url, transport, ca, isByTool }: ReadTarget, queryId: string): Promise<Answer> {
  async function send(path: string, headers: OutgoingHttpHeaders, message?: object): Promise<IncomingMessage> {
    const sent = (ca ? httpsRequest : httpRequest)(url + path, {
      method: message ? "POST" : "GET",
      headers: { accept: "application/json, text/event-stream", "content-type": "application/json", ...headers },
      agent: false,
      ...(ca && { ca }),
    });
    sent.end(message && JSON.stringify({ jsonrpc: "2.0", id: 1, ...message }));
    const [response] = (await once(sent, "response")) as [IncomingMessage];
    sent.on("error", () => {});
    return response.on("error", () => {});
  }
  const uri = `drasi://query/${queryId}`;
  const read = { method: "resources/read", params: { uri } };
  if (transport === "2026-07-28") {
    const headers = { "mcp-protocol-version": transport, "mcp-method": read.method, "mcp-name": uri };
    return send("/", headers, { ...read, params: { uri, _meta: modernMeta } });
  }
  if (transport === "streamable") {
    const params = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo };
    const { headers } = (await send("/", {}, { method: "initialize", params })).resume();
    const call = { method: "tools/call", params: { name: "read_query", arguments: { query_id: queryId } } };
    return send("/", { "mcp-session-id": headers["mcp-session-id"] }, isByTool ? call : read);
  }
  const stream = await send("/", {});
  await once(stream, "readable");
  const [endpoint = ""] = /\/\?sessionId=\S+/.exec(String(stream.read())) ?? [];
  (await send(endpoint, {}, read)).resume();
  return untilEventEnds(stream);
}

async function* untilEventEnds(stream: IncomingMessage): AsyncGenerator<Buffer> {
  let tail = "";
  for await (const chunk of stream as AsyncIterable<Buffer>) {
    yield chunk;
    // A heartbeat may follow the answer in the same chunk.
    tail = tail.slice(-2) + chunk.toString("latin1", Math.max(0, chunk.length - 256));
    if (tail.includes("}\n\n")) return;
  }
  throw new Error("The stream ended within the answer.");
}
