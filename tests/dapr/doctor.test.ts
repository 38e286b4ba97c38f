import { beforeAll, expect, test } from "vitest";
import { routerEnvironment, routerSidecarOptions, startRouter } from "../support/cluster.ts";
import { deployed } from "../support/deployed.ts";
import { freePort, spawnCommand, startRedis, startSidecar, suiteScope, testScope } from "../support/index.ts";

const suite = suiteScope();
let broker;
let good;

async function startPatient(scope, more = {}) {
  const metricsPort = await freePort();
  const router = await startRouter(scope, { broker, sidecar: { metricsPort, ...more } });
  return { ...router, metricsPort };
}

beforeAll(async () => {
  broker = await startRedis(suite);
  good = await startPatient(suite);
  await good.subscribe({ namespace: "applications", app_id: "checkout-sre", agent_name: "CheckoutSRE" });
});

async function run({ sidecar, metricsPort }, env = {}, args = []) {
  const child = spawnCommand(testScope(), {
    args: ["doctor", "--metrics-port", `${metricsPort}`, ...args],
    env: {
      ...routerEnvironment,
      ADMIN_TOKEN: "secret",
      NAMESPACE: "drasi-system",
      KUBERNETES_SERVICE_HOST: "",
      DAPR_HTTP_PORT: `${sidecar.httpPort}`,
      ...env,
    },
  });
  return { code: (await child.exited).code, text: child.stdout };
}

/** The exit code, and each finding that is not `ok` as one line under its check's name. */
async function complaints(patient, env) {
  const { code, text } = await run(patient, env, ["--json"]);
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
    ..."configuration sidecar app_id namespace inbound egress state_store subscriptions retry_policy etags canary"
      .split(" ")
      .map((check) => `${check} ok`),
  ]);
  expect(code).toBe(0);
  expect((await run(good, {}, ["--no-canary"])).code).toBe(0);
  expect(new Set(await broker.command("KEYS", "*"))).toEqual(new Set([...before, "drasi-doctor-canary"]));
  expect(await broker.messages("drasi-doctor-canary")).toHaveLength(1);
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
  expect(await complaints(await startPatient(testScope(), { components }), { StateStoreName: "inbound" })).toEqual({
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
  expect(await complaints(await startPatient(testScope(), { resiliencyResource }))).toEqual({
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
  const patient = { sidecar: await startSidecar(testScope(), options), metricsPort };
  expect(await complaints(patient)).toEqual({ code: 1, sidecar: like(/^failed: .*DAPR_API_TOKEN/) });
  expect(await complaints(patient, { DAPR_API_TOKEN: "token" })).toEqual({
    code: 1,
    subscriptions: like(/^failed: .*late-parcels/),
    retry_policy: like(/^unknown: A Resiliency is loaded/),
  });
  await patient.sidecar.kill();
  expect(await complaints(patient)).toEqual({ code: 1, sidecar: like(/^failed: .*no answer.*DAPR_HTTP_PORT/) });
});
