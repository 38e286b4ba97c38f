import { once } from "node:events";
import { describe, expect, test } from "vitest";
import { command } from "../support/commands.ts";
import { eventually, testScope } from "../support/index.ts";
import { adminToken, ascending, idsOf, LiveReaction, range, tokens } from "../support/live-reaction.ts";
import { deliveryModes } from "../support/mcp-events.ts";
import { gist, RawClient } from "../support/mcp-gateway.ts";
import { sqliteFile } from "../support/sqlite-source.ts";

const about = "drasi-agent-router/change";
const notFound = { code: -32023, message: "Query not found", data: { kind: "event" } };
const now = async (live, name = "q") => (await live.call("events/poll", { name })).cursor;

describe.each(deliveryModes)("the official client, by %s,", (delivery) => {
  test("gets the changes that pass its arguments, redacted and tagged", async () => {
    const live = await LiveReaction.start({ q: { redact: ["pin"], provenance: { note: "customer" } } });
    const selection = { operations: ["u", "d"], where: "before.total > 100" };
    const heard = await (await live.connect()).follow({ name: "q", delivery, arguments: selection });
    const [small, large, _provenance] = [{ id: 1, total: 5 }, { id: 2, total: 500 }, { note: "customer" }];
    await live.emit("q", [{ after: small }, { after: { ...large, pin: 1 } }]);
    await live.emit("q", [{ before: { ...large, pin: 1 }, after: { ...large, total: 7, pin: 2 } }]);
    await live.emit("q", [{ before: small }]);
    await eventually(() => heard.events.length === 1);
    expect(heard.subscription.deliveryMode).toBe(delivery);
    expect(heard.events.map(({ data }) => data)).toEqual([
      { op: "u", before: { ...large, _provenance }, after: { ...large, total: 7, _provenance } },
    ]);
  });

  test("resumes from a cursor after a restart, past every page's bound", async () => {
    const live = await LiveReaction.start({ q: { history: "1d" } });
    const cursor = await now(live);
    await live.insert("q", ...range(250));
    await live.restart();
    await live.insert("q", 250);
    const heard = await (await live.connect()).follow({ name: "q", delivery, cursor });
    await eventually(() => heard.events.length === 251);
    expect([delivery === "webhook" ? ascending(idsOf(heard)) : idsOf(heard), heard.gaps]).toEqual([range(251), 0]);
  });

  test("is told of a restart as a gap where there is no history, and of each refused event", async () => {
    const live = await LiveReaction.start({ q: {} });
    const cursor = await now(live);
    await live.insert("q", 1);
    await live.restart();
    await now(live);
    for (const id of [2, 3]) {
      await live.insert("q", id);
      await live.emit("q", [{ after: "[]" }]);
    }
    await live.insert("q", 4);
    const heard = await (await live.connect()).follow({ name: "q", delivery, cursor });
    await eventually(() => heard.events.length === 3 && heard.gaps >= 2);
    expect(idsOf(heard)).toEqual([2, 3, 4]);
    if (delivery !== "webhook") expect(heard.gaps).toBe(3);
  });
});

test("a cursor that has fallen off the history gives truncated, and nonsense is refused", async () => {
  const live = await LiveReaction.start({ q: { history: { keep: "1d", bytes: "64KiB" } } });
  const cursor = await now(live);
  for (const id of range(12)) await live.emit("q", [{ after: { id, note: "x".repeat(10_000) } }]);
  const page = await eventually(async () => {
    const found = await live.call("events/poll", { name: "q", cursor });
    return found.truncated && found;
  });
  expect(idsOf(page)).toEqual(range(page.events.length, 12 - page.events.length));
  expect(page.events.length).toBeLessThan(7);
  expect(await live.call("events/poll", { name: "q", cursor: "yesterday" })).toMatchObject({ code: -32602 });
});

test("a poll takes maxEvents, an event sent twice comes once, and a reused sequence has its own ID", async () => {
  const live = await LiveReaction.start({ q: {} }, { history: "1d" });
  const cursor = await now(live);
  await live.emit("q", [{ after: { id: 1 } }], 7);
  await live.restart();
  for (const id of [1, 2, 3]) await live.emit("q", [{ after: { id } }], 7);
  const first = await live.call("events/poll", { name: "q", cursor, maxEvents: 2 });
  const second = await live.call("events/poll", { name: "q", cursor: first.cursor, maxEvents: 2 });
  expect([idsOf(first), first.hasMore, idsOf(second), second.hasMore]).toEqual([[1, 2], true, [3], false]);
  expect(new Set([...first.events, ...second.events].map(({ eventId }) => eventId)).size).toBe(3);
});

