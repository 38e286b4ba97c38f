import { GiveUp } from "@drasi-agent-router/consumer";
import { eventRoute, wrapPackedEvent } from "@drasi-agent-router/reaction";
import { SpanStatusCode, trace } from "@opentelemetry/api";
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { beforeEach, expect, test } from "vitest";
import { packedEvent } from "../support/cluster.ts";
import { subscribed } from "../support/rig.ts";

const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
beforeEach(() => exporter.reset());

const named = (wanted) => exporter.getFinishedSpans().filter(({ name }) => name === wanted);

async function publish(r, sequence, traceId) {
  const json = packedEvent(sequence, [{ id: "SECRET" }], "parcels");
  const event = JSON.parse(wrapPackedEvent({ id: `e${sequence}`, queryId: "parcels", json }));
  const body = JSON.stringify({ ...event, traceparent: `00-${traceId}-${"1".repeat(16)}-01` });
  await r.routerBackend.request({ method: "POST", url: eventRoute("parcels"), body });
}

test("a wake continues its first change's trace through the router, links the others, and holds the handler's spans", async () => {
  const onWake = async () => {
    await Promise.resolve();
    trace.getTracer("test").startSpan("model").end();
  };
  const { r, agent } = await subscribed({ onWake });
  await publish(r, 1, "a".repeat(32));
  await publish(r, 2, "b".repeat(32));
  await r.drained(agent, 2);
  const [[first, second], [wake], [model]] = ["drasi route", "drasi wake", "model"].map(named);
  expect([first, wake, model].map((span) => span.spanContext().traceId)).toEqual(Array(3).fill("a".repeat(32)));
  expect(wake.parentSpanContext.spanId).toBe(first.spanContext().spanId);
  expect(model.parentSpanContext.spanId).toBe(wake.spanContext().spanId);
  expect(wake.links).toMatchObject([{ context: { traceId: "b".repeat(32), spanId: second.spanContext().spanId } }]);
  expect(r.wakes[0].traceparent).toBe(`00-${"a".repeat(32)}-${wake.spanContext().spanId}-01`);
});

test("no span holds a row, instructions or a handler's words", async () => {
  const onWake = () => Promise.reject(new GiveUp("SECRET"));
  const { r, agent } = await subscribed({ onWake }, { key: ["id"], instructions: "SECRET" });
  await publish(r, 1, "c".repeat(32));
  await r.drained(agent, 1);
  expect(named("drasi wake")).toMatchObject([{ status: { code: SpanStatusCode.ERROR, message: "gave_up" } }]);
  const told = exporter
    .getFinishedSpans()
    .map(({ name, attributes, events, links, status }) => [name, attributes, events, links, status]);
  expect(JSON.stringify(told)).not.toContain("SECRET");
});
