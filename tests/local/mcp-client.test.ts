import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import * as mcp from "@modelcontextprotocol/sdk/types.js";
import { encodeJson } from "drasi-agent-router/contracts";
import { expect, test } from "vitest";
import { eventRoute, wrapPackedEvent } from "../../packages/reaction/src/index.ts";
import { seededRandom } from "../../packages/runtime/src/testing/index.ts";
import { systemClock } from "../../packages/runtime/src/index.ts";
import { eventually, freePort, repositoryRoot, spawnCommand, spawnSource, testScope } from "../support/index.ts";
import { liveRig } from "../support/scripted-reaction.ts";

const queryId = "late-parcels";
const sorted = (rows) => [...rows].map((row) => encodeJson(row, { sortKeys: true })).sort();

/** The real command, which comes back on the same ports and file. */
async function reaction(scope) {
  const [port, eventsPort, path] = [await freePort(), await freePort(), join(scope.directory(), "live.db")];
  const args = ["mcp-reaction", "--embedded", path, "--port", `${port}`, "--events-port", `${eventsPort}`];
  let [child, sequence] = [undefined, 0];
  const start = () => (child = spawnCommand(scope, { args })).waitForLine("is ready");
  await start();
  return {
    url: `http://127.0.0.1:${port}/`,
    start,
    kill: () => child.kill("SIGKILL"),
    /** Sends the event until it is acknowledged, as a broker would. */
    publish(results) {
      const empty = { addedResults: [], updatedResults: [], deletedResults: [] };
      const json = encodeJson({
        kind: "change",
        queryId,
        sequence: ++sequence,
        sourceTimeMs: sequence,
        ...empty,
        ...results,
      });
      const body = wrapPackedEvent({ id: `${sequence}`, queryId, json });
      const request = { method: "POST", headers: { "content-type": "application/cloudevents+json" }, body };
      const url = `http://127.0.0.1:${eventsPort}${eventRoute(queryId)}`;
      return eventually(async () => (await (await fetch(url, request)).json()).status === "SUCCESS");
    },
  };
}

test("the server is killed twice under a stream of changes, and the rows end true, with the gaps reported", async () => {
  const server = await reaction(testScope());
  const [truth, mirror, random] = [new Map(), new Map(), seededRandom(6)];
  let [reconstructed, isCutOff] = [0, false];
  const noting = (apply) => (_, data, info) => (apply(data), (reconstructed += Number(info.reconstructed)));
  const { client, heard } = await liveRig({
    url: server.url,
    fetch: (url, init) => (isCutOff ? Promise.reject(new TypeError()) : fetch(url, init)),
    clock: systemClock,
    limits: { reconnectInitialMs: 50, reconnectMaxMs: 200, readLagMs: 200 },
    queries: { [queryId]: { key: "parcelId" } },
    onAdded: noting((row) => mirror.set(row.parcelId, row)),
    onUpdated: noting(({ after }) => mirror.set(after.parcelId, after)),
    onDeleted: noting((row) => mirror.delete(row.parcelId)),
  });
  await client.subscribe(queryId);

  for (let step = 0; step < 300; step++) {
    const after = { parcelId: 9007199254740993n + BigInt(Math.floor(random() * 40)), step };
    const before = truth.get(after.parcelId);
    const isDelete = before && random() < 0.3;
    if (isDelete) truth.delete(after.parcelId);
    else truth.set(after.parcelId, after);
    const published = server.publish(
      isDelete
        ? { deletedResults: [before] }
        : before
          ? { updatedResults: [{ before, after }] }
          : { addedResults: [after] },
    );
    if (step === 100 || step === 200) {
      await eventually(() => !client.cached(queryId).stale);
      // The first time, the client is kept away for 30 changes, so that some are certain to be missed.
      isCutOff = step === 100;
      await server.kill();
      await eventually(() => client.cached(queryId).stale);
      await server.start();
    }
    if (step === 130) isCutOff = false;
    await published;
  }

  const held = () => [sorted(client.cached(queryId).rows), sorted(mirror.values()), client.cached(queryId).stale];
  await expect.poll(held, { timeout: 20_000 }).toEqual([sorted(truth.values()), sorted(truth.values()), false]);
  expect(heard.filter(([, , reason]) => reason === "disconnected")).toHaveLength(2);
  expect(reconstructed).toBeGreaterThan(0);
}, 120_000);

/** Stops at each ping until the server has answered, since the answer takes no time on the clock. */
async function idleForSixMinutes({ clock }) {
  for (let ping = 0; ping < 8; ping++) {
    const dueMs = clock.now() + 45_000;
    let isArmed = false;
    const { setTimer } = clock;
    clock.setTimer = (delayMs, callback) => (
      (isArmed ||= clock.now() === dueMs && delayMs === 45_000), setTimer(delayMs, callback)
    );
    await clock.advance(45_000);
    await eventually(() => isArmed);
    clock.setTimer = setTimer;
  }
}

