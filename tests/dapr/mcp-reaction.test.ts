import { once } from "node:events";
import { createServer } from "node:http";
import { Client, SSEClientTransport, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { SSEClientTransport as SseV1 } from "@modelcontextprotocol/sdk/client/sse.js";
import { expect, test } from "vitest";
import { z } from "zod";
import { packedEvent, startDrasi } from "../support/cluster.ts";
import { eventually, startRedis, testScope } from "../support/index.ts";
import { connectEvents, Endpoint } from "../support/mcp-events.ts";
import { connectV1, startReaction } from "../support/mcp-reaction.ts";

const uri = "drasi://query/late-parcels";
const row = { depot: "King's Lynn", note: "side door\nC:\\data", weightKg: null };
const exactRow = '{"parcelId":9007199254740993,"weightKg":25.0}';
const signal = (sequence, kind) =>
  JSON.stringify({ kind: "control", queryId: "late-parcels", sequence, sourceTimeMs: 1, controlSignal: { kind } });

async function connectV2(scope, url, Transport, options = {}) {
  const client = new Client({ name: "test", version: "1" }, options);
  const heard = [];
  client.setNotificationHandler(
    "notifications/resources/updated",
    { params: z.looseObject({}) },
    (params) => void heard.push(params),
  );
  await client.connect(new Transport(new URL(url)));
  scope.defer(() => client.close());
  return { client, heard };
}

async function mockViewService(scope) {
  const answers = {
    "/v1/continuousQueries/late-parcels": '{"spec":{"container":"default"}}',
    "/default/late-parcels": `[{"header":{"sequence":7,"timestamp":1,"state":"running"}},{"data":${exactRow}}]`,
  };
  const server = createServer((request, response) => response.end(answers[request.url])).listen(0, "127.0.0.1");
  await once(server, "listening");
  scope.defer(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}`;
  return { DRASI_API_URL: url, VIEW_SERVICE_URL: `${url}/{container}` };
}

test("a change reaches the official clients, v1 and v2, on both transports", async () => {
  const scope = testScope();
  const broker = await startRedis(scope);
  const queries = { "late-parcels": `added:\n  template: '{"type": "item_added", "data": {{json after}}}'\n` };
  const env = await mockViewService(scope);
  const [drasi, { url }] = await Promise.all([
    startDrasi(scope, broker),
    startReaction(scope, { broker, queries, env }),
  ]);
  const subscribers = [
    await connectV1(scope, url),
    await connectV1(scope, url, SseV1),
    await connectV2(scope, url, StreamableHTTPClientTransport),
    await connectV2(scope, url, SSEClientTransport),
  ];
  for (const { client } of subscribers) await client.subscribeResource({ uri });
  const listener = await connectV2(scope, url, StreamableHTTPClientTransport, {
    versionNegotiation: { mode: { pin: "2026-07-28" } },
  });
  await listener.client.listen({ resourceSubscriptions: [uri] });

  await drasi.publish(packedEvent(7, [row]));
  for (const { client, heard } of [...subscribers, listener]) {
    await eventually(() => heard.length > 0);
    expect(heard).toMatchObject([{ uri, operation: "added", data: { type: "item_added", data: row } }]);
    expect(await client.readResource({ uri })).toMatchObject({
      contents: [{ uri, text: `[${exactRow}]` }],
      _meta: { "drasi-agent-router/read": { sequence: "7" } },
    });
  }
});

test("it starts and notifies with only the variables that Drasi gives, and no state store", async () => {
  const scope = testScope();
  const broker = await startRedis(scope);
  const [drasi, { url, child }] = await Promise.all([
    startDrasi(scope, broker),
    startReaction(scope, { broker, queries: { "late-parcels": "" } }),
  ]);
  const { client, heard } = await connectV1(scope, url);
  await client.subscribeResource({ uri });
  await drasi.publish(packedEvent(1, [row]));
  expect(await eventually(() => heard[0])).toMatchObject({ operation: "added", data: row });
  expect(await child.kill("SIGTERM")).toEqual({ code: 0, signal: null });
});

test("rows kept in Redis are refused until their bootstrap ends, and outlive kill -9", async () => {
  const scope = testScope();
  const broker = await startRedis(scope);
  const options = { broker, store: broker, queries: { "late-parcels": "" } };
  const [drasi, reaction] = await Promise.all([startDrasi(scope, broker), startReaction(scope, options)]);
  const { read } = await connectV1(scope, reaction.url);
  await expect(read("late-parcels")).rejects.toThrow(/not whole/);
  const rows = Array.from({ length: 20_000 }, (_, id) => ({ id, note: "é" }));
  const exact = packedEvent(4, ["ROW"]).replace('"ROW"', exactRow);
  for (const event of [
    signal(1, "bootstrapStarted"),
    packedEvent(2, rows),
    signal(3, "bootstrapCompleted"),
    exact,
    exact,
    packedEvent(5, [row]),
  ]) {
    await drasi.publish(event);
  }
  const whole = `${JSON.stringify(rows).slice(0, -1)},${exactRow},${JSON.stringify(row)}]`;
  await eventually(async () => (await read("late-parcels")) === whole);
  await reaction.child.kill("SIGKILL");
  const again = await connectV1(scope, (await reaction.launch()).url);
  expect((await again.read("late-parcels")) === whole).toBe(true);
});

test("a history and a webhook subscription in Redis outlive kill -9, and a skipped sequence is a gap", async () => {
  const scope = testScope();
  const [broker, endpoint, token] = [await startRedis(scope), await Endpoint.start(scope), "ann-0123456789abcdef"];
  const view = { ...(await mockViewService(scope)), ROWS_FROM: "view-service" };
  const env = { ...view, MCP_AUTH_TOKEN: token, MCP_WEBHOOK_TRUSTED_ORIGINS: endpoint.origin };
  const options = { broker, store: broker, env, queries: { "late-parcels": "history: 1d" } };
  const [drasi, reaction] = await Promise.all([startDrasi(scope, broker), startReaction(scope, options)]);
  const { follow } = await connectEvents(scope, { url: reaction.url, token, endpoint });
  const heard = await follow({ name: "late-parcels", delivery: "webhook" });
  const publish = async (id) => {
    await drasi.publish(packedEvent(id, [{ id }]));
    await eventually(() => heard.events.at(-1)?.data.after.id === id);
  };
  await publish(1);
  await reaction.child.kill("SIGKILL");
  await reaction.launch();
  await publish(2);
  expect(heard.gaps).toBe(0);
  await publish(4);
  await eventually(() => heard.gaps === 1);
  expect(heard.events.map(({ data }) => data.after.id)).toEqual([1, 2, 4]);
});
