import { json } from "node:stream/consumers";
import { GiveUp } from "@drasi-agent-router/consumer";
import { describe, expect, test } from "vitest";
import { adminOf, routerAdmin, serveAdmin, token } from "../support/agents/operator.ts";
import { inbox, rig, subscribed } from "../support/rig.ts";

const name = "apps/depot/Dispatcher";

test("every admin route refuses a missing or wrong token, and with none set only the open ones work", async () => {
  const { agent } = await subscribed();
  const [call, tokenless] = [await adminOf(agent), await serveAdmin(agent.adminHandler())];
  const { routes } = (await call("GET /")).body;
  expect(routes).toHaveLength(22);
  const open = [];
  for (const route of routes.filter((each) => each !== "GET /metrics")) {
    for (const headers of [{}, { authorization: "Bearer wrong" }, { authorization: token }]) {
      expect([route, (await call(route, undefined, headers)).status]).toEqual([route, 401]);
    }
    expect([200, 422]).toContain((await call(route)).status);
    if ((await tokenless(route)).status !== 403) open.push(route);
  }
  expect(open).toEqual([
    "GET /admin/status",
    "POST /admin/explain",
    "GET /admin/activity",
    "GET /admin/subscriptions",
    "GET /admin/wakes",
    "GET /admin/dead-letters",
    "GET /admin/replays",
  ]);
});

test("a page on another site is refused even with the token, and the server's own page is not", async () => {
  const { agent } = await subscribed();
  const listener = agent.adminHandler({ token });
  let ownOrigin = "";
  const call = await serveAdmin((request, response) => {
    ownOrigin = `http://${request.headers.host}`;
    listener(request, response);
  });
  const pauseFrom = async (origin: string) =>
    (await call("POST /admin/pause", {}, { authorization: `Bearer ${token}`, origin })).status;
  expect([await pauseFrom("https://page.example"), await pauseFrom("null")]).toEqual([403, 403]);
  expect((await agent.status()).paused).toBe(false);
  expect(await pauseFrom(ownOrigin)).toBe(200);
});

test("status, explain and the metrics tell of one paused change and one dead letter", async () => {
  const { r, agent } = await subscribed({ onWake: () => Promise.reject(new GiveUp("SECRET")) }, { key: ["id"] });
  const call = await adminOf(agent);
  await r.emit({ added: [{ id: "SECRET" }] });
  await r.drained(agent, 1);
  expect((await call("POST /admin/pause")).body).toEqual({ paused: true });
  await r.emit({ added: [{ id: 2 }] });
  const at = r.clock.now();
  await r.clock.advance(7_000);
  expect((await call("GET /admin/status")).body).toMatchObject({
    agent: name,
    topic_name: inbox,
    paused: true,
    waiting: 1,
    oldest_at: at,
    wakes_left: 299,
    dead_letters: 1,
    subscriptions: [{ query_id: "parcels", status: "active", fixed: false }],
  });
  expect((await call("POST /admin/explain", { query_id: "parcels", key: { id: "2" } })).body).toMatchObject({
    reason: "paused",
    changes: [{ at, event_id: "drasi:v1:parcels:2:i:0" }],
  });
  const page = (await call("GET /metrics", undefined, {})).body;
  expect((await agent.backend.request({ method: "GET", url: "/metrics" })).body).toBe(page);
  expect(page).not.toContain("SECRET");
  expect(page.replaceAll(/,?agent="Dispatcher",router="drasi\/router"|drasi_agent_/g, "").split("\n")).toEqual(
    expect.arrayContaining([
      'admissions_total{outcome="admitted"} 2',
      'changes_total{fate="dead"} 1',
      'wakes_total{result="failed"} 1',
      "wake_seconds_count{} 1",
      'dead_letters_total{reason="gave_up"} 1',
      "journal_changes{} 1",
      "journal_full_ratio{} 0.000005",
      "journal_oldest_age_seconds{} 7",
      "budget_wakes_left{} 299",
      "paused{} 1",
      'subscriptions{status="active"} 1',
    ]),
  );
});

test("a body may have been parsed already, and is refused past 1 MiB", async () => {
  const { agent } = await subscribed();
  const handler = agent.adminHandler();
  const parsing = await serveAdmin(async (request, response) =>
    handler(Object.assign(request, { body: await json(request) }), response),
  );
  const question = JSON.stringify({ query_id: "parcels", event_ids: ["x"] });
  expect((await parsing("POST /admin/explain", question)).body.reason).toBe("never_received");
  const call = await serveAdmin(handler);
  expect((await call("POST /admin/explain", question.padEnd(2 ** 20))).status).toBe(200);
  expect((await call("POST /admin/explain", question.padEnd(2 ** 20 + 1))).status).toBe(413);
});

describe.each([
  ["made by subscribe()", {}],
  ["fixed", { subscriptions: { parcels: { instructions: "Call." } } }],
])("a subscription that is %s", (kind, options) => {
  async function running() {
    const r = await rig();
    await r.startRouter({ adminToken: token });
    const agent = await r.start(options);
    if (kind !== "fixed") await agent.subscribe("parcels", { instructions: "Call." });
    return { r, agent };
  }
  const restart = async (r, agent) => (await r.clock.until(agent.stop()), r.start(options));
  const resubscribe = async (agent) => (await (await adminOf(agent))("POST /admin/resubscribe")).body.results;

  test("stays retired through restarts, and comes back by resubscribe once allowed", async () => {
    const { r, agent: first } = await running();
    await routerAdmin(r, "POST /admin/subscribers/retire", { agent: name });
    const agent = await restart(r, await restart(r, first));
    await r.emit({ added: [{ id: 1 }] });
    await r.clock.advance(180_000);
    expect([await r.rules(), r.wakes]).toEqual([[], []]);
    expect(await agent.listSubscriptions()).toMatchObject([{ status: "unavailable" }]);
    expect(JSON.stringify(r.log.lines)).toContain("An operator has retired this agent");
    expect(await resubscribe(agent)).toMatchObject([{ result: "refused", detail: expect.stringContaining("retired") }]);

    await routerAdmin(r, "POST /admin/subscribers/allow", { agent: name });
    expect(await resubscribe(agent)).toEqual([{ query_id: "parcels", result: "active" }]);
    await r.clock.advance(180_000);
    await r.emit({ added: [{ id: 2 }] });
    await r.drained(agent, 1);
    expect(r.wakes).toMatchObject([{ instructions: "Call." }]);
  });

  test("is brought back by a restart after allow only if it is fixed", async () => {
    const { r, agent } = await running();
    await routerAdmin(r, "POST /admin/subscribers/retire", { agent: name });
    const retired = await restart(r, agent);
    await routerAdmin(r, "POST /admin/subscribers/allow", { agent: name });
    await restart(r, retired);
    expect(await r.rules()).toHaveLength(kind === "fixed" ? 1 : 0);
  });

  test("gets a removed rule back by resubscribe, and by a restart", async () => {
    const { r, agent } = await running();
    const rules = await r.rules();
    for (const restore of [() => resubscribe(agent), () => restart(r, agent)]) {
      await routerAdmin(r, "POST /admin/rules/remove", { query_id: "parcels", subscriber: rules[0].subscriber });
      await r.clock.advance(120_000);
      expect(await r.rules()).toEqual([]);
      await restore();
      expect(await r.rules()).toEqual(rules);
    }
  });
});
