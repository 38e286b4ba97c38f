import { agentInboxTopic, routerDeadLetterTopic } from "@drasi-agent-router/contracts";
import { beforeAll, expect, test } from "vitest";
import { packedEvent, routerId, startAgent, startDrasi, startRouter } from "../support/cluster.ts";
import { eventually, startRedis, suiteScope } from "../support/index.ts";

const scope = suiteScope();
let broker;
let drasi;
let router;
let agent;

beforeAll(async () => {
  broker = await startRedis(scope);
  [drasi, router] = await Promise.all([startDrasi(scope, broker), startRouter(scope, { broker })]);
  agent = await startAgent(scope, { broker, subscribe: ["late-parcels"] });
});

test("an agent can publish to no inbox, not even its own", async () => {
  const other = agentInboxTopic(routerId, { namespace: "applications", app_id: "other", agent_name: "Other" });
  for (const topic of [other, agent.inbox]) {
    await expect(agent.sidecar.publish("agent-pubsub", topic, "{}")).rejects.toThrow("403");
  }
});

test("no app can invoke the agent", async () => {
  const response = await fetch(`${router.sidecar.url}/v1.0/invoke/checkout-sre.applications/method/healthz`);
  expect(await response.text()).toContain("access control policy has denied access");
});

test("an event that comes while the router is down is retried, and never dead-lettered", async () => {
  await router.process.kill();
  await drasi.publish(packedEvent(1, [{ parcelId: 1 }]));
  await router.sidecar.process.waitForLine("Error processing operation component[inbound] input. Retrying");
  await router.launch();
  await eventually(() => agent.wakes().length === 1);
  expect(await broker.messages(routerDeadLetterTopic(routerId))).toEqual([]);
});
