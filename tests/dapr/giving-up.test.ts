// Why the retries in deploy/dapr/ never end: a sidecar that gives up on a single delivery acknowledges it,
// even if its dead-lettering fails.
import { setTimeout } from "node:timers/promises";
import { dapr } from "drasi-agent-router/runtime";
import { describe, expect, test } from "vitest";
import { cloudEvent, gate, recorder, soon } from "../../packages/runtime/src/backends/backend.suite.ts";
import { deployed } from "../support/deployed.ts";
import { freePort, startRedis, startSidecar, testScope } from "../support/index.ts";

const timeout = { metadata: { processingTimeout: "1s", redeliverInterval: "1h" }, holdMs: 1_200 };
const causes = [
  { cause: "a health check fails", metadata: {}, appHealthChecks: true, failsHealth: true },
  { cause: "processingTimeout passes", ...timeout, appHealthChecks: true },
];
const ending = { policy: "constant", maxRetries: 45 };

const policyOf = (side) => Object.values(deployed(`dapr/${side}-resiliency.yaml`).spec.policies.retries)[0];

/** Publishes a message, and has the app answer `retry` to it 50 times, beginning once the cause has come about. */
async function refuse({ metadata, appHealthChecks, failsHealth, holdMs = 0 }, policy) {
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
  const isHealthy = () => !failsHealth || inbox.seen.length === 0 || wasFoundUnhealthy();
  await backend.register({ subscriptions: [inbox], isHealthy }).start();
  await sidecar.ready();
  await sidecar.publish("broker", "t", cloudEvent("1"));
  await expect.poll(() => inbox.seen, soon).toHaveLength(1);
  if (failsHealth) await expect.poll(wasFoundUnhealthy, soon).toBe(true);
  await setTimeout(holdMs);
  answering.open();
  await expect.poll(async () => (await redis.command("XPENDING", "t", "app"))[0], soon).toBe(0);
  return { isTaken: inbox.seen.length > 50, deadLetters: await redis.messages("dead"), log: sidecar.process.output };
}

describe.each(causes)("with single deliveries, once $cause", (cause) => {
  test("a sidecar whose retries end loses the message", async () => {
    expect(await refuse(cause, ending)).toEqual({
      isTaken: false,
      deadLetters: [],
      log: expect.stringContaining("error sending message to dead letter"),
    });
  });

  test("the agent's policy keeps it until it is taken", async () => {
    expect(await refuse(cause, policyOf("agent"))).toMatchObject({ isTaken: true, deadLetters: [] });
  });
});

describe("in bulk, once processingTimeout passes", () => {
  test("a sidecar whose retries end dead-letters the message", async () => {
    expect(await refuse(timeout, ending)).toMatchObject({ isTaken: false, deadLetters: [expect.any(String)] });
  });

  test.for(["router", "agent", "mcp"])("%s-resiliency.yaml keeps it until it is taken", async (side) => {
    expect(await refuse(timeout, policyOf(side))).toMatchObject({ isTaken: true, deadLetters: [] });
  });
});