test.each([
  [2, false],
  [3, true],
])("after Drasi's event 1 and a restart, its event %i gives truncated: %s", async (sequence, truncated) => {
  const live = await LiveReaction.start({ q: { history: "1d" } }, { isFedByDrasi: true });
  await live.emit("q", [{ after: { id: 1 } }], 1);
  const cursor = await now(live);
  await live.restart();
  await live.emit("q", [{ after: { id: 2 } }], sequence);
  const page = await live.call("events/poll", { name: "q", cursor });
  expect([idsOf(page), page.truncated]).toEqual([[2], truncated]);
});

test("a number that a double would round is sent as its digits, and where sees it as a number", async () => {
  const live = await LiveReaction.start({ q: {} });
  const cursor = await now(live);
  const row = '{"id":9007199254740993,"a/b":[0.10000000000000000001,25.0,1e400,9007199254740991],"__proto__":1}';
  await live.emit("q", [{ after: row }, { after: '{"id":9007199254740992}' }]);
  const where = "after.id == 9007199254740993";
  const { events } = await live.call("events/poll", { name: "q", cursor, arguments: { where } });
  expect(events.map(({ data }) => JSON.stringify(data.after))).toEqual([
    '{"id":"9007199254740993","a/b":["0.10000000000000000001",25,"1e400",9007199254740991],"__proto__":1}',
  ]);
  expect(events[0]._meta[about].numbersAsText).toEqual(["/after/id", "/after/a~1b/0", "/after/a~1b/2"]);
});

test("to where, a redacted column is one that does not exist", async () => {
  const live = await LiveReaction.start({ q: { redact: ["pin"] } });
  const cursor = await now(live);
  await live.emit("q", [{ after: { id: 1, pin: 1234 } }]);
  const ask = async (where) => (await live.call("events/poll", { name: "q", cursor, arguments: { where } })).events;
  const ofMissing = await ask("after.nothing == 1");
  expect(ofMissing).toMatchObject([{ data: { after: { id: 1 } }, _meta: { [about]: { unjudged: true } } }]);
  expect([await ask("after.pin == 1234"), await ask("after.pin == 1")]).toEqual([ofMissing, ofMissing]);
  expect(await ask("has(after.pin)")).toEqual([]);
});

test("arguments that are wrong, or whose cost has no bound, are refused", async () => {
  const live = await LiveReaction.start({ q: {} });
  const ask = (given) => live.call("events/poll", { name: "q", arguments: given });
  for (const [given, words] of [
    [{ where: "after.id =" }, "is not valid CEL"],
    [{ where: "[1, 2].all(n, n > after.id)" }, "may not use all"],
    [{ where: "after.id == 1".padEnd(501) }, "over 500 characters"],
    [{ operations: ["added"] }, "operations"],
    [{ operations: [] }, "operations"],
    [{ filter: "true" }, "filter"],
  ]) {
    expect(await ask(given)).toMatchObject({ code: -32602, message: expect.stringContaining(words) });
  }
  expect(await ask({ where: "after.id == 1".padEnd(500) })).toMatchObject({ events: [] });
});

test("a query that a principal may not see is one that does not exist, and losing access ends each mode", async () => {
  const live = await LiveReaction.start({ open: { title: "Open" }, wages: { allow: ["ann"] } });
  const delivery = { mode: "webhook", url: live.endpoint.origin, secret: `whsec_${"A".repeat(32)}` };
  for (const method of ["events/poll", "events/stream", "events/subscribe", "events/unsubscribe"]) {
    for (const name of ["wages", "missing"]) {
      expect(await live.call(method, { name, delivery }, tokens.bob)).toEqual(notFound);
    }
  }
  expect((await live.call("events/list", {}, tokens.bob)).events).toMatchObject([
    { name: "open", description: expect.stringContaining("Open"), delivery: deliveryModes },
  ]);
  expect((await live.send("events/list", {}, "no-such-token")).statusCode).toBe(401);

  const ann = await live.connect();
  const followed = await Promise.all(deliveryModes.map((mode) => ann.follow({ name: "wages", delivery: mode })));
  await live.define("wages", { allow: ["bob"] });
  await live.insert("wages", 1);
  await eventually(() => followed.every(({ error }) => error));
  expect(followed.map(({ events, error }) => [events, error.kind])).toEqual(Array(3).fill([[], "notFound"]));
});

