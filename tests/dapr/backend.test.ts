import { type DaprOptions, dapr } from "drasi-agent-router/runtime";
import { describe, expect, test, vi } from "vitest";
import {
  backendSuite,
  cloudEvent,
  eventOfBytes,
  mcpRoute,
  publishing,
  recorder,
  requestOverHttp,
  routeSuite,
  soon,
} from "../../packages/runtime/src/backends/backend.suite.ts";
import { freePort, startRedis, startSidecar, testScope } from "../support/index.ts";
import { platforms } from "../support/platforms.ts";
import type { SidecarOptions } from "../support/sidecar.ts";

const resiliency = {
  policies: { retries: { brief: { policy: "constant", duration: "50ms", maxRetries: 5 } } },
  targets: { components: { broker: { inbound: { retry: "brief" } } } },
};

async function rig(
  more: Partial<SidecarOptions> = {},
  { grpc = false, ...options }: Partial<DaprOptions> & { grpc?: boolean } = {},
  scope = testScope(),
) {
  const redis = await startRedis(scope);
  const port = await freePort();
  const components = [redis.pubsub("broker"), redis.pubsub("other"), redis.stateStore("store")];
  const sidecar = await startSidecar(scope, { appId: "app", appPort: port, components, resiliency, ...more });
  const env = { DAPR_HTTP_PORT: `${sidecar.httpPort}`, DAPR_API_TOKEN: more.apiToken, APP_API_TOKEN: more.appToken };
  const backend = dapr({
    pubsubName: "broker",
    stateStoreName: "store",
    port,
    env,
    daprGrpcPort: grpc ? sidecar.grpcPort : undefined,
    ...options,
  });
  scope.defer(() => backend.close());
  return { scope, redis, sidecar, backend };
}

describe.each(platforms)("on $name", (platform) => {
  backendSuite(
    async (topics) => {
      const scope = testScope();
      const { broker, store } = await platform.start(scope, topics);
      const components = [broker.pubsub("broker"), store.stateStore("store")];
      // Only a sidecar with health checks holds back an unhealthy app's messages. The others deliver in bulk.
      const appHealthChecks = /health/.test(expect.getState().currentTestName ?? "");
      return (await rig({ appHealthChecks, components }, {}, scope)).backend;
    },
    { refusesSpaces: platform.name.includes("JetStream") },
  );
});
routeSuite(async () => (await rig()).backend, requestOverHttp);

test("a sidecar with app health checks is asked for single deliveries, and none can be added later", async () => {
  const { backend } = await rig({ appHealthChecks: true });
  const subscriptions = [recorder("a", { deadLetterTopic: "dead" }), recorder("a", { broker: "other", route: "/b" })];
  await backend.register({ subscriptions }).start();
  expect(await (await fetch(`${backend.url}/dapr/subscribe`)).json()).toEqual([
    { pubsubname: "broker", topic: "a", route: "/events/a", deadLetterTopic: "dead" },
    { pubsubname: "other", topic: "a", route: "/b" },
  ]);
  expect(() => backend.register({ subscriptions: [] })).toThrow("asks for subscriptions once");
});

test("in bulk, each message keeps its bytes, has its own outcome, and is dead-lettered as it was published", async () => {
  const { backend, redis } = await rig();
  const exact = Buffer.from(cloudEvent("1", '{"z":9007199254740993, "kg":25.0,"town":"Ærø <&> 🚚"}'));
  const [notText, oversize, slow] = [Buffer.from([0xff, 0x22, 0x00]), Buffer.alloc(100_001, "x"), Buffer.from("slow")];
  const add = `redis.call("XADD", "t", "*", "data", ARGV[1]) redis.call("XADD", "t", "*", "data", "\\255\\34\\0")
    redis.call("XADD", "t", "*", "data", ARGV[2]) redis.call("XADD", "t", "*", "data", ARGV[3])`;
  await redis.command("EVAL", add, "0", ...[exact, oversize, slow].map(String));
  const [seen, dead, onOversize] = [[], [], vi.fn()];
  async function handle({ body }) {
    seen.push(body);
    if (body.equals(slow) && seen.filter((each) => each.equals(slow)).length < 3) return "retry";
    return body.equals(notText) ? "reject" : "accept";
  }
  const inbox = recorder("t", { isBatchable: true, deadLetterTopic: "dead", handle, onOversize });
  const letters = recorder("dead", { bodyBytesMax: 200_000, handle: async ({ body }) => dead.push(body) && "accept" });
  await backend.register({ subscriptions: [inbox, letters] }).start();
  await expect.poll(() => Promise.all(["t", "dead"].map((topic) => redis.acknowledged(topic))), soon).toEqual([4, 2]);
  expect(seen.sort((a, b) => a.compare(b))).toEqual([slow, slow, slow, exact, notText]);
  expect(dead.sort((a, b) => a.compare(b))).toEqual([oversize, notText]);
  expect(onOversize).toHaveBeenCalledOnce();
});

