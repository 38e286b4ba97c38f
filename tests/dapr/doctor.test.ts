import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { beforeAll, expect, test } from "vitest";
import { routerEnvironment, routerSidecarOptions, startRouter } from "../support/cluster.ts";
import { deployed } from "../support/deployed.ts";
import { freePort, spawnCommand, startRedis, startSidecar, suiteScope, testScope } from "../support/index.ts";

const suite = suiteScope();
let broker;
let good;

async function startTarget(scope, more = {}) {
  const metricsPort = await freePort();
  const router = await startRouter(scope, { broker, sidecar: { metricsPort, ...more } });
  return { ...router, metricsPort };
}

beforeAll(async () => {
  broker = await startRedis(suite);
  good = await startTarget(suite);
  await good.subscribe({ namespace: "applications", app_id: "checkout-sre", agent_name: "CheckoutSRE" });
});

/** The tests' Dapr is built from source and may call itself `edge`, so this gives its metadata a release's number. */
async function portAsVersion(sidecar, runtimeVersion) {
  async function serve(request, response) {
    const { method, url, headers } = request;
    const body = method === "POST" ? await buffer(request) : undefined;
    const answer = await fetch(sidecar.url + url, { method, headers, body }).catch(() => undefined);
    if (!answer) return void response.destroy();
    const text = (await answer.text()).replace(/"runtimeVersion":"[^"]*"/, `"runtimeVersion":"${runtimeVersion}"`);
    response.writeHead(answer.status, answer.headers.has("etag") ? { etag: answer.headers.get("etag") } : {}).end(text);
  }
  const server = createServer((request, response) => void serve(request, response));
  await once(server.listen(0, "127.0.0.1"), "listening");
  testScope().defer(() => server.close().closeAllConnections());
  return server.address().port;
}

async function run({ sidecar, metricsPort, version = "1.14.0" }, env = {}, args = []) {
  const child = spawnCommand(testScope(), {
    args: ["doctor", "--metrics-port", `${metricsPort}`, ...args],
    env: {
      ...routerEnvironment,
      ADMIN_TOKEN: "secret",
      NAMESPACE: "drasi-system",
      KUBERNETES_SERVICE_HOST: "",
      DAPR_HTTP_PORT: `${await portAsVersion(sidecar, version)}`,
      ...env,
    },
  });
  return { code: (await child.exited).code, text: child.stdout };
}

/** The exit code, and each finding that is not `ok` as one line under its check's name. */
async function complaints(target, env) {
  const { code, text } = await run(target, env, ["--json"]);
  const found = JSON.parse(text).findings.filter(({ result }) => result !== "ok");
  return {
    code,
    ...Object.fromEntries(found.map((each) => [each.check, `${each.result}: ${each.detail} ${each.fix}`])),
  };
}

const like = (pattern) => expect.stringMatching(pattern);

test("it passes the shipped set-up, and leaves only its canary", async () => {
  const before = await broker.command("KEYS", "*");
  const { code, text } = await run(good);
  expect(
    text
      .trim()
      .split("\n")
      .map((line) => line.split(/ +/, 2).join(" ")),
  ).toEqual([
    "CHECK RESULT",
    ..."configuration sidecar app_id namespace inbound egress state_store dapr_version acknowledgements durability subscriptions retry_policy etags canary"
      .split(" ")
      .map((check) => `${check} ok`),
  ]);
  expect(code).toBe(0);
  expect((await run(good, {}, ["--no-canary"])).code).toBe(0);
  expect(new Set(await broker.command("KEYS", "*"))).toEqual(new Set([...before, "drasi-doctor-canary"]));
  expect(await broker.messages("drasi-doctor-canary")).toHaveLength(1);
});

test("a version of Dapr that loses messages fails, and one that is not listed is warned of", async () => {
  expect(await complaints({ ...good, version: "1.17.5" })).toEqual({
    code: 1,
    dapr_version: like(/^failed: Dapr 1.17.5 acknowledges .* Use Dapr 1.14 to 1.18, except 1.17.0 to 1.17.5/),
  });
  expect(await complaints({ ...good, version: "edge" })).toEqual({ code: 0, dapr_version: like(/^warning: /) });
});

