import { describe, expect, test } from "vitest";
import { delivery, queries, rig } from "../support/rig.ts";

const through = (_, proceed) => proceed();
const refuse = () => Promise.reject(new Error("down"));
const statuses = async (agent) => (await agent.listSubscriptions()).map(({ status }) => status);
const warnings = (r) => r.log.lines.filter(({ level }) => level === "warn" || level === "error");
const woken = (r) => r.wakes.flatMap(({ changes }) => changes.map(({ after }) => after.id));
const fixed = { subscriptions: { parcels: {} } };
const withoutParcels = { queries: { vans: queries.vans } };
const hourMs = 3_600_000;

/** An agent with a change in its journal, which restarts while the router lacks the query. */
async function suspended(options, restartedOptions = options) {
  const r = await rig();
  const first = await r.start(options);
  if (!options.subscriptions) await first.subscribe("parcels");
  const incarnation = r.incarnation();
  await first.pause();
  await r.emit({ added: [{ id: 1 }] });
  await r.clock.advance(1_000);
  await r.clock.until(first.stop());
  await r.startRouter(withoutParcels);
  const agent = await r.start(restartedOptions);
  await agent.resume();
  await r.clock.advance(120_000);
  expect([await statuses(agent), (await agent.status()).waiting, r.wakes]).toEqual([["unavailable"], 1, []]);
  await r.startRouter();
  return { r, agent, incarnation };
}

async function expectResumed({ r, incarnation }) {
  expect(await r.rules()).toMatchObject([{ subscription_incarnation: incarnation }]);
  await r.emit({ added: [{ id: 2 }] });
  await r.clock.until(() => woken(r).length === 2);
  expect(woken(r)).toEqual([1, 2]);
}

describe("a subscription whose query was missing at a restart keeps its changes, and goes on", () => {
  test.each([{}, fixed])("within half a minute of the query's return (%o)", async (options) => {
    const scene = await suspended(options);
    await scene.r.clock.advance(30_000);
    expect(await statuses(scene.agent)).toEqual(["active"]);
    expect(warnings(scene.r).filter(({ message }) => message.includes("was missing is back"))).toHaveLength(1);
    await expectResumed(scene);
  });

  test.each([{}, fixed])("at the next start (%o)", async (options) => {
    const scene = await suspended(options);
    await scene.r.clock.until(scene.agent.stop());
    expect(await statuses(await scene.r.start(options))).toEqual(["active"]);
    await expectResumed(scene);
  });

  test("on subscribe(), with the options that it is given", async () => {
    const scene = await suspended({});
    expect(await scene.agent.subscribe("parcels", { operations: ["i"] })).toMatchObject({ status: "active" });
    expect(await scene.r.rules()).toMatchObject([{ operations: ["i"] }]);
    await expectResumed(scene);
  });

  test("with the options that the restarted code declares", async () => {
    const scene = await suspended(fixed, { subscriptions: { parcels: { operations: ["i"] } } });
    await scene.r.clock.advance(30_000);
    expect(await scene.r.rules()).toMatchObject([{ operations: ["i"] }]);
    await expectResumed(scene);
  });
});

test("a fixed subscription that the router refused at one start keeps its incarnation at the next", async () => {
  const r = await rig();
  await r.clock.until((await r.start(fixed)).stop());
  const rules = await r.rules();
  const text = JSON.stringify({ code: "invalid_arguments", message: "No." });
  r.onCall = (call, proceed) =>
    call.tool === "subscribe" ? { isError: true, content: [{ type: "text", text }] } : proceed();
  const refused = await r.start(fixed);
  expect(await statuses(refused)).toEqual(["unavailable"]);
  await r.clock.until(refused.stop());
  r.onCall = through;
  expect([await statuses(await r.start(fixed)), await r.rules()]).toEqual([["active"], rules]);
});

test("a subscription whose query is missing still expires", async () => {
  const r = await rig();
  const first = await r.start();
  await first.subscribe("parcels", { expiresAt: r.clock.now() + 60_000 });
  await r.clock.until(first.stop());
  await r.startRouter(withoutParcels);
  const agent = await r.start();
  await r.clock.advance(100_000);
  expect([await statuses(agent), await r.rules()]).toEqual([[], []]);
});

