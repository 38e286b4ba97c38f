import { expect, test } from "vitest";
import { packedEvent, startAgent, startDrasi, startRouter } from "../support/cluster.ts";
import { eventually, testScope } from "../support/index.ts";
import { startRedis } from "../support/redis.ts";

test("after FLUSHALL on their store, the router and an agent say so, store what they knew, and go on", async () => {
  const scope = testScope();
  const [broker, store] = await Promise.all([startRedis(scope), startRedis(scope)]);
  const [drasi, router] = await Promise.all([startDrasi(scope, broker), startRouter(scope, { broker, store })]);
  const agent = await startAgent(scope, { broker, store, subscribe: ["late-parcels"] });
  const rules = await router.rules();
  async function expectWake(id) {
    await drasi.publish(packedEvent(id, [{ id }]));
    await eventually(() => agent.wakes().some(({ changes }) => changes.some(({ after }) => after.id === id)));
  }
  const hasLogged = ({ process }, text) => process.output.includes(text);
  await expectWake(1);

  await store.command("FLUSHALL");
  await expectWake(2);
  await eventually(() => hasLogged(router, "store_rollback") && hasLogged(router, "lost are stored again"));
  await expectWake(3);
  await eventually(() => hasLogged(agent, "The subscriptions that this agent knows will be stored"));
  await eventually(async () => (await store.command("KEYS", "*:intents")).length === 1);

  await Promise.all([router.process.kill(), agent.process.kill("SIGTERM")]);
  await router.launch();
  expect(await router.rules()).toEqual(rules);
  await agent.launch({ subscribe: [] });
  await expectWake(4);
});