test("a stream is a session, and a principal has a quarter of the subscriptions", async () => {
  const live = await LiveReaction.start({ q: {} }, { gateway: { principalSessionsMax: 1, eventSubscriptionsMax: 8 } });
  const stream = await live.send("events/stream", { name: "q" });
  expect([stream.statusCode, (await live.send("events/stream", { name: "q" })).statusCode]).toEqual([200, 429]);
  const poll = (id, token) => live.call("events/poll", { name: "q", arguments: { where: `after.id == ${id}` } }, token);
  expect([await poll(1), await poll(2), await poll(2, tokens.bob)]).toMatchObject([
    { events: [] },
    { code: -32025, data: { limit: "principalSubscriptions", max: 2 } },
    { events: [] },
  ]);
  stream.destroy();
  await eventually(async () => (await poll(2)).events);
  expect((await live.send("events/stream", { name: "q" })).statusCode).toBe(200);
});

test("a stream that is not read holds up no other, and is ended when a row is forgotten", async () => {
  const live = await LiveReaction.start({ q: { history: "1d" } });
  const stalled = (await live.send("events/stream", { name: "q" })).on("error", () => {});
  const heard = await (await live.connect()).follow({ name: "q", delivery: "push" });
  const note = "x".repeat(100_000);
  await live.emit(
    "q",
    range(150).map((id) => ({ after: { id, note } })),
  );
  await eventually(() => heard.events.length === 150);
  await live.forget("q", { id: 149 });
  const closes = live.log.lines.filter(({ fields }) => fields.audit === "close");
  expect(closes.map(({ fields }) => fields.reason)).toEqual(["forget"]);
  await once(stalled.resume(), "close").catch(() => {});
});

test("an event that is sent for a SQL query is dropped, and is no gap", async () => {
  const { path, exec } = sqliteFile(testScope(), "CREATE TABLE t (id)");
  const q = { sql: "SELECT id FROM t", key: ["id"], history: "1d" };
  const live = await LiveReaction.start({ q }, { database: path });
  const read = () => live.call("tools/call", { name: "read_query", arguments: { query_id: "q" } });
  await expect.poll(async () => (await read()).isError, { timeout: 20_000 }).toBeFalsy();
  const cursor = await now(live);
  await live.insert("q", 1);
  exec("INSERT INTO t VALUES (2)");
  const poll = () => live.call("events/poll", { name: "q", cursor });
  await expect.poll(async () => idsOf(await poll()), { timeout: 20_000 }).toEqual([2]);
  expect((await poll()).truncated).toBeFalsy();
});

describe("history forget", () => {
  test.each([
    ["stored", { history: "1d" }],
    ["in memory", {}],
  ])("leaves the row in no event, tool or session's buffer: %s", async (_, config) => {
    const live = await LiveReaction.start({ q: config });
    const cursor = await now(live);
    const session = await new RawClient(live.url, tokens.ann).join("q");
    const stream = await session.open();
    await live.insert("q", 1);
    await live.emit("q", [{ after: { id: 7, name: "Private" } }]);
    await live.emit("q", [{ before: { id: 7, name: "Private" } }]);
    const readAll = async () => [
      await live.call("events/poll", { name: "q", cursor }),
      await live.call("tools/call", { name: "read_changes", arguments: { query_id: "q", cursor } }),
    ];
    expect((await readAll()).map((each) => JSON.stringify(each).includes("Private"))).toEqual([true, true]);
    await eventually(() => stream.events.length === 3);

    expect(await live.forget("q", { id: 7 })).toEqual({ forgotten_count: 2 });
    const after = await readAll();
    expect([idsOf(after[0]), JSON.stringify(after).includes("Private")]).toEqual([[1], false]);
    const resumed = await session.open(stream.events[0].id);
    await expect.poll(() => resumed.heard().map(gist)).toEqual(["gap", "list_changed"]);
    expect(JSON.stringify(live.log.lines)).not.toContain("Private");
  });

  test("and export work from the command line, with the admin token alone", async () => {
    const live = await LiveReaction.start({ q: { history: "1d" }, none: {} });
    await live.insert("q", 1, 2);
    const run = (args, token = adminToken) =>
      command(["history", ...args, "--url", live.backend.url], { ADMIN_TOKEN: token });
    expect((await run(["forget", "--query", "q", "--key", "id=1"], tokens.ann)).code).not.toBe(0);
    expect((await run(["forget", "--query", "q", "--key", "id=2"])).code).toBe(0);
    expect(JSON.parse((await run(["export", "--query", "q"])).stdout).addedResults).toEqual([{ id: 1 }]);
    expect((await live.post("/admin/history", '{"query_id":"none"}', adminToken)).status).toBe(409);
    expect(await live.forget("missing", { id: 1 })).toMatchObject({ code: "not_found" });
  });
});

test("without a store, history is refused at the start", async () => {
  await expect(LiveReaction.start({ q: { history: "1d" } }, { hasStore: false })).rejects.toThrow("StateStoreName");
});
