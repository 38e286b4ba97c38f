import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { added, mockDrasiServer } from "../support/drasi-server.ts";
import { eventually, testScope } from "../support/index.ts";
import { queryFolder } from "../support/mcp-reaction.ts";
import { inbox, operated } from "../support/operated-router.ts";

const file = "title: T\ndescription: D\nkey: [id]\n";

async function routerOn(options) {
  const scope = testScope();
  const rig = await operated(options);
  scope.defer(() => rig.router.stop());
  await rig.subscribe("A");
  const logged = (text) => rig.log.lines.filter(({ message }) => message.includes(text));
  return {
    ...rig,
    logged,
    ids: () => rig.received("A").map(({ data }) => data.event.payload.after.id),
    gaps: () => logged("A gap").map(({ fields }) => fields.cause),
    metrics: async () =>
      (await rig.get("/metrics")).split("\n").filter((line) => /^drasi_(attach|router_dead)/.test(line)),
    /** Lets the router's time pass until the condition holds. */
    stepUntil: (condition) => eventually(() => condition() || rig.clock.advance(1_000)),
  };
}

async function attached(prepare = () => {}) {
  const scope = testScope();
  const server = await mockDrasiServer(scope);
  prepare(server);
  const folder = queryFolder(scope, { q: file });
  const rig = await routerOn({ queries: undefined, queryConfigPath: folder, drasiServer: server.url });
  await eventually(() => rig.logged("Attached").length + rig.gaps().length > 0);
  return { ...rig, server, folder };
}

test("a result reaches the inbox with every digit, however the stream is cut up", async () => {
  const { server, world } = await attached();
  const row = '{"id":9007199254740993,"é":25.0}';
  const head = '"query_id":"q","sequence":1,"timestamp":"2100-01-01T00:00:00Z"';
  const stream = await server.stream();
  for (const byte of Buffer.from(`: heartbeat\r\n\r\ndata:{${head},\r\ndata: "results":[${added(row)}]}\r\n\r\n`)) {
    stream.write(Buffer.of(byte));
  }
  await expect.poll(() => world.messages(inbox("A"))).toEqual([expect.stringContaining(row)]);
});

test("an outage that is not replayed is one gap in the log, the metrics and the decision record, and the router comes back", async () => {
  const { server, logged, gaps, ids, metrics, get, explain, stepUntil } = await attached();
  await server.send(1, added('{"id":1}'));
  await expect.poll(ids).toEqual([1]);
  expect(await metrics()).toEqual(['drasi_attach_connected{query="q"} 1', 'drasi_attach_gaps_total{query="q"} 0']);
  server.status = 503;
  server.hangUp();
  await stepUntil(() => logged("Could not attach").length >= 12);
  expect(await metrics()).toEqual(['drasi_attach_connected{query="q"} 0', 'drasi_attach_gaps_total{query="q"} 0']);
  server.status = undefined;
  // No result comes that could show what was missed.
  await stepUntil(() => gaps().length > 0);
  expect(gaps()).toEqual(["Drasi Server did not replay the time when no stream was open."]);
  expect((await get("/admin/decisions")).decisions.at(-1)).toMatchObject({ query_id: "q", kind: "gap" });
  expect(await explain("A", 2)).toMatchObject({
    reason: "never_received",
    detail: expect.stringContaining("missed in a gap"),
  });
  await server.send(3, added('{"id":3}'));
  await expect.poll(ids).toEqual([1, 3]);
  expect(await metrics()).toEqual(['drasi_attach_connected{query="q"} 1', 'drasi_attach_gaps_total{query="q"} 1']);
});

test.each([
  [404, "Drasi Server answered HTTP 404. A query's file must be named by its ID there."],
  [200, "The answer is not an event stream. Is that URL a Drasi Server's?"],
])("the router starts although the server answers a bare %i", async (status, cause) => {
  const { gaps } = await attached((server) => (server.status = status));
  expect(gaps()).toEqual([cause]);
});

test("a sequence that skips or goes back is a gap, and its changes still go out", async () => {
  const { server, gaps, ids } = await attached();
  await server.send(7, added('{"id":7}'));
  await server.send(8, '{"type":"noop"}');
  for (const id of [9, 11, 1]) await server.send(id, added(`{"id":${id}}`));
  await expect.poll(ids).toEqual([7, 9, 11, 1]);
  expect(gaps()).toEqual(["Sequence 11 came after 9.", "Sequence 1 came after 11."]);
});

