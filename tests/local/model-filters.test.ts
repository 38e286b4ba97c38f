import { createServer } from "node:http";
import { createAgent } from "drasi-agent-router/consumer";
import { describe, expect, test } from "vitest";
import "../../packages/consumer/src/subscriptions/where.ts";
import { testScope } from "../support/index.ts";
import { range, rig, routerId, subscriber } from "../support/rig.ts";

const hour = 3_600_000;
const choice = { operations: ["i"], instructions: "Tell the depot." };
const about = { title: "T", description: "D" };
const queries = { parcels: { ...about, columns: ["id", "total", "depot", "unit price", "tags"] }, vans: about };
const named = (tools, prefix) => tools.find(({ name }) => name.startsWith(prefix));

async function started(options = {}, toolOptions = {}) {
  const r = await rig();
  await r.startRouter({ queries });
  const agent = await r.start(options);
  const tools = await agent.tools(toolOptions);
  const subscribe = (added = {}) => named(tools, "subscribe_parcels").execute({ ...choice, ...added });
  /** Gives the IDs that the handler got. */
  async function woken(changes, by = agent) {
    const [{ admitted }, earlier] = [await by.status(), r.wakes.length];
    await r.emit(changes);
    await r.drained(by, admitted + Object.values(changes).flat().length);
    return r.wakes.slice(earlier).flatMap((wake) => wake.changes.map(({ before, after }) => (after ?? before).id));
  }
  return { r, agent, tools, subscribe, woken };
}

const added = [
  { id: 1, depot: "north", total: 5 },
  { id: 2, depot: "south", total: 5000 },
  { id: 3, depot: "north", total: 5000 },
];
const north = { queries: { parcels: { where: "after.depot == 'north'" } } };

