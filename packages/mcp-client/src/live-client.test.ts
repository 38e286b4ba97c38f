import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { JsonNumber } from "@drasi-agent-router/contracts";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { testScope } from "../../../tests/support/index.ts";
import { liveRig, ScriptedReaction } from "../../../tests/support/scripted-reaction.ts";
import { createLiveClient } from "./live-client.ts";

const never = () => new Promise(() => {});
const keyed = { queries: { parcels: { key: "id" } } };

/** Subscribed, and past the read that confirms the first. */
async function following(options, rows = []) {
  const r = await liveRig(options);
  r.server.read = async () => ({ rows, sequence: 0 });
  await r.client.subscribe("parcels");
  await r.clock.advance(5_000);
  return r;
}

test.each([
  [{ onAdd() {} }, "onAdd"],
  [{ limits: { bufferMax: 1 } }, "bufferMax"],
  [{ limits: { bufferedMax: 0 } }, "limits.bufferedMax"],
  [{ queries: { parcels: { keys: "id" } } }, "keys"],
  [{ url: "localhost:3000" }, "http or https"],
  [{ headers: { authorization: "a\nb" } }, "one line"],
  [{ token: "text" }, "must be a function"],
])("%j is refused", (options, words) => {
  expect(() => createLiveClient({ url: "http://127.0.0.1/", ...options })).toThrow(words);
});

describe("the connection", () => {
  test("discovers every page, sends fresh credentials, and leaves no timer when closed", async () => {
    let tokens = 0;
    const { server, client, clock } = await following({
      headers: { "X-Team": "depot" },
      token: async () => `t${++tokens}`,
    });
    expect((await client.discover()).map(({ id }) => id)).toEqual(["parcels", "vans"]);
    await expect(client.subscribe("nothing")).rejects.toMatchObject({ code: "unknown_query" });
    await client.close();
    expect(server.requests.map(({ headers }) => [headers["x-team"], headers.authorization])).toEqual(
      server.requests.map((_, index) => ["depot", `Bearer t${index + 1}`]),
    );
    expect([server.count("DELETE"), clock.timerCount()]).toEqual([1, 0]);
    await expect(client.read("parcels")).rejects.toMatchObject({ code: "not_running" });
  });

  test.each([
    [{ capabilities: { resources: {} } }, "unsupported"],
    [{ failure: 401 }, "unauthorized"],
  ])("with %j a request fails without waiting for its deadline", async (fault, code) => {
    const { client } = await liveRig({}, Object.assign(new ScriptedReaction(), fault));
    await expect(client.discover()).rejects.toMatchObject({ code });
  });

  test("in an outage it backs off, gives stale rows, queues requests, alerts once, and then reconstructs", async () => {
    const { server, client, clock, log, heard, flush } = await following(keyed, [
      { id: 1, v: 1 },
      { id: 2 },
      { id: 3 },
    ]);
    server.failure = 503;
    server.hangUp();
    await flush();
    expect(await client.read("parcels")).toEqual({ rows: [{ id: 1, v: 1 }, { id: 2 }, { id: 3 }], stale: true });
    await expect(clock.until(client.read("vans"))).rejects.toThrow("30000 ms. The server answered HTTP 503.");
    await clock.advance(89_999);
    expect(heard).toEqual([]);
    await clock.advance(600_000);
    const waits = log.lines.flatMap(({ fields }) => fields.waitMs ?? []);
    for (const [index, waitMs] of waits.entries()) {
      expect(waitMs).toBeLessThanOrEqual(Math.min(60_000, 1_000 * 2 ** index));
      expect(waitMs).toBeGreaterThanOrEqual(Math.min(30_000, 500 * 2 ** index));
    }
    expect(new Set(waits).size).toBeGreaterThan(12);

    const attempts = server.count("initialize");
    await clock.until(() => server.count("initialize") > attempts);
    await clock.advance(log.lines.at(-1).fields.waitMs - 1);
    server.failure = undefined;
    server.read = async () => ({ rows: [{ v: 2, id: 1 }, { id: 3 }, { id: 4 }], sequence: 9 });
    await clock.until(client.subscribe("vans"));
    await flush();
    expect(heard).toEqual([
      ["alert", undefined],
      ["gap", "parcels", "disconnected"],
      ["updated", "parcels", { before: { id: 1, v: 1 }, after: { id: 1, v: 2 } }, "reconstructed"],
      ["deleted", "parcels", { id: 2 }, "reconstructed"],
      ["added", "parcels", { id: 4 }, "reconstructed"],
    ]);
  });

  test("a stream whose heartbeats stop is replaced, though the server still answers", async () => {
    const { server, client, clock, flush } = await following();
    for (let beat = 0; beat < 24; beat++) {
      await clock.advance(15_000);
      server.write(":\n\n");
      await flush();
    }
    await clock.advance(44_000);
    expect([client.status().connections, server.count("ping")]).toEqual([1, 0]);
    await clock.advance(2_000);
    expect(client.status().connections).toBe(2);
  });

  test("a notification within the limit arrives, and one past it is a gap", async () => {
    const { server, clock, heard, flush } = await following({ limits: { notificationCharactersMax: 1_000 } });
    for (const length of [700, 1_100]) {
      for (const part of server.frame("parcels", "added", { note: "x".repeat(length) }).match(/[^]{1,100}/g))
        server.write(part);
      await flush();
    }
    await clock.advance(1_000);
    expect(heard.map(([name]) => name)).toEqual(["added", "gap"]);
  });

  test("a query that goes is reported and alerted, and is followed again when it is back", async () => {
    const { server, client, clock, heard, flush } = await following();
    const listChanged = 'data: {"jsonrpc":"2.0","method":"notifications/resources/list_changed"}\n\n';
    server.queries = [];
    server.subscribed.clear();
    server.write(listChanged);
    await flush();
    await expect(client.read("parcels")).rejects.toMatchObject({ code: "unknown_query" });
    expect(client.cached("parcels")).toBeUndefined();
    await clock.until(() => heard.some(([name]) => name === "alert"));
    expect(heard).toEqual([
      ["error", "parcels", "unknown_query"],
      ["alert", "parcels"],
    ]);
    server.queries = ["parcels"];
    server.write(listChanged);
    await flush();
    expect([client.cached("parcels").stale, [...server.subscribed]]).toEqual([false, ["parcels"]]);
  });
});

