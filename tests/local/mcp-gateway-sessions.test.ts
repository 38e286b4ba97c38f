import { once } from "node:events";
import { expect, test } from "vitest";
import { eventually, testScope } from "../support/index.ts";
import { changeKey, gist, RawClient, type RawStream, startGateway, uriOf } from "../support/mcp-gateway.ts";

const gists = (stream: RawStream) => expect.poll(() => stream.heard().map(gist), { timeout: 30_000 });

async function start(settings = {}) {
  const rig = await startGateway(testScope(), settings);
  return { rig, client: await new RawClient(rig.url).join("parcels") };
}

test.each(["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"])("speaks %s", async (protocolVersion) => {
  const { url } = await startGateway(testScope());
  expect((await new RawClient(url).initialize(protocolVersion)).body).toMatchObject({ result: { protocolVersion } });
});

test("what comes between subscribe and the stream's opening is delivered, with its digits", async () => {
  const { rig, client } = await start();
  await rig.emit("parcels", ['{"id":9007199254740993,"kg":25.0}']);
  const { events } = await client.open();
  await expect.poll(() => events[0]?.data).toContain('"data":{"id":9007199254740993,"kg":25.0},');
});

test.each(["never", "always"])("Last-Event-ID resumes after any event, with twins set to %s", async (twins) => {
  const { rig, client } = await start({ twins });
  rig.define("other");
  await client.call("resources/subscribe", { uri: uriOf("other") });
  const { events } = await client.open();
  await rig.emit("parcels", ["1", "2", "3"]);
  await rig.emit("other", ["4"]);
  rig.listener.onGap("parcels");
  await rig.emit("parcels", ["5", "6"]);
  await expect.poll(() => events.length).toBe(twins === "always" ? 14 : 8);
  expect(new Set(events.map(({ id }) => id)).size).toBe(events.length);
  for (const [at, { id }] of events.slice(0, -1).entries()) {
    const resumed = await client.open(id);
    await expect.poll(() => resumed.events).toEqual(events.slice(at + 1));
  }
  expect(rig.gateway.counters.streams).toBe(1);
});

test("a resume reaches back as far as the replay limit, and is told of a gap past it", async () => {
  const { rig, client } = await start({ replayBytesMax: 3 * 2048 });
  const first = await client.open();
  for (let row = 1; row <= 200; row++) await rig.emit("parcels", [`${row}`]);
  await eventually(() => first.events.length === 200);
  await gists(await client.open(first.events[197]!.id)).toEqual([199, 200]);
  await gists(await client.open(first.events[196]!.id)).toEqual(["gap", "list_changed"]);
  await gists(await client.open()).toEqual(["gap", "list_changed"]);
});

test("a resume leaves out a query that was unsubscribed", async () => {
  const { rig, client } = await start();
  const first = await client.open();
  await rig.emit("parcels", ["1", "2"]);
  await rig.emit("parcels", ["3"]);
  await client.call("resources/unsubscribe", { uri: uriOf("parcels") });
  rig.define("other");
  await gists(first).toEqual([1, 2, 3, "list_changed"]);
  await gists(await client.open(first.events[0]!.id)).toEqual(["list_changed"]);
});

test.each([
  [3, [1, 2, 3]],
  [4, ["gap", 4]],
])("a buffer of three events is given %i", async (count, heard) => {
  const { rig, client } = await start({ bufferBytesMax: 3 * 2048 });
  for (let row = 1; row <= count; row++) await rig.emit("parcels", [`${row}`]);
  await gists(await client.open()).toEqual(heard);
});

test("a stalled client is told of its gap, holds nobody up, and is let go in the end", async () => {
  const { rig, client } = await start({ bufferBytesMax: 1_000_000, sessionIdleMs: 60_000 });
  const [slow, stuck] = [await client.open(), await (await new RawClient(rig.url).join("parcels")).open()];
  const fast = await (await new RawClient(rig.url).join("parcels")).open();
  for (const { response } of [slow, stuck]) response.pause();
  let sent = 0;
  while (rig.log.lines.filter(({ fields }) => fields.audit === "overflow").length < 8) {
    await rig.emit("parcels", [JSON.stringify("x".repeat(300_000))]);
    sent++;
    while (fast.events.length < sent) await once(fast.response, "data");
  }
  expect(fast.heard().map(({ params }) => params._meta[changeKey].index)).toEqual([...Array(sent).keys()]);
  slow.response.resume();
  await eventually(() => slow.events.at(-1)?.id === fast.events.at(-1)?.id);
  const indexes = slow.heard().map(({ params }) => params._meta[changeKey].index);
  expect(indexes.length).toBeLessThan(sent);
  expect(indexes).toContain(undefined);
  for (const [at, index] of indexes.entries()) {
    const before = at === 0 ? -1 : indexes[at - 1];
    if (index !== undefined && before !== undefined) expect(index).toBe(before + 1);
  }
  await rig.clock.advance(60_000);
  expect(rig.gateway.counters.streams).toBe(2);
});