/** With the first read's confirmation out of the way of the stepped clock. */
async function idleRig(url, options) {
  const rig = await liveRig({ url, fetch: undefined, limits: { readLagMs: 3_600_000 }, ...options });
  await rig.client.subscribe(queryId);
  return rig;
}

test("a stream that is idle for six simulated minutes still delivers", async () => {
  process.env.MCP_HEARTBEAT_MS = "3600000";
  const server = await reaction(testScope()).finally(() => delete process.env.MCP_HEARTBEAT_MS);
  const rig = await idleRig(server.url);
  await idleForSixMinutes(rig);
  await server.publish({ addedResults: [{ parcelId: 1 }] });
  await expect.poll(() => rig.heard).toEqual([["added", queryId, { parcelId: 1 }]]);
  expect(rig.client.status().connections).toBe(1);
});

/** Like Drasi's own reaction: the v1 SDK with sessions, templated data, and no `_meta`. */
async function drasiLike(scope) {
  const uri = `drasi://query/${queryId}`;
  const state = { rows: "[]", pings: 0, sessions: new Map(), subscribers: new Set() };
  async function open() {
    const server = new Server({ name: "drasi", version: "1" }, { capabilities: { resources: { subscribe: true } } });
    server.setRequestHandler(mcp.PingRequestSchema, () => (state.pings++, {}));
    server.setRequestHandler(mcp.ListResourcesRequestSchema, () => ({ resources: [{ uri, name: queryId }] }));
    server.setRequestHandler(mcp.ReadResourceRequestSchema, () => ({ contents: [{ uri, text: state.rows }] }));
    server.setRequestHandler(mcp.SubscribeRequestSchema, () => (state.subscribers.add(server), {}));
    server.onclose = () => state.subscribers.delete(server);
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      keepAliveMs: 0,
      onsessioninitialized: (id) => void state.sessions.set(id, transport),
    });
    await server.connect(transport);
    return transport;
  }
  const http = createServer((request, response) => {
    const id = request.headers["mcp-session-id"];
    if (id && !state.sessions.has(id)) response.writeHead(400).end();
    else
      void Promise.resolve(id ? state.sessions.get(id) : open()).then((each) => each.handleRequest(request, response));
  });
  await once(http.listen(0, "127.0.0.1"), "listening");
  scope.defer(() => http.close().closeAllConnections());
  const notify = (operation, data) =>
    Promise.all(
      [...state.subscribers].map(async (server) => {
        await server.notification({
          method: `notifications/${queryId}/${operation}`,
          params: { uri, operation, data },
        });
        await server.notification({ method: "notifications/resources/updated", params: { uri, operation, data } });
      }),
    );
  return { url: `http://127.0.0.1:${http.address().port}/`, state, notify };
}

test("a server like Drasi's own is pinged when silent, and is caught up with when it forgets the session", async () => {
  const { url, state, notify } = await drasiLike(testScope());
  const rig = await idleRig(url, { queries: { [queryId]: { key: "id" } } });
  const { client, clock, heard } = rig;
  await idleForSixMinutes(rig);
  expect([state.pings, client.status().connections]).toEqual([8, 1]);

  state.rows = '[{"id":9007199254740993}]';
  await notify("added", { type: "item_added" });
  await expect.poll(() => heard).toEqual([["added", queryId, { type: "item_added" }]]);
  expect(client.cached(queryId)).toEqual({ rows: [], stale: true });
  expect((await client.read(queryId)).rows).toEqual([{ id: 9007199254740993n }]);

  state.sessions.clear();
  state.rows = "[]";
  await clock.advance(45_000);
  await eventually(() => client.status().state === "waiting");
  await clock.advance(1_000);
  await eventually(async () => (await clock.advance(10), heard.length > 2));
  expect(heard.slice(1)).toEqual([
    ["gap", queryId, "disconnected"],
    ["deleted", queryId, { id: 9007199254740993n }, "reconstructed"],
  ]);
});

test("the manual's example is the file's, hears a change, and ends on an interrupt", async () => {
  const read = (path) => readFileSync(join(repositoryRoot, path), "utf8");
  expect(read("docs/guides/follow-live-results.md")).toContain(read("examples/live-client.ts"));
  const scope = testScope();
  const server = await reaction(scope);
  const example = spawnSource(scope, "examples/live-client.ts", {
    cwd: scope.directory(),
    env: { MCP_URL: server.url },
  });
  await example.waitForLine("Late now: { rows: [], stale: false }");
  await server.publish({ addedResults: [{ parcelId: 7 }] });
  await example.waitForLine("added late-parcels { parcelId: 7 }");
  expect(await example.kill("SIGINT")).toEqual({ code: 0, signal: null });
});