describe("the rows", () => {
  test("keep their digits, need no read after the first change, and cannot be altered by a handler", async () => {
    const row = { id: 9007199254740993n, kg: new JsonNumber("25.0") };
    const { server, client, clock, flush } = await following({ onAdded: (_, data) => delete data.id }, [row]);
    server.read = async () => ({ rows: [row, row], sequence: 1 });
    for (const waitMs of [5_000, 600_000]) {
      server.notify("parcels", "added", row);
      await flush();
      await clock.advance(waitMs);
    }
    expect([client.cached("parcels").rows, server.count("resources/read")]).toEqual([[row, row, row], 3]);
  });

  test("a read that lags the last notification is made again, and is never used", async () => {
    const { server, client, clock, heard, flush } = await following(keyed);
    server.frame("parcels", "added", {});
    server.notify("parcels", "added", { id: 2 });
    server.frame("parcels", "added", { id: 3 });
    server.notify("parcels", "added", { id: 4 });
    await flush();
    await clock.advance(20_000);
    expect(client.cached("parcels")).toEqual({ rows: [{ id: 2 }, { id: 4 }], stale: true });
    server.read = async () => ({ rows: [{ id: 2 }, { id: 3 }, { id: 4 }], sequence: 4 });
    await clock.until(() => !client.cached("parcels").stale);
    expect(heard.filter(([name]) => name !== "added")).toEqual([["gap", "parcels", "server"]]);
    expect(heard.at(-1)).toEqual(["added", "parcels", { id: 3 }, "reconstructed"]);
  });

  test("a templated change marks them stale until a read, and is not told twice", async () => {
    const { server, client, clock, heard, flush } = await following(keyed);
    server.read = async () => ({ rows: [{ id: 1 }], sequence: 1 });
    server.notify("parcels", "added", { id: "shaped" }, { templated: true });
    await flush();
    expect(client.cached("parcels")).toEqual({ rows: [], stale: true });
    await clock.advance(5_000);
    expect(client.cached("parcels")).toEqual({ rows: [{ id: 1 }], stale: false });
    expect(heard).toEqual([["added", "parcels", { id: "shaped" }]]);
  });

  test("a periodic read finds what no notification told", async () => {
    const { server, clock, heard } = await following({ ...keyed, rereadEveryMs: 60_000 });
    server.read = async () => ({ rows: [{ id: 1 }], sequence: 1 });
    await clock.advance(59_999);
    expect(heard).toEqual([]);
    await clock.advance(1);
    expect(heard).toEqual([["added", "parcels", { id: 1 }, "reconstructed"]]);
  });
});