test("changes that nobody wants are not rendered, and the stream is new afterwards", async () => {
  const { rig, client } = await start();
  const stream = await client.open();
  await rig.emit("parcels", ["1"]);
  await client.call("resources/unsubscribe", { uri: uriOf("parcels") });
  const changes = { [Symbol.iterator]: () => expect.unreachable() };
  await rig.listener.onNotices({ queryId: "parcels", sequence: "9", isTemplated: true, changes });
  await client.call("resources/subscribe", { uri: uriOf("parcels") });
  await rig.emit("parcels", ["2"]);
  await gists(stream).toEqual([1, 2]);
  expect(new Set(stream.heard().map(({ params }) => params._meta[changeKey].stream)).size).toBe(2);
});

test("a gap in the middle of an event is told after it", async () => {
  const { rig, client } = await start();
  function* changes() {
    yield { operation: "added", data: "1" } as const;
    rig.listener.onGap("parcels");
    yield { operation: "added", data: "3" } as const;
  }
  await rig.listener.onNotices({ queryId: "parcels", sequence: "9", isTemplated: true, changes: changes() });
  await gists(await client.open()).toEqual([1, 3, "gap"]);
});

test("an open stream gets a heartbeat every 15 seconds", async () => {
  const { rig, client } = await start();
  const stream = await client.open();
  await rig.clock.advance(6 * 60_000);
  await rig.emit("parcels", ["1"]);
  await gists(stream).toEqual([1]);
  expect(stream.comments).toHaveLength(1 + 24);
});

test("a session with no stream lasts for its idle time, and then is 404", async () => {
  const { rig, client } = await start();
  await rig.clock.advance(585_000);
  expect((await client.call("ping")).status).toBe(200);
  await rig.clock.advance(599_999);
  expect(rig.gateway.counters.sessions).toBe(1);
  await rig.clock.advance(1);
  expect((await client.call("ping")).status).toBe(404);
});

test("DELETE ends a session and its stream, and stop leaves no timer", async () => {
  const { rig, client } = await start();
  const ended = once((await client.open()).response, "end");
  expect((await client.send("DELETE")).statusCode).toBe(200);
  await ended;
  for (const method of ["GET", "DELETE"]) expect((await client.send(method)).statusCode).toBe(404);
  expect((await new RawClient(rig.url).call("ping")).status).toBe(400);
  expect(rig.gateway.counters).toMatchObject({ sessions: 0, streams: 0, refusals: { unknown_session: 2 } });
  await new RawClient(rig.url).open();
  await rig.gateway.stop();
  expect([rig.clock.timerCount(), rig.gateway.counters.sessions, rig.gateway.url]).toEqual([0, 0, undefined]);
});

test("a 2024-11-05 session ends with its stream, and an EventSource that comes back is told so", async () => {
  const rig = await startGateway(testScope());
  const { events, response } = await new RawClient(rig.url).open();
  const endpoint = await eventually(() => events[0]);
  response.destroy();
  await eventually(() => rig.gateway.counters.sessions === 0);
  expect((await new RawClient(rig.url + endpoint.data).call("ping")).status).toBe(404);
  expect((await new RawClient(rig.url).open(endpoint.id)).response.statusCode).toBe(404);
});

test("odd query IDs stay text, and one called resources is not told twice", async () => {
  const rig = await startGateway(testScope(), { twins: "always" });
  for (const id of ['a "b"\nc', "resources"]) rig.define(id);
  const stream = await (await new RawClient(rig.url).join(encodeURIComponent('a "b"\nc'), "resources")).open();
  await rig.emit("resources", [{ operation: "updated", data: "1" }]);
  await rig.emit('a "b"\nc', ["2"]);
  await gists(stream).toEqual([1, 2, 2]);
  expect(stream.heard()[2]?.method).toBe('notifications/a "b"\nc/added');
});

test("a 2024-11-05 client that asks and never takes its answers is closed", async () => {
  const rig = await startGateway(testScope(), { bufferBytesMax: 1_000_000 });
  rig.read = async () => ({ texts: [`"${"x".repeat(2_000_000)}"`], sequence: undefined });
  const { events, response } = await new RawClient(rig.url).open();
  const client = new RawClient(rig.url + (await eventually(() => events[0])).data);
  const read = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "resources/read", params: { uri: uriOf("parcels") } });
  const status = async () => (await client.send("POST", {}, read)).resume().statusCode;
  expect(await status()).toBe(202);
  await expect.poll(() => events[1]?.data.length).toBeGreaterThan(2_000_000);
  response.pause();
  await eventually(async () => (await status()) === 404);
  expect(rig.log.lines.map(({ fields }) => fields)).toContainEqual(
    expect.objectContaining({ audit: "close", reason: "stalled" }),
  );
});
