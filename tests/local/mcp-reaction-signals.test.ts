import { createMcpReaction } from "@drasi-agent-router/mcp-reaction";
import { eventRoute, packChanges, wrapPackedEvent } from "@drasi-agent-router/reaction";
import { trace } from "@opentelemetry/api";
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { embedded } from "drasi-agent-router/runtime";
import { join } from "node:path";
import { expect, test } from "vitest";
import { testScope } from "../support/index.ts";
import { connectV1 } from "../support/mcp-reaction.ts";

async function setUp() {
  const scope = testScope();
  const backend = embedded({ path: join(scope.directory(), "live.db"), port: 0 });
  const reaction = createMcpReaction({ backend, queries: { q: {} }, gateway: { port: 0 } });
  scope.defer(() => reaction.stop());
  await reaction.start();
  const post = (queryId, body) =>
    fetch(backend.url + eventRoute(queryId), { method: "POST", body, headers: { "content-type": "application/json" } });
  const samples = async () =>
    (await (await fetch(`${backend.url}/metrics`)).text()).split("\n").filter((line) => line.startsWith("drasi_"));
  return { scope, reaction, post, samples };
}

const json = packChanges({ queryId: "q", sequence: 7, sourceTimeMs: 5, changes: [{ after: '{"n":"PRIVATE"}' }] });
const event = wrapPackedEvent({ id: "1", queryId: "q", json });

test("the events listener's metrics count what happened, and no label comes from a caller", async () => {
  const { scope, reaction, post, samples } = await setUp();
  const { client, heard, read } = await connectV1(scope, reaction.url);
  await client.subscribeResource({ uri: "drasi://query/q" });
  await post("q", event);
  await read("q");
  await expect(read("invented")).rejects.toThrow("not found");
  await post("q", "{");
  await post("invented", event);
  await expect.poll(() => heard.length, { timeout: 20_000 }).toBe(2);
  const expected = [
    'drasi_mcp_events_total{query="q",outcome="handled"} 1',
    'drasi_mcp_events_total{query="q",outcome="dropped"} 1',
    'drasi_mcp_events_total{query="",outcome="dropped"} 1',
    'drasi_mcp_reads_total{outcome="ok"} 1',
    "drasi_mcp_notifications_total 1",
    "drasi_mcp_gaps_total 1",
    'drasi_mcp_refusals_total{reason="unknown_query"} 1',
    "drasi_mcp_sessions 1",
    "drasi_mcp_streams 1",
  ];
  expect(await samples()).toEqual(expected);
  expect(await samples()).toEqual(expected);
});

test("an event's span continues its publisher's trace, and holds no row", async () => {
  const { scope, post } = await setUp();
  const exporter = new InMemorySpanExporter();
  trace.setGlobalTracerProvider(new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }));
  scope.defer(() => trace.disable());
  const traceId = "ab".repeat(16);
  await post("q", JSON.stringify({ ...JSON.parse(event), traceparent: `00-${traceId}-${"cd".repeat(8)}-01` }));
  expect(exporter.getFinishedSpans().map((span) => [span.name, span.spanContext().traceId, span.attributes])).toEqual([
    ["drasi notify", traceId, { "drasi.query": "q", "drasi.sequence": "7" }],
  ]);
});