describe("the handlers", () => {
  test("failures are contained, counted and logged without the row", async () => {
    const onError = vi.fn(() => Promise.reject(new RangeError("secret")));
    const { server, client, clock, log, heard, flush } = await following({
      onAdded: (_, { note }) => Promise.reject(new TypeError(note)),
      onUpdated: never,
      onError,
      queries: { parcels: { schema: z.object({ note: z.string() }) } },
    });
    const row = { note: "secret" };
    server.notify("parcels", "added", row);
    server.notify("parcels", "added", { note: ["secret"] });
    server.notify("parcels", "updated", { before: null, after: row });
    server.notify("parcels", "deleted", { ...row, extra: 1 });
    await flush();
    await clock.advance(4_999);
    expect(heard).toEqual([]);
    await clock.advance(1);
    expect(heard).toEqual([["deleted", "parcels", row]]);
    server.write("data: {secret\n\n");
    await flush();
    expect(client.status()).toMatchObject({ connections: 1, dispatcherFaults: 1 });
    expect(client.status().handlerFailures.map(Object.values)).toEqual([
      ["onAdded", "parcels", "TypeError", 1],
      ["onError", "parcels", "RangeError", 3],
      ["schema", "parcels", "invalid_data", 1],
      ["onUpdated", "parcels", "handler_timeout", 1],
    ]);
    expect(log.lines.filter(({ level }) => level === "error")).toHaveLength(7);
    expect(JSON.stringify(log.lines)).not.toContain("secret");
  });

  test("a burst of 1,000 does not overrun handlers that keep up", async () => {
    const { server, client, heard, flush } = await following();
    server.write(Array.from({ length: 1_000 }, (_, id) => server.frame("parcels", "added", { id })).join(""));
    await flush();
    expect([heard.length, client.status().dropped]).toEqual([1_000, {}]);
  });

  test("past 200 waiting, the oldest are dropped, and a read within 30 s tells them", async () => {
    let release;
    const [held, ids] = [new Promise((resolve) => (release = resolve)), []];
    const { server, client, clock, heard, flush } = await following({
      ...keyed,
      onAdded: (_, { id }) => (ids.push(id), held),
    });
    const rows = Array.from({ length: 500 }, (_, id) => ({ id }));
    server.read = async () => ({ rows, sequence: 500 });
    for (const row of rows.slice(0, 201)) server.notify("parcels", "added", row);
    for (let turn = 0; turn < 6; turn++) await flush();
    expect([client.status().buffered, client.status().dropped]).toEqual([200, {}]);
    server.write(
      rows
        .slice(201)
        .map((row) => server.frame("parcels", "added", row))
        .join(""),
    );
    await flush();
    expect([client.status().dropped, heard]).toEqual([{ parcels: 299 }, [["gap", "parcels", "overflow"]]]);
    release();
    await clock.advance(30_000);
    expect([ids.length, new Set(ids).size, ids[1]]).toEqual([500, 500, 300]);
  });

  test("1,000 wait in all", async () => {
    const { client } = await liveRig({ onAdded: never });
    for (let id = 0; id < 1_001; id++) void client.inject({ queryId: `q${id % 10}`, operation: "added", data: { id } });
    expect([client.status().buffered, client.status().dropped]).toEqual([1_000, { q0: 1 }]);
  });
});

describe("the store", () => {
  test("subscriptions survive a restart, and one can be ended while the server is down", async () => {
    const store = join(testScope().directory(), "new", "subscriptions.json");
    const first = await liveRig({ store });
    await Promise.all(["parcels", "vans"].map((queryId) => first.client.subscribe(queryId)));
    first.server.hangUp();
    await first.flush();
    expect(await first.client.unsubscribe("vans")).toBe(true);
    await first.client.close();
    const text = readFileSync(store, "utf8");
    expect(JSON.parse(text)).toEqual({
      format_version: 1,
      subscribed_queries: [{ name: "parcels", uri: "drasi://query/parcels" }],
      last_connected: "2026-01-01T00:00:00.000Z",
      session_sequence: 1,
    });

    writeFileSync(store, `\uFEFF${text}\r\n`);
    const { server, client, heard, flush } = await liveRig({ store });
    await flush();
    expect([[...server.subscribed], client.status().connections]).toEqual([["parcels"], 2]);
    expect(heard).toEqual([["gap", "parcels", "disconnected"]]);
    await client.unsubscribe("parcels");
    expect(server.subscribed.size).toBe(0);
  });

  test.each([
    ["{", "is not JSON"],
    ['{"format_version":2}', "format_version 2"],
  ])("%s stops the start, and is kept", async (text, words) => {
    const store = join(testScope().directory(), "subscriptions.json");
    writeFileSync(store, text);
    await expect(liveRig({ store })).rejects.toThrow(words);
    expect(readFileSync(store, "utf8")).toBe(text);
  });
});
