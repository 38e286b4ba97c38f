// Why the retries in deploy/dapr/ never end: a sidecar that gives up acknowledges, even if its dead-lettering fails.
import { setTimeout } from "node:timers/promises";
import { dapr } from "drasi-agent-router/runtime";
import { describe, expect, test } from "vitest";
import { cloudEvent, gate, recorder, soon } from "../../packages/runtime/src/backends/backend.suite.ts";
import { deployed } from "../support/deployed.ts";
import { freePort, startRedis, startSidecar, testScope } from "../support/index.ts";

const causes = [
  { cause: "a health check fails", metadata: {}, appHealthChecks: true },
  { cause: "processingTimeout passes", metadata: { processingTimeout: "1s", redeliverInterval: "1h" }, holdMs: 1_200 },
];

/** Publishes a message, and has the app answer `retry` to it 50 times, beginning once the cause has come about. */
async function refuse({ metadata, appHealthChecks, holdMs = 0 }, policy) {
  const scope = testScope();
  const [redis, port] = [await startRedis(scope), await freePort()];
  const resiliency = {
    policies: { retries: { quick: { ...policy, duration: "5ms" } } },
    targets: { components: { broker: { inbound: { retry: "quick" } } } },
  };
  const components = [redis.pubsub("broker", metadata), redis.stateStore("store")];
  const sidecar = await startSidecar(scope, { appId: "app", appPort: port, components, resiliency, appHealthChecks });
  const backend = dapr({ pubsubName: "broker", stateStoreName: "store", port, daprPort: sidecar.httpPort, env: {} });
  scope.defer(() => backend.close());
  const answering = gate();
  scope.defer(answering.open);
  const inbox = recorder("t", { deadLetterTopic: "dead" }, async (count) => {
    await answering.opened;
    return count > 50 ? "accept" : "retry";
  });
  const wasFoundUnhealthy = () => sidecar.process.output.includes("App entered un-healthy status");
  const isHealthy = () => inbox.seen.length === 0 || wasFoundUnhealthy();
  await backend.register({ subscriptions: [inbox], isHealthy }).start();
  await sidecar.ready();
  await sidecar.publish("broker", "t", cloudEvent("1"));
  await expect.poll(() => inbox.seen, soon).toHaveLength(1);
  if (appHealthChecks) await expect.poll(wasFoundUnhealthy, soon).toBe(true);
  await setTimeout(holdMs);
  answering.open();
  await expect.poll(async () => (await redis.command("XPENDING", "t", "app"))[0], soon).toBe(0);
  return { isTaken: inbox.seen.length > 50, deadLetters: await redis.messages("dead"), log: sidecar.process.output };
}

describe.each(causes)("once $cause", (cause) => {
  test("a sidecar whose retries end loses the message", async () => {
    expect(await refuse(cause, { policy: "constant", maxRetries: 45 })).toEqual({
      isTaken: false,
      deadLetters: [],
      log: expect.stringContaining("error sending message to dead letter"),
    });
  });

  test.for(["router", "agent"])("the %s's policy keeps it until it is taken", async (side) => {
    const [policy] = Object.values(deployed(`dapr/${side}-resiliency.yaml`).spec.policies.retries);
    expect(await refuse(cause, policy)).toMatchObject({ isTaken: true, deadLetters: [] });
  });
});
