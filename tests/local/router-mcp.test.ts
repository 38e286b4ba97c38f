import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createRouter } from "@drasi-agent-router/router";
import { embedded } from "@drasi-agent-router/runtime/backends";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { Client as ClientV1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as TransportV1 } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { expect, onTestFinished, test, vi } from "vitest";

const routerId = "drasi-system/sre-router-reaction";
const subscriber = { namespace: "applications", app_id: "checkout-sre", agent_name: "CheckoutSRE" };
const key = { query_id: "late-parcels", subscriber, subscription_incarnation: "one" };
const marker = "PRIVATE-TEXT";
const info = { name: "test", version: "1" };

async function startRouter() {
  const folder = mkdtempSync(join(tmpdir(), "router-"));
  const backend = embedded({ path: join(folder, "drasi.db"), port: 0 });
  const queries = {
    "late-parcels": { title: "Late", description: "Parcels", usage: "Tell" },
    "idle-vans": { title: "Idle", description: "Vans" },
  };
  const router = createRouter({ routerId, backend, queries });
  await router.start();
  onTestFinished(async () => {
    await router.stop();
    rmSync(folder, { recursive: true });
  });
  return { backend, url: new URL("/mcp", router.url) };
}

test.each([
  ["v1", () => new ClientV1(info), TransportV1],
  ["v2", () => new Client(info), StreamableHTTPClientTransport],
  [
    "v2 on 2026-07-28",
    () => new Client(info, { versionNegotiation: { mode: { pin: "2026-07-28" } } }),
    StreamableHTTPClientTransport,
  ],
])("the official %s client lists three tools, and gets every result and error code", async (_, create, Transport) => {
  const { backend, url } = await startRouter();
  const client = create();
  await client.connect(new Transport(url));
  onTestFinished(() => client.close());

  const { tools } = await client.listTools();
  expect(tools.map((tool) => [tool.name, tool.inputSchema.required ?? [], tool.outputSchema.required.length])).toEqual([
    ["list_queries", [], 3],
    ["subscribe", ["query_id", "operations", "subscriber", "subscription_incarnation"], 5],
    ["unsubscribe", ["query_id", "subscriber", "subscription_incarnation"], 2],
  ]);
  expect(JSON.stringify(tools)).not.toContain("$ref");

  /** Gives the result, or the error's code. */
  async function call(name, args) {
    const { isError, content, structuredContent } = await client.callTool({ name, arguments: args });
    expect(content).toEqual([{ type: "text", text: expect.not.stringContaining(marker) }]);
    const document = JSON.parse(content[0].text);
    expect(structuredContent).toEqual(isError ? undefined : document);
    if (isError === false) return document;
    expect([isError, Object.keys(document)]).toEqual([true, ["code", "message"]]);
    return document.code;
  }

  expect(await call("list_queries")).toEqual({
    protocol_version: 1,
    router_id: routerId,
    queries: [
      { query_id: "idle-vans", title: "Idle", description: "Vans" },
      { query_id: "late-parcels", title: "Late", description: "Parcels", usage: "Tell" },
    ],
  });
  expect(await call("unsubscribe", key)).toEqual({ query_id: "late-parcels", removed: false });
  expect(await call("subscribe", { ...key, operations: ["u", "i"] })).toEqual({
    query_id: "late-parcels",
    operations: ["i", "u"],
    subscription_incarnation: "one",
    topic_name: "drasi-ai1-6yqocy32t35jddui3sl5mkfsse7eeigdr5vklfeskji77pe4hr2a",
    status: "created",
  });
  const request = { ...key, operations: ["d"] };
  expect(await call("subscribe", request)).toMatchObject({ operations: ["d"], status: "updated" });
  expect(await call("subscribe", { ...request, subscription_incarnation: marker })).toBe("incarnation_conflict");
  expect(await call("unsubscribe", { ...key, subscription_incarnation: marker })).toBe("incarnation_conflict");
  expect(await call("subscribe", { ...request, query_id: marker })).toBe("unknown_query");
  expect(await call("unsubscribe", { ...key, query_id: "gone" })).toEqual({ query_id: "gone", removed: false });
  for (const fault of [
    { operations: [] },
    { operations: ["i", "i"] },
    { operations: [marker] },
    { [marker]: marker },
    { subscriber: { ...subscriber, agent_name: "\ud800" } },
  ]) {
    expect(await call("subscribe", { ...request, ...fault })).toBe("invalid_arguments");
  }
  expect(await call("list_queries", { instructions: marker })).toBe("invalid_arguments");
  expect(await call(marker, {})).toBe("invalid_arguments");

  const put = vi.spyOn(backend.state, "put").mockRejectedValue(new Error(marker));
  expect(await call("subscribe", request)).toBe("state_unavailable");
  expect(await call("unsubscribe", key)).toBe("state_unavailable");
  put.mockRestore();
  expect(await call("unsubscribe", key)).toEqual({ query_id: "late-parcels", removed: true });
});

const listCall = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "list_queries" } });
const post = (url, body, headers = {}) =>
  fetch(url, { method: "POST", headers: { "content-type": "application/json", ...headers }, body });

test("a bare tools/call gets plain JSON, and no session", async () => {
  const { url } = await startRouter();
  const response = await post(url, listCall);
  expect(response.headers.has("mcp-session-id")).toBe(false);
  expect(await response.json()).toMatchObject({ id: 1, result: { structuredContent: { router_id: routerId } } });
  expect((await fetch(url)).status).toBe(405);
});

test("a request that is not JSON, not UTF-8 or over 1 MiB is refused without being quoted", async () => {
  const { url } = await startRouter();
  for (const body of [`{"a":${marker}}`, `{"${marker}":1}`, Buffer.from(listCall.replace("list", "\xff"), "latin1")]) {
    const response = await post(url, body);
    expect([response.status, await response.text()]).toEqual([400, expect.not.stringContaining(marker)]);
  }
  expect((await post(url, listCall.padEnd(1024 * 1024))).status).toBe(200);
  expect((await post(url, listCall.padEnd(1024 * 1024 + 1))).status).toBe(413);
});

test("a web page on another site cannot call the router", async () => {
  const { url } = await startRouter();
  const headers = { origin: "https://site.example" };
  expect((await post(url, listCall, headers)).status).toBe(403);
  expect(
    (await post(new URL("/admin/subscribers/remove-rules", url), JSON.stringify({ subscriber }), headers)).status,
  ).toBe(403);
});