test("with tokens, the sidecar and the app hear each other, and only probes pass without one", async () => {
  const { backend } = await rig({ apiToken: "for-sidecar", appToken: "for-app" });
  const inbox = recorder("t");
  const handle = async () => ({ status: 200, body: "{}" });
  const routes = ["/readyz", "/admin"].map((path) => ({ method: "GET" as const, path, handle }));
  await backend.register({ subscriptions: [inbox], routes }).start();
  await backend.state.put("key", "value", undefined);
  await backend.publisher.publish("t", cloudEvent("1"), publishing);
  await expect.poll(() => inbox.seen, soon).toHaveLength(1);
  const statuses = (headers: Record<string, string>) =>
    Promise.all(
      ["/healthz", "/readyz", "/metrics", "/admin", "/dapr/subscribe", "/events/t"].map(
        async (url) => (await requestOverHttp(backend, { method: "GET", url, headers })).status,
      ),
    );
  expect(await statuses({})).toEqual([200, 200, 200, 401, 401, 401]);
  expect(await statuses({ "dapr-api-token": "for-sidecar" })).toEqual([200, 200, 200, 401, 401, 401]);
  expect(await statuses({ "dapr-api-token": "for-app" })).toEqual([200, 200, 200, 200, 200, 405]);
});

test("a router in another namespace is called by service invocation, and cannot be sent an event that way", async () => {
  const router = await rig({ appId: "router", namespace: "drasi-system", appToken: "for-router" });
  const inbox = recorder("t");
  await router.backend.register({ subscriptions: [inbox], routes: [mcpRoute((params) => params)] }).start();
  const agent = await rig({ appId: "agent", appPort: undefined, apiToken: "for-sidecar" }, {}, router.scope);
  await Promise.all([router.sidecar.ready(), agent.sidecar.ready()]);
  const call = { routerId: "drasi-system/router", tool: "echo", arguments: { n: 1 }, timeoutMs: 20_000 };
  expect((await agent.backend.callRouter(call)).structuredContent).toMatchObject({ name: "echo", arguments: { n: 1 } });
  await expect(agent.backend.callRouter({ ...call, routerId: "drasi-system/missing" })).rejects.toThrow("HTTP 500");
  const headers = { "dapr-api-token": "for-sidecar" };
  for (const own of [{}, { "dapr-caller-app-id": "" }]) {
    const forging = { method: "POST", headers: { ...headers, ...own }, body: cloudEvent("forged") };
    const answer = await fetch(`${agent.sidecar.url}/v1.0/invoke/router.drasi-system/method/events/t`, forging);
    expect(await answer.json()).toEqual({ status: "DROP" });
  }
  await router.backend.publisher.publish("t", cloudEvent("1"), publishing);
  await expect.poll(() => inbox.seen, soon).toEqual([cloudEvent("1")]);
});

test("a body of 4 MiB is published, and a longer one is too large", async () => {
  const { publisher } = (await rig()).backend;
  const limit = 4 * 2 ** 20;
  await publisher.publish("t", eventOfBytes("1", limit), publishing);
  expect(await publisher.publishAll("t", Array(2).fill(eventOfBytes("1", limit)), publishing)).toEqual([]);
  // Dapr 1.14 lets one byte more through.
  for (const bytes of [limit + 2, limit * 4]) {
    const events = [eventOfBytes("1", bytes)];
    await expect(publisher.publishAll("t", events, publishing)).rejects.toMatchObject({ code: "too_large" });
  }
});

const ways = [{ bulk: true }, { bulk: false }, { grpc: true }];

test.each(ways)("failures are told apart, and calls work again afterwards (%j)", async (way) => {
  const { backend, redis, sidecar } = await rig({ appPort: undefined, apiToken: "for-sidecar" }, way);
  const events = [cloudEvent("1"), '{"id":"2","data":{"n":9007199254740993,"kg":25.0,"town":"Ærø <&> 🚚"}}'];
  const publish = (options = {}) => backend.publisher.publishAll("t", events, { ...publishing, ...options });
  await expect(publish({ broker: "missing" })).rejects.toThrow(way.grpc ? "gRPC status 3" : "ERR_PUBSUB_NOT_FOUND");
  const tooMany = Array(500).fill(eventOfBytes("1", 10_000));
  if (way.bulk !== false)
    await expect(backend.publisher.publishAll("t", tooMany, publishing)).rejects.toMatchObject({ code: "too_large" });
  redis.process.signal("SIGSTOP");
  await expect(publish({ timeoutMs: 100 })).rejects.toMatchObject({ code: "timeout" });
  await redis.kill();
  await expect(publish()).rejects.toMatchObject({ code: "refused" });
  await expect(backend.state.get("key")).rejects.toMatchObject({ code: "unavailable" });
  await sidecar.kill();
  await expect(publish()).rejects.toMatchObject({ code: "unreachable" });
  await redis.restart();
  await sidecar.restart();
  expect(await publish()).toEqual([]);
  expect((await redis.messages("t")).sort()).toEqual(events.toSorted());
});

test("gRPC calls of any size and alphabet, one after another and at once, arrive as they were sent", async () => {
  const { backend, redis } = await rig({ appPort: undefined }, { grpc: true });
  const calls = [5_000, 3, 900, 1, 5_000, 16_000, 40, 2].flatMap((length) =>
    ["a", "注", "🚚"].map((text) => ["1", "2"].map((id) => cloudEvent(id, `"${text.repeat(length / text.length)}"`))),
  );
  for (const call of calls) await backend.publisher.publishAll("t", call, publishing);
  await Promise.all(calls.map((call) => backend.publisher.publishAll("t", call, publishing)));
  expect((await redis.messages("t")).sort()).toEqual([...calls, ...calls].flat().sort());
});

test("another program's JSON value comes back as its text", async () => {
  const { backend, sidecar } = await rig();
  const body = JSON.stringify([{ key: "theirs", value: { format_version: 1, name: "é" } }]);
  await fetch(`${sidecar.url}/v1.0/state/store`, { method: "POST", body });
  // The sidecar writes the members out again, in any order.
  expect(JSON.parse((await backend.state.get("theirs")).value)).toEqual({ format_version: 1, name: "é" });
});