describe("a model's filter", () => {
  test("is joined to the code's, outlives a crash, and is replaced or removed by the next call", async () => {
    const { r, agent, subscribe, woken } = await started(north);
    await subscribe({ where: "after.total < 1000" });
    expect(await woken({ added })).toEqual([1]);
    await subscribe();
    expect(await woken({ added })).toEqual([1, 3]);
    await subscribe({ where: "after.total > 1000" });
    agent.backend.crash();
    const next = await r.start(north);
    expect(await woken({ added }, next)).toEqual([3]);
    await next.subscribe("parcels", choice);
    expect(await woken({ added }, next)).toEqual([1, 3]);
  });

  test("cannot widen or replace the subscription's own", async () => {
    const { agent, subscribe, woken } = await started();
    await agent.subscribe("parcels", north.queries.parcels);
    expect(await subscribe({ where: "true) || (true" })).toMatchObject({ code: "invalid_arguments" });
    for (const where of ["true || true", "true // )\n", "false ? true : true", ""]) {
      expect(await subscribe({ where })).toMatchObject({ ok: true });
      expect(await woken({ added })).toEqual([1, 3]);
    }
  });

  test("makes no dead letter and puts none of its text in the log, while the code's filter still makes them", async () => {
    const { r, agent, subscribe, woken } = await started({ queries: { parcels: { where: "after.id > 0" } } });
    await subscribe({ where: "after.total > 1000 || after.tags == 77777" });
    const rows = [{ total: null }, { total: "5" }, {}, { total: 5, tags: "x" }, { id: "bad", total: 5 }];
    expect(await woken({ added: rows.map((row, n) => ({ id: n + 1, tags: [], ...row })) })).toEqual([2, 3]);
    expect(await r.deadLetters(agent)).toMatchObject([{ detail: expect.stringContaining("after.id") }]);
    const log = JSON.stringify(r.log);
    expect(log.match(/could not judge a row/g)).toHaveLength(1);
    expect(log).not.toMatch(/77777|after\.t/);
  });

  test("reads either side, a quoted column and a list", async () => {
    const { subscribe, woken } = await started();
    await subscribe({ operations: ["i", "d"], where: "before['unit price'] > 1 || 'hot' in after.tags" });
    const rows = [1, 2].map((n) => ({ "unit price": n, tags: n === 1 ? ["hot"] : [] }));
    const [inserts, deleted] = [0, 10].map((from) => rows.map((row, n) => ({ id: from + n, ...row })));
    expect(await woken({ added: inserts, deleted })).toEqual([0, 11]);
  });

  test("applies to the latest state of a row that waits", async () => {
    const { r, agent, subscribe, woken } = await started({ queries: { parcels: { key: ["id"], stale: "skip" } } });
    await subscribe({ where: "after.total > 1000" });
    await agent.pause();
    await r.emit({ added: added.slice(1) });
    await r.emit({ updated: [{ before: added[1], after: { ...added[1], total: 1 } }] });
    await r.clock.until(async () => (await agent.status()).admitted === 3);
    await agent.resume();
    await woken({ added: [added[0]] });
    expect(r.wakes.flatMap(({ changes }) => changes.map(({ after }) => after.id))).toEqual([3]);
  });

  test.each([
    [{ where: "after.Totl > 1" }, 'no column "Totl". Did you mean "total"? The columns are ["id",'],
    [{ where: "has(before.weight)" }, 'no column "weight". The columns are'],
    [{ where: "after['unit_price'] > 1" }, 'Did you mean "unit price"?'],
    [{ where: "after['to' + 'tl'] > 1" }, "must name a column"],
    [{ where: "[after][0].totl > 1" }, "must name a column"],
    [{ where: "total > 1" }, "write after.column"],
    [{ where: "after.total = 1" }, "not valid CEL, at line 1"],
    [{ where: "after.tags.all(a, after.tags.all(b, a == b))" }, "may not use all"],
    [{ where: "after.depot.matches('(a{99}){9}')" }, "may call only"],
    [{ where: "after.total > 1".padEnd(501) }, "over 500 characters"],
    [{ expires_in_seconds: -1 }, "must be from 0"],
    [{ expires_in_seconds: 366 * 86_400 + 1 }, "must be from 0"],
  ])("%j is refused before approve is asked", async (mistake, advice) => {
    const { agent, subscribe } = await started({}, { approve: () => expect.unreachable() });
    expect(await subscribe(mistake)).toEqual({
      ok: false,
      code: "invalid_arguments",
      message: expect.stringContaining(advice),
    });
    expect(await agent.listSubscriptions()).toEqual([]);
  });

  test("is shown to approve, which can refuse it", async () => {
    const asked = [];
    const approve = (request) => (asked.push(request), request.where !== "false");
    const { agent, subscribe } = await started({}, { approve });
    const where = "after.total > 1".padEnd(500);
    await subscribe({ where, expires_in_seconds: 366 * 86_400 });
    expect(await subscribe({ where: "false" })).toMatchObject({ code: "not_approved" });
    const request = { action: "subscribe", queryId: "parcels", ...choice, duringWake: false };
    expect(asked).toStrictEqual([
      { ...request, where, expiresInMs: 366 * 24 * hour },
      { ...request, where: "false" },
    ]);
    expect(await agent.listSubscriptions()).toMatchObject([{ modelWhere: where }]);
  });

  test("shows in the listings, explain and status, where it needs the token", async () => {
    const { r, agent, tools, subscribe, woken } = await started();
    const [own, where] = ["after.depot == 'north'", "after.total > 1000"];
    await agent.subscribe("parcels", { where: own, key: ["id"] });
    await subscribe({ where, expires_in_seconds: 3_600 });
    const expiresAt = r.clock.now() + hour;
    expect(await agent.listSubscriptions()).toMatchObject([{ where: own, modelWhere: where, expiresAt }]);
    const expires_at = new Date(expiresAt).toISOString();
    expect((await named(tools, "list").execute({})).subscriptions).toEqual([
      { query_id: "parcels", ...choice, where, expires_at, status: "active", locked: false },
    ]);
    await woken({ added });
    expect(await agent.explain({ queryId: "parcels", key: { id: 1 } })).toMatchObject({
      reason: "filtered",
      detail: expect.stringContaining("a filter that a model set"),
    });
    expect(await adminStatus(agent)).toMatchObject([{ has_where: true, where: null, model_where: null }]);
    expect(await adminStatus(agent, "secret")).toMatchObject([
      { where: `(${own}) && (${where})`, model_where: where, expires_at: expiresAt },
    ]);
  });

  test("filters: false gives tools that take none and show no columns", async () => {
    const { agent, subscribe } = await started({}, { filters: false });
    expect(await subscribe({ where: "false" })).toMatchObject({ code: "invalid_arguments" });
    expect(await subscribe()).toMatchObject({ ok: true });
    const list = named(await agent.tools({ compact: true, filters: false }), "list_drasi_queries");
    expect(JSON.stringify(await list.execute({ search: "", after: "" }))).not.toContain("total");
  });
});