describe("an agent that starts before its router", () => {
  test.each([
    ["cannot be reached", refuse],
    ["confirms nothing", (call, proceed) => (call.tool === "subscribe" ? refuse() : proceed())],
  ])("subscribes within a second once a router that %s is ready, and says so", async (_, onCall) => {
    const r = await rig();
    r.onCall = onCall;
    await r.start(fixed);
    await r.clock.advance(10_000);
    const logged = warnings(r).length;
    expect(logged).toBeLessThanOrEqual(2);
    r.calls.length = 0;
    await r.clock.advance(120_000);
    expect(warnings(r)).toHaveLength(logged);
    expect(r.calls.filter(({ tool }) => tool === "list_queries").length).toBeLessThanOrEqual(240);

    r.onCall = through;
    await r.clock.advance(1_000);
    expect(await r.rules()).toHaveLength(1);
    await r.clock.advance(120_000);
    expect(warnings(r).slice(logged)).toMatchObject([
      { fields: { queryId: "parcels" }, message: expect.stringContaining("now made") },
    ]);
  });

  test("makes the subscriptions that it can, and the rest once the router has their query", async () => {
    const r = await rig();
    await r.startRouter(withoutParcels);
    r.onCall = refuse;
    await r.start({ subscriptions: { parcels: {}, vans: {} } });
    r.onCall = through;
    await r.clock.advance(60_000);
    expect(await r.rules()).toMatchObject([{ query_id: "vans" }]);
    expect(warnings(r).filter(({ level }) => level === "error")).toMatchObject([{ fields: { queryId: "parcels" } }]);
    await r.startRouter();
    await r.clock.advance(1_000);
    expect(await r.rules()).toHaveLength(2);
  });
});

test.each([
  ["subscribed", async () => {}],
  ["waiting for its query", (r) => r.startRouter(withoutParcels)],
  ["cut off from its router", async (r) => void (r.onCall = refuse)],
])("an idle agent that is %s makes at most 0.07 calls a second for its intents", async (_, trouble) => {
  const r = await rig();
  await r.clock.until((await r.start(fixed)).stop());
  await trouble(r);
  await r.start(fixed);
  await r.clock.advance(120_000);
  let calls = 0;
  r.world.intercept((call, proceed) => ((calls += call.key?.endsWith(":intents") ? 1 : 0), proceed()));
  await r.clock.advance(600_000);
  expect(calls / 600).toBeLessThanOrEqual(0.07);
});

describe("when the clock steps back an hour", () => {
  test("a pending subscription is still tried again", async () => {
    const r = await rig();
    const agent = await r.start();
    r.onCall = (call, proceed) => (call.tool === "subscribe" ? refuse() : proceed());
    await agent.subscribe("parcels").catch(() => {});
    await r.clock.advance(5_000);
    r.clock.stepTimeOfDay(-hourMs);
    await agent.subscribe("vans").catch(() => {});
    r.onCall = through;
    await r.clock.advance(30_000);
    expect(await statuses(agent)).toEqual(["active", "active"]);
  });

  test("another replica's unsubscribe is still seen within a second", async () => {
    const r = await rig();
    const [agent, other] = [await r.start(), await r.start()];
    await agent.subscribe("parcels");
    const incarnation = r.incarnation();
    r.clock.stepTimeOfDay(-hourMs);
    await other.unsubscribe("parcels");
    await r.clock.advance(1_000);
    await r.deliver(agent, delivery({ incarnation }));
    expect((await agent.status()).admitted).toBe(0);
  });

  test.each([
    ["an unsubscribe", (agent) => agent.unsubscribe("parcels"), []],
    ["an update", (agent) => agent.subscribe("parcels", { operations: ["d"] }), [{ operations: ["d"] }]],
  ])("a late call that follows %s is still undone, once", async (_, command, rules) => {
    const r = await rig();
    const agent = await r.start();
    await agent.subscribe("parcels");
    const late = r.calls.at(-1);
    await command(agent);
    r.clock.stepTimeOfDay(-hourMs);
    await r.router.callTool(late.tool, late.arguments);
    await r.clock.advance(120_000);
    expect(await r.rules()).toMatchObject(rules);
    r.calls.length = 0;
    await r.clock.advance(120_000);
    expect(r.calls).toEqual([]);
  });
});
