import { expect, test } from "vitest";
import { packedEvent, startAgent, startDrasi, startRouter } from "../support/cluster.ts";
import { eventually, startRedis, testScope } from "../support/index.ts";

test("one trace ID runs from a publish, through three sidecars and the router, to the wake", async () => {
  const scope = testScope();
  const broker = await startRedis(scope);
  const [drasi] = await Promise.all([startDrasi(scope, broker), startRouter(scope, { broker })]);
  const agent = await startAgent(scope, { broker, subscribe: ["late-parcels"] });
  const traceId = "7d".repeat(16);
  const url = `http://127.0.0.1:${drasi.sidecar.httpPort}/v1.0/publish/drasi-pubsub/late-parcels-results`;
  const headers = { "content-type": "application/json", traceparent: `00-${traceId}-${"1".repeat(16)}-01` };
  expect((await fetch(url, { method: "POST", headers, body: packedEvent(1, [{ parcelId: 1 }]) })).status).toBe(204);
  const line = await eventually(() => agent.process.lines().find((each) => each.startsWith("traceparent ")));
  expect(line).toMatch(new RegExp(`^traceparent 00-${traceId}-[0-9a-f]{16}-0[01]$`));
});