async function adminStatus(agent, token?) {
  const server = createServer(agent.adminHandler({ token }));
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  testScope().defer(() => server.close());
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  const response = await fetch(`http://127.0.0.1:${server.address().port}/admin/status`, { headers });
  return (await response.json()).subscriptions;
}

describe("a model's expiry", () => {
  test("ends the subscription and its rule", async () => {
    const { r, agent, subscribe, woken } = await started();
    await subscribe({ expires_in_seconds: 120 });
    expect(await woken({ added })).toEqual([1, 2, 3]);
    await r.clock.advance(160_000);
    expect([await agent.listSubscriptions(), await r.rules()]).toEqual([[], []]);
  });

  test("never passes the code's, however often it is changed", async () => {
    const { r, agent, subscribe } = await started();
    const now = r.clock.now();
    await agent.subscribe("parcels", { expiresAt: now + hour });
    const ends = [];
    for (const seconds of [7_200, 60, 120, 7_200, 60, 0, 7_200]) {
      await subscribe({ expires_in_seconds: seconds });
      ends.push(((await agent.listSubscriptions())[0].expiresAt - now) / 1_000);
    }
    expect(ends).toEqual([3_600, 60, 120, 3_600, 60, 3_600, 3_600]);
  });
});

describe("a query's columns", () => {
  test("are in both sets, up to 100, and one that is not shown can be used", async () => {
    const { r, agent, tools } = await started();
    const whereOf = (tool) => tool.inputSchema.properties.where.description;
    expect(whereOf(named(tools, "subscribe_parcels"))).toContain('["id","total","depot","unit price","tags"]');
    expect(whereOf(named(tools, "subscribe_vans"))).not.toContain("columns");
    const columns = range(101).map((n) => `c${n}`);
    await r.startRouter({ queries: { wide: { ...about, columns } } });
    const compact = await agent.tools({ compact: true });
    expect((await named(compact, "list_drasi_queries").execute({ search: "", after: "" })).queries).toEqual([
      { query_id: "wide", ...about, columns: columns.slice(0, 100), more_columns: 1 },
    ]);
    const input = { query_id: "wide", ...choice, where: "after.c100 > 1" };
    expect(await named(compact, "subscribe").execute(input)).toMatchObject({ ok: true });
  });

  test.each([
    ["lacks the route, as Python's does", 404, { ok: true }],
    ["cannot give them now", 503, { code: "router_unreachable" }],
  ])("the tools work with a router that %s", async (_name, status, withFilter) => {
    const r = await rig();
    const backend = r.world.backend({
      router: (call) => r.router.callTool(call.tool, call.arguments),
      postToRouter: async () => ({ status, body: '{"detail":"Not Found"}' }),
    });
    const agent = createAgent({ routerId, subscriber, backend, log: r.log, onWake() {} });
    await r.clock.until(agent.start());
    const subscribe = named(await agent.tools(), "subscribe_parcels");
    expect(await subscribe.execute(choice)).toMatchObject({ ok: true });
    expect(await subscribe.execute({ ...choice, where: "after.any > 1" })).toMatchObject(withFilter);
  });
});
