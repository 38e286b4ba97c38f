import {
  CLIENT_CAPABILITIES_META_KEY,
  createMcpHandler,
  type McpServer,
  PROTOCOL_VERSION_META_KEY,
} from "@modelcontextprotocol/server";
import { EVENTS_SUBSCRIBE_METHOD as method } from "@modelcontextprotocol/server/ext/events";
import { authInfoOf } from "../auth.ts";
import type { StoredWebhook } from "./webhook-store.ts";

const version = "2026-07-28";

/**
 * After a restart the SDK sends a stored subscription nothing until its client refreshes it, which may take most of its
 * life. So we refresh it ourselves, in this process, from the stored cursor. Resolves with whether the SDK took it.
 */
export async function resumeWebhook(newServer: () => McpServer, webhook: StoredWebhook): Promise<boolean> {
  const { principal, name, arguments: given, url, secret } = webhook.record;
  const params = {
    name,
    arguments: given,
    delivery: { mode: "webhook", url, secret },
    cursor: webhook.cursor,
    _meta: { [PROTOCOL_VERSION_META_KEY]: version, [CLIENT_CAPABILITIES_META_KEY]: {} },
  };
  const headers = {
    "content-type": "application/json",
    "mcp-protocol-version": version,
    "mcp-method": method,
    "mcp-name": `=?base64?${Buffer.from(name).toString("base64")}?=`,
  };
  const reply = await createMcpHandler(newServer, { legacy: "reject" }).fetch(
    new Request("http://localhost/", { method: "POST", headers }),
    { parsedBody: { jsonrpc: "2.0", id: 1, method, params }, authInfo: authInfoOf(principal) },
  );
  return "result" in ((await reply.json()) as object);
}
