import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { CodedError, ConfigError, describeError } from "../errors.ts";
import type { RouterCall, ToolResult } from "../ports/backend.ts";
import type { HttpResponse, LocalRequest } from "../ports/http.ts";

/** Where a router's MCP route is, and how to get there. */
export interface RouterAddress {
  readonly url: string;
  readonly headers?: Readonly<Record<string, string>> | undefined;
  /** By HTTP status, the message of a `ConfigError`. */
  readonly misconfigurations?: Readonly<Record<number, string>>;
  readonly fetch?: (url: string | URL, init?: RequestInit) => Promise<Response>;
}

/** The address of a router in this process. */
export function localAddress(request: (request: LocalRequest) => Promise<HttpResponse>): RouterAddress {
  return {
    url: "http://localhost/mcp",
    async fetch(url, init) {
      const sent = new Request(url, init);
      const headers = { ...Object.fromEntries(sent.headers), host: "localhost" };
      const answer = await request({ method: sent.method, url: "/mcp", headers, body: await sent.text() });
      return new Response(answer.body || null, {
        status: answer.status,
        headers: { "content-type": "application/json", ...answer.headers },
      });
    },
  };
}

/** Each call has a client of its own: routers are stateless, and one may be replaced between two calls. */
export async function callTool(address: RouterAddress, call: RouterCall): Promise<ToolResult> {
  const deadline = AbortSignal.timeout(call.timeoutMs);
  const options = { signal: deadline, timeout: call.timeoutMs * 2 };
  let status: number | undefined;
  const transport = new StreamableHTTPClientTransport(new URL(address.url), {
    requestInit: { headers: { ...address.headers } },
    async fetch(url, init) {
      // A router sends no notifications, and Python's would hold this stream open through the sidecars.
      if (init?.method === "GET") return new Response(null, { status: 405 });
      const response = await (address.fetch ?? fetch)(url, init);
      if (!response.ok) status = response.status;
      return response;
    },
  });
  const client = new Client({ name: "drasi-agent-router", version: "1" });
  // Closing aborts every request, the handshake's notification included, which takes no signal.
  const close = (): void => void client.close();
  deadline.addEventListener("abort", close);
  try {
    await client.connect(transport, options);
    const params = { name: call.tool, arguments: call.arguments };
    return await client.request({ method: "tools/call", params }, options);
  } catch (error) {
    const misconfiguration = status && address.misconfigurations?.[status];
    if (misconfiguration) throw new ConfigError(misconfiguration);
    const router = `The router ${call.routerId}`;
    if (deadline.aborted) throw new CodedError("timeout", `${router} did not answer in ${call.timeoutMs} ms.`);
    const noAnswer = error instanceof TypeError ? "no connection: is it running?" : describeError(error);
    const cause = status === undefined ? noAnswer : `HTTP ${status}`;
    throw new CodedError("unreachable", `${router} could not be called at ${address.url} (${cause}).`);
  } finally {
    deadline.removeEventListener("abort", close);
    await client.close();
  }
}
