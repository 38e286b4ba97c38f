// What the Dapr backend is shaped around. If one of these fails on a new Dapr, look again at the code that it explains.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { dapr } from "drasi-agent-router/runtime";
import { beforeAll, expect, test } from "vitest";
import { cloudEvent, recorder, soon } from "../../packages/runtime/src/backends/backend.suite.ts";
import { deployed } from "../support/deployed.ts";
import { freePort, type Redis, type Sidecar, startRedis, startSidecar, suiteScope } from "../support/index.ts";

const scope = suiteScope();
let redis: Redis;
let sidecar: Sidecar;
const components = () => [redis.pubsub("broker"), redis.stateStore("store")];
beforeAll(async () => {
  redis = await startRedis(scope);
  sidecar = await startSidecar(scope, { appId: "app", components: components() });
});

const headers = { "content-type": "application/json" };
const post = async (path: string, body: string) =>
  (await fetch(sidecar.url + path, { method: "POST", headers, body })).status;
const save = (item: object) => post("/v1.0/state/store", JSON.stringify([item]));
const read = (key: string) => fetch(`${sidecar.url}/v1.0/state/store/${key}`);
const options = { concurrency: "first-write" };

test("a publish that is not raw is rewritten", async () => {
  await sidecar.publish("broker", "rewritten", cloudEvent("1", '{"z":"<","a":1}'), "application/cloudevents+json");
  expect((await redis.messages("rewritten"))[0]).toContain('{"a":1,"z":"\\u003c"}');
});

test("JSON entries of a bulk publish, and JSON state values, lose digits", async () => {
  const entries = '[{"entryId":"1","contentType":"application/json","event":{"n":9007199254740993}}]';
  await post("/v1.0-alpha1/publish/bulk/broker/rounded?metadata.rawPayload=true", entries);
  await post("/v1.0/state/store", '[{"key":"rounded","value":{"n":9007199254740993}}]');
  expect(await redis.messages("rounded")).toEqual(['{"n":9007199254740992}']);
  expect(await (await read("rounded")).text()).toBe('{"n":9007199254740992}');
});

test("on Redis the loser of a create sees 500, like any other failure", async () => {
  const item = { key: "created", value: "v", options };
  expect([await save(item), await save(item)]).toEqual([204, 500]);
});

test("on Redis a create overwrites a key that was not written with first-write", async () => {
  await save({ key: "plain", value: "old" });
  expect(await save({ key: "plain", value: "new", options })).toBe(204);
});

test("on Redis a write with an ETag creates a missing key, and ETags restart after a delete", async () => {
  expect(await save({ key: "missing", value: "v", etag: "7", options })).toBe(204);
  const first = (await read("missing")).headers.get("etag");
  await fetch(`${sidecar.url}/v1.0/state/store/missing`, { method: "DELETE" });
  await save({ key: "missing", value: "other", options });
  expect([first, (await read("missing")).headers.get("etag")]).toEqual(["1", "1"]);
});

test("only the outbound health route passes before the app listens; with no policy a first RETRY is dead-lettered", async () => {
  const port = await freePort();
  const waiting = await startSidecar(scope, { appId: "reader", appPort: port, components: components() });
  expect((await fetch(`${waiting.url}/v1.0/healthz`)).status).toBe(500);
  const backend = dapr({ pubsubName: "broker", stateStoreName: "store", port, daprPort: waiting.httpPort, env: {} });
  scope.defer(() => backend.close());
  const inbox = recorder("retried", { deadLetterTopic: "dead" }, () => "retry");
  await backend.register({ subscriptions: [inbox] }).start();
  await waiting.publish("broker", "retried", "{}");
  await expect.poll(() => redis.messages("dead"), soon).toHaveLength(1);
  expect(inbox.seen).toEqual(await redis.messages("dead"));
});

test("once a health check has failed, a component with a bulk subscription delivers no more", async () => {
  const app = { isHealthy: true, taken: 0 };
  const bulkSubscribe = { enabled: true, maxMessagesCount: 1 };
  async function serve(request, response) {
    if (request.url === "/healthz") return void response.writeHead(app.isHealthy ? 200 : 503).end();
    if (request.method === "GET") {
      return void response.end(JSON.stringify([{ pubsubname: "broker", topic: "stuck", route: "/", bulkSubscribe }]));
    }
    const { entries } = await json(request);
    app.isHealthy &&= ++app.taken !== 20;
    const status = app.isHealthy ? "SUCCESS" : "RETRY";
    response.end(JSON.stringify({ statuses: entries.map(({ entryId }) => ({ entryId, status })) }));
  }
  const server = createServer((request, response) => void serve(request, response));
  const appPort = await freePort();
  scope.defer(() => server.close().closeAllConnections());
  server.listen(appPort, "127.0.0.1");
  await redis.command("EVAL", 'for n = 1, 500 do redis.call("XADD", "stuck", "*", "data", "{}") end', "0");
  const resiliency = deployed("dapr/agent-resiliency.yaml", { "agent-pubsub": "broker" }).spec;
  const checking = await startSidecar(scope, {
    appId: "checked",
    appPort,
    components: components(),
    resiliency,
    appHealthChecks: true,
  });
  await checking.process.waitForLine("App entered un-healthy status");
  app.isHealthy = true;
  await expect.poll(() => checking.process.output.split("App entered healthy status").length, soon).toBe(3);
  await setTimeout(2_000);
  expect(app.taken).toBe(20);
});