test("45 seconds of silence end a stream, and anything that it sends starts them again", async () => {
  const { server, clock, logged, ids, stepUntil } = await attached();
  for (const id of [1, 2]) {
    await clock.advance(44_999);
    await server.send(id, added(`{"id":${id}}`));
    await expect.poll(() => ids().length).toBe(id);
  }
  const endings = () => logged("Detached").map(({ fields }) => fields.cause);
  expect(endings()).toEqual([]);
  await clock.advance(45_000);
  await expect.poll(endings).toEqual(["Drasi Server sent nothing for 45 seconds."]);
  await stepUntil(() => server.attempts === 2);
});

test("a result that cannot be handed on is held, for longer than any silence, and none passes it", async () => {
  const { server, world, clock, logged, gaps, ids, stepUntil } = await attached();
  let isDown = true;
  world.intercept((_, proceed) => (isDown ? Promise.reject(new Error("down")) : proceed()));
  for (const id of [1, 2]) await server.send(id, added(`{"id":${id}}`));
  await stepUntil(() => logged("Holding").length > 0);
  await clock.advance(120_000);
  expect(ids()).toEqual([]);
  isDown = false;
  await clock.until(() => ids().includes(2));
  expect([[...new Set(ids())], gaps(), server.attempts]).toEqual([[1, 2], [], 1]);
});

test("a bad result and one past the limit become dead letters, and later ones are routed", async () => {
  const { server, logged, gaps, ids, get, log } = await attached();
  await server.send(1, added('"PRIVATE"'));
  await server.send(2, '{"type":"aggregation","before":null,"after":{"id":"PRIVATE"}}');
  await server.send(3, added(`{"id":3}${" ".repeat(32 * 1024 * 1024 - 400)}`));
  (await server.stream()).write(`data: ${"x".repeat(33 * 1024 * 1024)}\r\ndata: its end\r\n\r`);
  await eventually(() => logged("Dropped").length === 3);
  await server.send(5, added('{"id":5}'));
  await expect.poll(ids).toEqual([3, 5]);
  // A server that replays would send the long result again on a new stream.
  expect([server.attempts, gaps(), logged("Dropped").length]).toEqual([1, [], 3]);
  const letters = JSON.stringify(await get("/admin/dead-letters"));
  for (const reason of ["malformed_row", "null_before", "too_large"]) expect(letters).toContain(`"${reason}"`);
  expect(JSON.stringify(log.lines)).not.toContain("PRIVATE");
});

test("streams follow the query files, and a stop leaves no stream or timer", async () => {
  const { server, folder, router, clock, metrics, gaps, stepUntil } = await attached();
  writeFileSync(join(folder, "vans"), file);
  rmSync(join(folder, "q"));
  await stepUntil(() => [...server.streams.keys()].join() === "vans");
  const connected = async () => (await metrics()).filter((line) => line.includes("connected"));
  await expect.poll(connected).toEqual(['drasi_attach_connected{query="vans"} 1']);
  await router.stop();
  await expect.poll(() => server.streams.size).toBe(0);
  expect([gaps(), clock.timerCount()]).toEqual([[], 0]);
});

test("route keeps the order of results that nobody awaits, and says why it refuses one", async () => {
  const { router, ids, world, clock, logged } = await routerOn({});
  const timestamp = "2026-01-01T00:00:00Z";
  const result = (id, data = { id }) => ({ query_id: "q", sequence: id, timestamp, results: [{ type: "ADD", data }] });
  await clock.until(Promise.all([1, 2, 3].map((id) => router.route(result(id)))));
  expect(ids()).toEqual([1, 2, 3]);
  await expect(router.route(result(4, 7))).rejects.toMatchObject({ code: "malformed_row" });
  await expect(router.route({ ...result(5), query_id: "no" })).rejects.toMatchObject({ code: "unknown_query" });
  world.intercept(() => Promise.reject(new Error("down")));
  const held = router.route(result(5)).catch(({ code }) => code);
  await clock.until(() => logged("Holding").length > 0);
  await clock.until(router.stop());
  expect(await held).toBe("not_running");
  await expect(router.route(result(6))).rejects.toMatchObject({ code: "not_running" });
});
