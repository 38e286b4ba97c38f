import { dapr } from "@drasi-agent-router/runtime/backends";
import { beforeAll, expect, test } from "vitest";
import { agentSidecarOptions, routerId, startDrasi, startRouter } from "../support/cluster.ts";
import { changeJson, readPages, rowsClient, signalJson, textsOf } from "../support/current-rows.ts";
import { deployed } from "../support/deployed.ts";
import { eventually, startRedis, startSidecar, suiteScope } from "../support/index.ts";
import { queryFolder } from "../support/mcp-reaction.ts";

const scope = suiteScope();
const subscriber = { namespace: "applications", app_id: "checkout-sre", agent_name: "CheckoutSRE" };
const rows = Array.from({ length: 20_000 }, (_, id) => `{"big":9007199254740993,"id":${id},"kg":25.0}`);
let broker;
let drasi;
let router;
let agentSidecar;

function clientAt(sidecar, routerAt = routerId) {
  const backend = dapr({ pubsubName: "agent-pubsub", stateStoreName: "state", port: 0, daprPort: sidecar.httpPort });
  scope.defer(() => backend.close());
  return rowsClient(backend, { routerId: routerAt, subscriber });
}

beforeAll(async () => {
  broker = await startRedis(scope);
  const file = "title: T\ndescription: D\nkey: [id]\ncolumns: [big, id, kg]\nallow: [checkout-sre]";
  const env = { ROWS_FROM: "events", RESTRICT_CALLERS: "true", QueryConfigPath: queryFolder(scope, { q: file }) };
  [drasi, router] = await Promise.all([startDrasi(scope, broker), startRouter(scope, { broker, env })]);
  agentSidecar = await startSidecar(scope, { ...agentSidecarOptions({ broker, subscriber }), appHealthChecks: false });
  await drasi.publish(signalJson(1, "bootstrapStarted"));
  await drasi.publish(
    changeJson(
      2,
      rows.map((after) => ({ after })),
    ),
  );
  await drasi.publish(signalJson(3, "bootstrapCompleted"));
  const client = clientAt(agentSidecar);
  await eventually(async () => (await client.page({ queryId: "q" })).sequence === 3);
});

test("an agent reads kept rows through its sidecar with every digit, and goes on after the router is killed", async () => {
  const client = clientAt(agentSidecar);
  let pagesRead = 0;
  const pages = await readPages(client, {}, async () => {
    if (++pagesRead !== 10) return;
    await router.process.kill();
    await expect(client.expectRows("q")).rejects.toMatchObject({ code: "router_unreachable" });
    await router.launch();
  });
  expect(textsOf(pages).join() === rows.toSorted().join()).toBe(true);
  await drasi.publish(changeJson(4, [{ before: rows[7] }]));
  await eventually(async () => (await client.rowOf("q", { id: 7 })) === undefined);
  expect(await client.columns()).toEqual(new Map([["q", ["big", "id", "kg"]]]));
});

test("another app is refused, whichever agent it names", async () => {
  const client = clientAt(drasi.sidecar);
  const refusal = { code: "invalid_arguments", message: expect.stringMatching(/its own Dapr app ID/) };
  await expect(client.page({ queryId: "q" })).rejects.toMatchObject(refusal);
});

test("a policy that denies the route is named, and does not break the list of columns", async () => {
  const accessControl = { ...deployed("drasi/access-patch.yaml").spec.accessControl, defaultAction: "deny" };
  const appPort = Number(new URL(router.url).port);
  await (
    await startSidecar(scope, {
      appId: "closed",
      namespace: "drasi-system",
      appPort,
      components: [],
      configuration: { accessControl },
    })
  ).ready();
  const client = clientAt(agentSidecar, "drasi-system/closed");
  const refusal = { code: "invalid_arguments", message: expect.stringMatching(/Allow POST \/rows/) };
  await expect(client.expectRows("q")).rejects.toMatchObject(refusal);
  expect(await client.columns()).toEqual(new Map());
});
