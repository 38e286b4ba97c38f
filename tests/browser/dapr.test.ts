import { createAgent } from "@drasi-agent-router/consumer";
import { silentLogger } from "@drasi-agent-router/runtime";
import { dapr } from "@drasi-agent-router/runtime/backends";
import { expect, test } from "vitest";
import { agentSidecarOptions, packedEvent, routerId, startDrasi, startRouter } from "../support/cluster.ts";
import { listen } from "../support/commands.ts";
import { eventually, freePort, spawnCommand, startRedis, startSidecar, testScope } from "../support/index.ts";
import { item, sharedBrowser, shows, until } from "./deployment.ts";

const open = sharedBrowser();
const token = "token-of-the-deployment";

async function startAgent(scope, broker, onWake) {
  const [port, subscriber] = [
    await freePort(),
    { namespace: "applications", app_id: "checkout-sre", agent_name: "CheckoutSRE" },
  ];
  const sidecar = await startSidecar(scope, { ...agentSidecarOptions({ broker, subscriber }), appPort: port });
  const agent = createAgent({
    routerId,
    subscriber,
    backend: dapr({
      pubsubName: "agent-pubsub",
      stateStoreName: "state",
      port,
      host: "127.0.0.1",
      daprPort: sidecar.httpPort,
    }),
    log: silentLogger,
    subscriptions: { "late-parcels": { key: ["parcelId"], where: "after.depot == 'Hull'" } },
    onWake,
  });
  scope.defer(() => agent.stop({ graceMs: 0 }));
  await agent.start();
  await sidecar.ready();
  return agent;
}

test("on Dapr a row's story runs from Drasi's event to the agent, though another agent and then the router are down", async () => {
  const scope = testScope();
  const broker = await startRedis(scope);
  const env = { ADMIN_TOKEN: token, AGENT_ADMIN_TOKEN: token };
  const [drasi, router] = await Promise.all([
    startDrasi(scope, broker),
    startRouter(scope, { broker, env: { ...env, HISTORY: "1d" } }),
  ]);
  const woken = [];
  const agent = await startAgent(
    scope,
    broker,
    ({ changes }) => void woken.push(...changes.map(({ after }) => after.parcelId)),
  );
  await eventually(async () => (await agent.listSubscriptions())[0].status === "active");
  await agent.pause();

  const [agentUrl, port] = [await listen(agent.adminHandler({ token })), await freePort()];
  const downUrl = await listen((_request, response) => response.destroy());
  const served = spawnCommand(scope, {
    args: ["console", "--url", router.url, "--agent-url", agentUrl, downUrl, "--port", `${port}`],
    env,
  });
  const [url] = (await served.waitForLine(`127.0.0.1:${port}/`)).match(new RegExp(`http://127.0.0.1:${port}/[\\w/]*`));
  await drasi.publish(
    packedEvent(1, [
      { parcelId: 7, depot: "Hull" },
      { parcelId: 8, depot: "Leeds" },
    ]),
  );

  const { page, panel, faults } = await open(`${url}#token=${token}`);
  await shows(item(panel("Is anything wrong?"), "CheckoutSRE"), /paused/i);
  await shows(page.getByRole("list", { name: "Agents" }), "No answer");
  await page.goto(`${url}#/row?query=late-parcels&key.parcelId=7`);
  await shows(
    panel("Timeline"),
    /insert .*Source depot Hull parcelId 7 Router Sent it to CheckoutSRE\. CheckoutSRE .*paused/,
  );
  expect(await faults()).toEqual([]);
  await panel("What became of it").getByRole("button", { name: "Resume" }).click();
  await until(() => woken).toEqual([7]);
  await shows(panel("What became of it"), "The handler finished");

  await router.process.kill();
  await page.goto(`${url}#/row?query=late-parcels&key.parcelId=8`);
  await shows(page.getByRole("alert"), "The router has not answered");
  await shows(panel("What became of it"), "where was false");
});
