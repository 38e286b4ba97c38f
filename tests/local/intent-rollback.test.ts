import { describe, expect, test } from "vitest";
import { failing, rig } from "../support/rig.ts";
import { emptyStore, isAgentKey, isRouterKey, rollbacksIn, snapshot } from "../support/rollback.ts";

const woken = (r) => r.wakes.flatMap(({ changes }) => changes.map(({ after }) => after.id));
const isIntents = (key) => key.endsWith(":intents");
const healthOf = async (agent) => (await agent.backend.request({ method: "GET", url: "/healthz" })).status;
const subscriptionsOf = async (agent) =>
  (await agent.listSubscriptions()).map(
    ({ queryId, status, operations }) => `${queryId} ${status} ${operations.join("")}`,
  );

describe.each([
  ["both stores", () => true, ["intents", "rules"]],
  ["the router's store", isRouterKey, ["rules"]],
  ["the agent's store", isAgentKey, ["intents"]],
])("%s", (_, isAffected, documents) => {
  test.each(["going back 500 ms", "being emptied"])("after %s, later changes wake the agent", async (how) => {
    const r = await rig();
    const agent = await r.start();
    await agent.subscribe("vans");
    const restore = await snapshot(r.world, isAffected);
    await agent.unsubscribe("vans");
    await agent.subscribe("parcels");
    const rules = await r.rules();
    await r.clock.advance(500);
    await (how === "being emptied" ? emptyStore(r.world, isAffected) : restore());

    await r.emit({ added: [{ id: 1 }] });
    await r.clock.advance(35_000);
    await r.emit({ added: [{ id: 2 }] });
    await r.emit({ queryId: "vans", added: [{ id: 3 }] });
    await r.clock.advance(5_000);
    expect(woken(r)).toEqual([1, 2]);
    expect(rollbacksIn(r.log)).toEqual(expect.arrayContaining(documents));
    expect(await healthOf(agent)).toBe(200);

    agent.backend.crash();
    await r.startRouter();
    expect(await r.rules()).toEqual(rules);
    expect(await subscriptionsOf(await r.start())).toEqual(["parcels active iud"]);
  });
});

test("an idle agent asserts its subscriptions at a router that restarted on the emptied store", async () => {
  const r = await rig();
  await r.start({ subscriptions: { parcels: {} } });
  const rules = await r.rules();
  await emptyStore(r.world);
  await r.startRouter();
  expect(await r.rules()).toEqual([]);
  await r.clock.advance(31_000);
  expect(await r.rules()).toEqual(rules);
  await r.emit({ added: [{ id: 1 }] });
  await r.clock.until(() => r.wakes.length === 1);
});

test("while lost intents cannot be stored again, they are still known and health fails", async () => {
  const r = await rig();
  const agent = await r.start();
  await agent.subscribe("parcels");
  await emptyStore(r.world, isIntents);
  const heal = r.world.intercept(failing((call) => call.kind === "put" && isIntents(call.key)));
  await r.clock.advance(60_000);
  expect(await subscriptionsOf(agent)).toEqual(["parcels active iud"]);
  expect(await healthOf(agent)).toBe(503);
  heal();
  await r.clock.advance(1_000);
  expect(await healthOf(agent)).toBe(200);
  expect(await subscriptionsOf(r.create())).toEqual(["parcels active iud"]);
  expect(rollbacksIn(r.log)).toEqual(["intents"]);
});

test.each([
  ["subscribed to", (other) => other.subscribe("vans"), ["parcels active d", "vans active iud"]],
  ["changed", (other) => other.subscribe("parcels", { operations: ["u"] }), ["parcels active u"]],
  ["unsubscribed from", (other) => other.unsubscribe("parcels"), []],
])("what another replica has %s since the rollback stands", async (_, command, expected) => {
  const r = await rig();
  const agent = await r.start();
  await agent.subscribe("parcels", { operations: ["i"] });
  const restore = await snapshot(r.world, isIntents);
  await agent.subscribe("parcels", { operations: ["d"] });
  await restore();
  await command(await r.start());
  await r.clock.advance(100_000);
  expect(rollbacksIn(r.log)).toEqual(["intents"]);
  expect(await subscriptionsOf(r.create())).toEqual(expected);
  const rules = (await r.rules()).map(({ query_id, operations }) => `${query_id} active ${operations.join("")}`);
  expect(rules.sort()).toEqual(expected);
});

test("a replica that starts on the emptied store ends up with the incarnation that the router has", async () => {
  const r = await rig();
  const options = { subscriptions: { parcels: {} } };
  await r.start(options);
  const rules = await r.rules();
  await emptyStore(r.world, isAgentKey);
  const other = await r.start(options);
  expect(await subscriptionsOf(other)).toEqual(["parcels unavailable iud"]);
  await r.clock.advance(100_000);
  expect([await subscriptionsOf(other), await r.rules()]).toEqual([["parcels active iud"], rules]);
});
