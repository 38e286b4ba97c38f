import { createAgent } from "@drasi-agent-router/consumer";
import { memory } from "@drasi-agent-router/runtime/backends";
import { expect, test } from "vitest";
import { delivery, inbox, never, queries, rig, routerId, subscriber } from "../support/rig.ts";

const through = (_, proceed) => proceed();
const onTool = (tool, answer) => (call, proceed) => (call.tool === tool ? answer(proceed, call) : proceed());
const refuse = () => Promise.reject(new Error("down"));
const toolError = (code) => ({
  isError: true,
  content: [{ type: "text", text: JSON.stringify({ code, message: "No." }) }],
});
const altered = (fields) => async (proceed) => ({
  structuredContent: { ...(await proceed()).structuredContent, ...fields },
});
const statuses = async (agent) => (await agent.listSubscriptions()).map(({ status }) => status);

test("subscribe, update and unsubscribe reach the router, and instructions do not", async () => {
  const r = await rig();
  const agent = await r.start();
  expect((await agent.listQueries()).map(({ query_id }) => query_id)).toEqual(["parcels", "vans"]);
  await agent.subscribe("parcels", { operations: ["u", "i"], instructions: "SECRET" });
  const [first] = await r.rules();
  expect(first).toMatchObject({ operations: ["i", "u"], topic_name: inbox });
  await agent.subscribe("parcels", { operations: ["d"] });
  expect(await r.rules()).toEqual([{ ...first, operations: ["d"] }]);
  expect([await agent.unsubscribe("parcels"), await agent.unsubscribe("parcels")]).toEqual([true, false]);
  expect(await r.rules()).toEqual([]);
  await agent.subscribe("parcels");
  expect(r.incarnation()).not.toBe(first.subscription_incarnation);
  expect(JSON.stringify(r.calls)).not.toContain("SECRET");
  await r.clock.until(agent.stop());
  expect(await r.rules()).toHaveLength(1);
});

test("each intent is stored before the router is called", async () => {
  const r = await rig();
  const agent = await r.start();
  const seen = [];
  r.onCall = async (call, proceed) => (
    call.tool !== "list_queries" && seen.push(...(await statuses(agent))), proceed()
  );
  await agent.subscribe("parcels");
  await agent.subscribe("parcels", { operations: ["i"] });
  await agent.unsubscribe("parcels");
  expect(seen).toEqual(["pending_subscribe", "pending_update", "pending_unsubscribe"]);
});

test.each([
  ["state_unavailable", () => toolError("state_unavailable")],
  ["a transport error", refuse],
  ["a timeout", never],
  ["an unknown error code", () => toolError("teapot")],
  ["another query", altered({ query_id: "vans" })],
  ["another incarnation", altered({ subscription_incarnation: "x" })],
  ["other operations", altered({ operations: ["d"] })],
  ["another topic", altered({ topic_name: "x" })],
])("%s leaves the intent pending, and only the same command resumes it", async (_, answer) => {
  const r = await rig();
  const agent = await r.start();
  r.onCall = onTool("subscribe", answer);
  await expect(r.clock.until(agent.subscribe("parcels"))).rejects.toMatchObject({ code: "uncertain" });
  const incarnation = r.incarnation();
  expect(await statuses(agent)).toEqual(["pending_subscribe"]);
  await expect(agent.subscribe("parcels", { operations: ["i"] })).rejects.toMatchObject({ code: "pending" });
  await expect(agent.unsubscribe("parcels")).rejects.toMatchObject({ code: "pending" });
  r.onCall = through;
  expect(await agent.subscribe("parcels")).toMatchObject({ status: "active" });
  expect(await r.rules()).toMatchObject([{ subscription_incarnation: incarnation }]);
});

test.each(["invalid_arguments", "incarnation_conflict"])(
  "%s makes it unavailable until it is subscribed to again, under the same incarnation",
  async (code) => {
    const r = await rig();
    const agent = await r.start();
    r.onCall = onTool("subscribe", () => toolError(code));
    await expect(agent.subscribe("parcels")).rejects.toMatchObject({ name: "SubscriptionError", code });
    const incarnation = r.incarnation();
    r.onCall = through;
    await r.clock.advance(300_000);
    expect(await statuses(agent)).toEqual(["unavailable"]);
    expect(await agent.subscribe("parcels")).toMatchObject({ status: "active" });
    expect(await r.rules()).toMatchObject([{ subscription_incarnation: incarnation }]);
  },
);

test("after a refused unsubscribe it stays unavailable until it is unsubscribed", async () => {
  const r = await rig();
  const agent = await r.start();
  await agent.subscribe("parcels");
  r.onCall = onTool("unsubscribe", () => toolError("unknown_query"));
  await expect(agent.unsubscribe("parcels")).rejects.toMatchObject({ code: "unknown_query" });
  r.onCall = through;
  await r.clock.advance(300_000);
  await expect(agent.subscribe("parcels")).rejects.toMatchObject({ code: "unavailable" });
  await agent.unsubscribe("parcels");
  expect(await agent.subscribe("parcels")).toMatchObject({ status: "active" });
});