test("settings that lose messages: app health checks, and a broker in memory", async () => {
  const { components } = routerSidecarOptions({ broker });
  components[1] = { name: "agent-pubsub", type: "pubsub.in-memory" };
  expect(await complaints(await startTarget(testScope(), { components, appHealthChecks: true }))).toEqual({
    code: 1,
    acknowledgements: like(/^failed: The sidecar has app health checks.*Remove dapr.io\/enable-app-health-check/),
    durability: like(/^failed: .*memory.*agent-pubsub/),
  });
});

test("a wrong router ID", async () => {
  expect(await complaints(good, { routerId: "default/sre-router" })).toEqual({
    code: 1,
    app_id: like(/^failed: .*app ID is sre-router-reaction.*Set routerId/),
    namespace: like(/^failed: .*namespace is drasi-system.*Set routerId/),
  });
});

test("a missing component: one that is scoped to another app, and one of the wrong kind", async () => {
  const { components } = routerSidecarOptions({ broker });
  components[1].scopes = ["another-app"];
  expect(await complaints(await startTarget(testScope(), { components }), { StateStoreName: "inbound" })).toEqual({
    code: 1,
    egress: like(/^failed: .*no pub\/sub component named agent-pubsub. It has: inbound.*scopes/),
    state_store: like(/^failed: .*no state store named inbound. It has: state.*StateStoreName/),
  });
});

test("egress equal to the inbound component", async () => {
  expect(await complaints(good, { egressPubsubName: "inbound" })).toEqual({
    code: 1,
    configuration: like(/^failed: egressPubsubName must be .* nor the same as PubsubName/),
  });
});

test("a publish and a write that the broker refuses", async () => {
  await broker.command("ACL", "SETUSER", "default", "-xadd", "-eval");
  testScope().defer(() => broker.command("ACL", "SETUSER", "default", "+@all"));
  expect(await complaints(good)).toEqual({
    code: 1,
    canary: like(/^failed: The broker "agent-pubsub" refused \(HTTP 500.*permissions/),
    etags: like(/^failed: The state store "state" failed/),
  });
});

test.each([
  ["none at all", undefined],
  ["one for another component", deployed("dapr/router-resiliency.yaml")],
])("no retry policy: %s", async (_, resiliencyResource) => {
  expect(await complaints(await startTarget(testScope(), { resiliencyResource }))).toEqual({
    code: 1,
    retry_policy: like(/^failed: .*no inbound retry policy for inbound.*router-resiliency.yaml/),
  });
});

test("it says what it could not tell, and warns of open routes", async () => {
  const env = { NAMESPACE: "", ADMIN_TOKEN: "", LISTEN_ADDRESS: "0.0.0.0" };
  // The router's own port has a /metrics page, but not the sidecar's.
  expect(await complaints({ ...good, metricsPort: new URL(good.url).port }, env)).toEqual({
    code: 3,
    namespace: like(/^unknown: /),
    retry_policy: like(/^unknown: .*--metrics-port/),
    admin_token: like(/^warning: /),
    listen_address: like(/^warning: /),
  });
});

test("a sidecar that wants a token, has no router, or has gone", async () => {
  const metricsPort = await freePort();
  const options = { ...routerSidecarOptions({ broker }), metricsPort, apiToken: "token" };
  const target = { sidecar: await startSidecar(testScope(), options), metricsPort };
  expect(await complaints(target)).toEqual({ code: 1, sidecar: like(/^failed: .*DAPR_API_TOKEN/) });
  expect(await complaints(target, { DAPR_API_TOKEN: "token" })).toEqual({
    code: 1,
    subscriptions: like(/^failed: .*late-parcels/),
    retry_policy: like(/^unknown: A Resiliency is loaded/),
  });
  await target.sidecar.kill();
  expect(await complaints(target)).toEqual({ code: 1, sidecar: like(/^failed: .*no answer.*DAPR_HTTP_PORT/) });
});