test("start-up finishes unsubscribes first, then asserts the others with their incarnations", async () => {
  const r = await rig();
  const agent = await r.start();
  await agent.subscribe("parcels");
  const incarnation = r.incarnation();
  await agent.subscribe("vans");
  r.onCall = onTool("unsubscribe", refuse);
  await agent.unsubscribe("vans").catch(() => {});
  agent.backend.crash();
  await r.router.callTool("unsubscribe", { query_id: "parcels", subscriber, subscription_incarnation: incarnation });
  r.onCall = through;
  r.calls.length = 0;
  expect(await statuses(await r.start())).toEqual(["active"]);
  expect(r.calls.map(({ tool }) => tool)).toEqual(["list_queries", "unsubscribe", "subscribe"]);
  expect(await r.rules()).toMatchObject([{ query_id: "parcels", subscription_incarnation: incarnation }]);
});

test("a query that has left the catalog is unavailable after a start, and can be unsubscribed", async () => {
  const r = await rig();
  const agent = await r.start();
  await agent.subscribe("vans");
  agent.backend.crash();
  await r.startRouter({ queries: { parcels: queries.parcels } });
  const restarted = await r.start();
  expect(await statuses(restarted)).toEqual(["unavailable"]);
  await restarted.unsubscribe("vans");
  expect(await r.rules()).toEqual([]);
});

test.each([{ protocol_version: 2 }, { router_id: "other/router" }, { queries: {} }])(
  "a catalog with %o fails the start",
  async (fields) => {
    const r = await rig();
    r.onCall = onTool("list_queries", altered(fields));
    await expect(r.start()).rejects.toMatchObject({ code: "bad_catalog" });
  },
);

test("with the router out of reach the agent starts, runs wakes, and recovers when it is back", async () => {
  const r = await rig();
  const agent = await r.start();
  await agent.subscribe("parcels");
  const incarnation = r.incarnation();
  r.onCall = onTool("subscribe", refuse);
  await agent.subscribe("vans").catch(() => {});
  agent.backend.crash();
  r.onCall = refuse;
  const restarted = await r.start();
  await r.deliver(restarted, delivery({ incarnation }));
  expect((await r.drained(restarted, 1)).counts.handled).toBe(1);
  await expect(r.clock.until(restarted.listQueries())).rejects.toMatchObject({ code: "router_unreachable" });
  r.onCall = through;
  await r.clock.advance(60_000);
  expect(await statuses(restarted)).toEqual(["active", "active"]);
});

test.each([
  ["an unsubscribe", (agent) => agent.unsubscribe("parcels"), []],
  ["an update", (agent) => agent.subscribe("parcels", { operations: ["d"] }), [{ operations: ["d"] }]],
])("a timed-out subscribe that reaches the router after %s is undone", async (_, command, rules) => {
  const r = await rig();
  const agent = await r.start();
  let late;
  r.onCall = onTool("subscribe", (proceed) => ((late = proceed), refuse()));
  await agent.subscribe("parcels").catch(() => {});
  r.onCall = through;
  await r.clock.advance(1_000);
  await command(agent);
  await late();
  await r.clock.advance(120_000);
  expect(await r.rules()).toMatchObject(rules);
});

test("a dead replica's late call does not undo another's update for good", async () => {
  const r = await rig();
  const agent = await r.start();
  await agent.subscribe("parcels", { operations: ["i"] });
  let late;
  r.onCall = onTool("subscribe", (proceed) => ((late = proceed), never()));
  const doomed = r.create();
  void doomed.start();
  await r.clock.until(() => late);
  doomed.backend.crash();
  r.onCall = through;
  await agent.subscribe("parcels", { operations: ["i", "u"] });
  await late();
  expect(await r.rules()).toMatchObject([{ operations: ["i"] }]);
  await r.clock.advance(120_000);
  expect(await r.rules()).toMatchObject([{ operations: ["i", "u"] }]);
  const calls = r.calls.length;
  await r.clock.advance(300_000);
  expect(r.calls).toHaveLength(calls);
});

test("bad commands are refused with nothing stored", async () => {
  const r = await rig();
  const agent = r.create();
  await expect(agent.subscribe("parcels")).rejects.toMatchObject({ code: "not_running" });
  await agent.start();
  await expect(agent.subscribe("nothing")).rejects.toMatchObject({ code: "unknown_query" });
  for (const options of [
    { operations: [] },
    { operations: ["x"] },
    { instructions: "x".repeat(16_385) },
    { typo: 1 },
  ]) {
    await expect(agent.subscribe("parcels", options)).rejects.toMatchObject({ code: "invalid_arguments" });
  }
  expect(await agent.listSubscriptions()).toEqual([]);
  await agent.subscribe("parcels", { instructions: "x".repeat(16_384) });
});

test.each([
  [{ routerId: "router" }, "routerId"],
  [{ subscriber: { ...subscriber, app_id: "a b" } }, "app_id"],
  [{ onWake: undefined }, "onWake"],
  [{ retry: { attemptsMax: 0 } }, "retry.attemptsMax"],
])("createAgent names a bad option (%o)", (options, name) => {
  expect(() => createAgent({ routerId, subscriber, backend: memory(), onWake() {}, ...options })).toThrow(name);
});
