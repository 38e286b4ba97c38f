// The samples are what a release really stored. If a test here fails, mend the code: users hold such documents.
import { copyFileSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { createAgent } from "@drasi-agent-router/consumer";
import { StoredAgents } from "@drasi-agent-router/consumer/stored-agents";
import { agentInboxTopic, decodeJson } from "@drasi-agent-router/contracts";
import { createMcpReaction } from "@drasi-agent-router/mcp-reaction";
import { createRouter } from "@drasi-agent-router/router";
import { manualClock, memoryWorld, recordingLogger } from "@drasi-agent-router/runtime/testing";
import { createLiveClient } from "drasi-agent-router/mcp-client";
import { embedded } from "drasi-agent-router/runtime";
import { expect, onTestFinished, test, vi } from "vitest";
import { WebhookStore } from "../../apps/mcp-reaction/src/gateway/events/webhook-store.ts";
import { decodeDocument } from "../../packages/runtime/src/storage/document-format.ts";
import { mockViewService, readRows, rowsClient } from "../support/current-rows.ts";
import { added, mockDrasiServer } from "../support/drasi-server.ts";
import { eventually, repositoryRoot, testScope } from "../support/index.ts";
import { sqliteFile } from "../support/sqlite-source.ts";
import { absent, historyScene, notes, packedEvent, queries, routerId, sqlScene, subscriber } from "./scene.ts";
import { openInMemory } from "./wake-checks.ts";

vi.mock("../../packages/runtime/src/storage/document-format.ts", { spy: true });

const sample = (name) => join(import.meta.dirname, "0.1.0", name);
const sqlSample = "../sql-source/router.json";
const webhookSample = "../webhooks/mcp-reaction.json";
const gapSample = "../gaps/router-and-agent.json";
const attachSample = "../drasi-server/router.json";
const rowsSample = "../current-rows/router.json";
const profileSample = "../profiles/agent.json";
const historySample = "../history/router.json";
const waitingRows = [
  { id: 3, weight: 9007199254740993n, note: notes.short },
  { id: 4, note: notes.segment },
  { id: 5, note: notes.parts },
];

function copyOf(name) {
  const path = join(testScope().directory(), name);
  copyFileSync(sample(name), path);
  return path;
}

async function worldOf(name) {
  const { savedAt, documents } = JSON.parse(readFileSync(sample(name), "utf8"));
  const clock = manualClock(savedAt);
  const world = memoryWorld({ clock });
  for (const [key, text] of Object.entries(documents)) await world.state.put(key, text, undefined);
  return { clock, world };
}

async function all(items) {
  const found = [];
  for await (const item of items) found.push(item);
  return found;
}

async function openRouter() {
  const { clock, world } = await worldOf("router-and-agent.json");
  const backend = world.backend();
  const router = createRouter({ routerId, backend, queries, replicas: true });
  await clock.until(router.start());
  const get = async (url) => JSON.parse((await clock.until(backend.request({ method: "GET", url }))).body);
  return { clock, world, router, get };
}

async function routerKeepsAll() {
  const { clock, world, get } = await openRouter();
  const { rules } = await get("/admin/rules");
  expect(rules).toHaveLength(2);
  for (const each of [subscriber, absent])
    expect(rules).toContainEqual(expect.objectContaining({ query_id: "parcels", operations: ["i"], subscriber: each }));

  const drained = () => world.messages(agentInboxTopic(routerId, absent)).map((text) => decodeJson(text).data);
  await clock.until(() => drained().length === 3);
  expect(drained().map(({ event }) => event.payload.after)).toEqual(waitingRows);
  const numbers = world.messages(agentInboxTopic(routerId, absent)).map((text) => JSON.parse(text).drasidelivery);
  expect(numbers.map((each) => each.split("-").at(-1))).toEqual(["1", "2", "3"]);
  expect(drained()[0]).toMatchObject({ subscriptionIncarnation: "absent-1", eventId: "drasi:v1:parcels:3:i:0" });

  const originals = [];
  for (const { id } of (await get("/admin/dead-letters")).dead_letters)
    originals.push(JSON.parse((await get(`/admin/dead-letters/show?id=${encodeURIComponent(id)}`)).original).data);
  expect(originals).toHaveLength(2);
  expect(originals).toContain("not a packed event");
  expect(originals.find(({ event }) => event).event.payload.after).toEqual({ id: 2, note: notes.short });
}

async function agentKeepsAll() {
  const { clock, world, router } = await openRouter();
  const [wakes, log] = [[], recordingLogger()];
  const backend = world.backend({ router: (call) => router.callTool(call.tool, call.arguments) });
  const agent = createAgent({ routerId, subscriber, backend, log, onWake: (wake) => void wakes.push(wake) });
  await clock.until(agent.start());
  expect(await agent.listSubscriptions()).toMatchObject([
    { queryId: "parcels", operations: ["i"], instructions: "Tell the depot.", key: ["id"], status: "active" },
  ]);
  expect(await agent.status()).toMatchObject({
    admitted: 5,
    waiting: 3,
    paused: true,
    counts: { handled: 1, dead: 1 },
  });
  expect(await all(agent.audit())).toMatchObject([
    { eventIds: ["drasi:v1:parcels:1:i:0"], columns: ["id"], result: "finished" },
    { eventIds: ["drasi:v1:parcels:2:i:0"], columns: ["id", "note"], result: "failed" },
    { eventIds: ["drasi:v1:parcels:3:i:0"], columns: ["id", "note", "weight"], result: "postponed" },
  ]);
  const letters = await all(agent.deadLetters());
  expect(letters).toMatchObject([{ queryId: "parcels", eventId: "drasi:v1:parcels:2:i:0" }]);
  expect(JSON.parse(letters[0].original).data.event.payload.after).toEqual({ id: 2, note: notes.short });
  expect((await clock.until(agent.explain({ queryId: "parcels", key: { id: 1 } }))).changes).toMatchObject([
    { eventId: "drasi:v1:parcels:1:i:0", reason: "done" },
  ]);

  // Only its stored fingerprint can show that this change has been handled before.
  await world.publisher.publish("parcels-results", packedEvent(1, [{ id: 1 }]), { timeoutMs: 1000 });
  await clock.until(agent.resume());
  const isDone = async () => agent.status().then(({ admitted, waiting }) => admitted === 6 && waiting === 0);
  await clock.until(isDone, { withinMs: 3_600_000 });
  expect((await agent.status()).counts.duplicate).toBe(1);
  const [third, fourth, fifth] = waitingRows;
  // The third had asked to be woken later, and its wait still holds.
  expect(wakes.flatMap(({ changes }) => changes.map(({ after }) => after))).toEqual([fourth, fifth, third]);
}

async function liveResultsKeepAll() {
  const { world } = await worldOf("mcp-reaction.json");
  const gateway = { host: "127.0.0.1", port: 0 };
  const reaction = createMcpReaction({ backend: world.backend(), queries: { parcels: {} }, gateway });
  onTestFinished(() => reaction.stop());
  await reaction.start();
  const client = createLiveClient({ url: reaction.url, store: copyOf("mcp-client.json") });
  onTestFinished(() => client.close());
  await client.start();
  await eventually(() => client.status().state === "connected");
  expect(client.status()).toMatchObject({ connections: 2, subscriptions: [{ queryId: "parcels" }] });
  expect((await client.read("parcels")).rows).toEqual([
    { id: 1, note: notes.page },
    { id: 2, note: notes.short },
  ]);
}

async function sqlSourceKeepsAll() {
  const { clock, world } = await worldOf(sqlSample);
  const { path } = sqliteFile(
    testScope(),
    `${sqlScene.setUp} ${sqlScene.update} UPDATE parcels SET note = 'lost' WHERE id = 1`,
  );
  const router = createRouter({ routerId, backend: world.backend(), queries: sqlScene.queries, database: path });
  await clock.advance(60_000);
  await router.start();
  const sent = () => world.messages(agentInboxTopic(routerId, subscriber)).map((text) => JSON.parse(text).data.event);
  await eventually(() => sent().length === 2 || clock.advance(100).then(() => false));
  await clock.until(router.stop());
  expect(sent()).toMatchObject([
    { seq: 1, payload: { before: { id: 2, note: notes.short }, after: { id: 2, note: "late" } } },
    { seq: 2, payload: { before: { id: 1, note: notes.page }, after: { id: 1, note: "lost" } } },
  ]);
}

async function gapsKeepAll() {
  const { clock, world } = await worldOf(gapSample);
  const router = createRouter({ routerId, backend: world.backend(), queries });
  await clock.until(router.start());
  const [woken, announced] = [[], []];
  const agent = createAgent({
    routerId,
    subscriber,
    backend: world.backend({ router: (call) => router.callTool(call.tool, call.arguments) }),
    log: recordingLogger(),
    onWake: ({ changes }) => woken.push(...changes.map(({ after }) => after)),
    onGap: (gap) => announced.push(gap),
  });
  await clock.until(agent.start());
  await clock.advance(300_000);
  const around = (sequence) => ({ missed: 1, previous: { sequence: sequence - 1 }, next: { sequence: sequence + 1 } });
  expect((await agent.status()).gaps).toMatchObject({ count: 2, latest: [around(2), around(4)] });
  expect([announced, woken]).toMatchObject([[around(4)], [{ id: 6, note: notes.short }]]);
}

async function attachmentKeepsAll() {
  const { clock, world } = await worldOf(attachSample);
  const server = await mockDrasiServer(testScope());
  const router = createRouter({ routerId, backend: world.backend(), queries, drasiServer: server.url });
  await clock.until(router.start());
  // Both predate this attach, so only the stored position can show that the second is new.
  server.now = () => clock.now() - 1_000;
  for (const id of [7, 8]) await server.send(id, added(`{"id":${id}}`), "parcels");
  const sent = () =>
    world.messages(agentInboxTopic(routerId, subscriber)).map((text) => JSON.parse(text).data.event.seq);
  await expect.poll(sent, { timeout: 10_000 }).toEqual([8]);
  await clock.until(router.stop());
}

async function currentRowsKeepAll() {
  const { clock, world } = await worldOf(rowsSample);
  const [client, view] = [rowsClient(world.backend()), await mockViewService(testScope())];
  await clock.until(createRouter({ routerId, backend: world.backend(), queries, keepRows: true }).start());
  expect(await readRows(client, { queryId: "parcels" })).toEqual([`{"id":7,"note":"${notes.short}"}`]);
  await clock.until(createRouter({ routerId, backend: world.backend(), queries, viewService: view.address }).start());
  view.sequence = 6;
  const reading = client.page({ queryId: "parcels" });
  await eventually(() => view.reads > 0);
  view.sequence = 7;
  await eventually(() => clock.advance(50).then(() => view.reads > 1));
  expect((await reading).sequence).toBe(7);
}

test("a router has its kept rows, and waits for the view service to reach what it had routed", currentRowsKeepAll);
test("an attached router has its position, and skips what it had routed", attachmentKeepsAll);
test("an agent has its gap and reports its open hole, and the router drains an outbox with headings", gapsKeepAll);
test("a SQL query has its rows, and routes the event that it had only stored", sqlSourceKeepsAll);
test("a router has its rules, drains its held deliveries and shows its dead letters", routerKeepsAll);
test("an agent has its intents and records, knows a duplicate, and wakes on what was waiting", agentKeepsAll);
test("the MCP reaction has its rows, and the client its subscriptions", liveResultsKeepAll);

test("an embedded file gives up the change in its journal, and the event in its topic", async () => {
  const backend = embedded({ path: copyOf("embedded.sqlite") });
  onTestFinished(() => backend.close());
  const woken = [];
  const onWake = ({ instructions, changes }) => woken.push(...changes.map(({ after }) => [instructions, after]));
  const agent = createAgent({ routerId, subscriber, backend, onWake });
  await createRouter({ routerId, backend, queries }).start();
  await agent.start();
  await agent.resume();
  await eventually(() => woken.length === 2);
  await agent.stop();
  expect(woken).toEqual([
    ["Tell the depot.", { id: 1, note: "in the journal" }],
    ["Tell the depot.", { id: 2, note: "in a topic" }],
  ]);
});

/** Each format's name with each of its versions. A bounded log's owner gives its name, and all such logs share one version. */
function formatsInSource() {
  const sources = ["apps", "packages"]
    .flatMap((group) =>
      readdirSync(join(repositoryRoot, group)).map((name) => join(repositoryRoot, group, name, "src")),
    )
    .flatMap((folder) => readdirSync(folder, { recursive: true }).map((path) => join(folder, path)))
    .filter((path) => /(?<!\.test|\.suite)\.ts$/.test(path));
  const text = sources.map((path) => readFileSync(path, "utf8")).join("\n");
  const found = (pattern) => [...text.matchAll(pattern)].map(([, ...groups]) => groups.join(" "));
  const named = found(/\bname: "([^"]+)",\s+version: (\d+),/g);
  const [logVersion] = found(/\{ name, version: (\d+),/g);
  const logs = found(/new BoundedLog\(\{[^}]*\bname: "([^"]+)"/g).map((name) => `${name} ${logVersion}`);
  expect(found(/\bversion: \d/g), "A format is declared in a way that is not read here").toHaveLength(named.length + 1);
  expect(found(/new BoundedLog\(/g)).toHaveLength(logs.length);
  const withEarlier = (format) => {
    const [, name, version] = /(.*) (\d+)/.exec(format);
    return Array.from({ length: Number(version) }, (_, index) => `${name} ${index + 1}`);
  };
  return [...named, ...logs].flatMap(withEarlier).sort();
}

/** It is only loaded, since a reaction would call the sample's URL. */
async function webhookKeepsAll() {
  const store = new WebhookStore((await worldOf(webhookSample)).world.backend(), recordingLogger());
  await store.load();
  const record = { principal: "sample", name: "parcels", arguments: { where: "after.id > 1" } };
  expect([...store.all.values()]).toMatchObject([{ record, grants: ["sample"], cursor: expect.any(String) }]);
}

test("a webhook subscription keeps its principal, arguments and cursor", webhookKeepsAll);

async function historyKeepsAll() {
  const { clock, world } = await worldOf(historySample);
  const backend = world.backend();
  await clock.until(createRouter({ routerId, backend, queries: historyScene.queries }).start());
  const post = async (url, fields) => {
    const body = JSON.stringify({ query_id: "parcels", ...fields });
    return JSON.parse((await backend.request({ method: "POST", url, body })).body);
  };
  const { changes } = await post("/admin/history");
  expect(changes.map(({ after }) => JSON.parse(after))).toEqual(historyScene.rows);
  const { agents } = await post("/admin/explain", { key: { id: 0 } });
  expect(agents).toMatchObject([{ reason: "published", operations_now: [] }]);
}

test("a history keeps its rows, and who was sent them", historyKeepsAll);

async function profileKeepsAll() {
  const backend = embedded({ path: join(testScope().directory(), "drasi.db") });
  onTestFinished(() => backend.close());
  const { documents } = JSON.parse(readFileSync(sample(profileSample), "utf8"));
  for (const [key, text] of Object.entries(documents)) await backend.state.put(key, text, undefined);
  const stored = new StoredAgents({ backend, index: backend.stateIndex, routerId });
  expect(await stored.list([])).toMatchObject([{ name: "apps/depot/Dispatcher", isRunning: false }]);
  const { body } = await stored.request("apps/depot/Dispatcher", {
    method: "GET",
    url: "/admin/settings?query_id=parcels",
  });
  expect(JSON.parse(body)).toMatchObject({ pacing: { wakesMax: 7 }, subscription: { key: ["id"] } });
}

test("an agent's profile keeps its name and its options", profileKeepsAll);

test("every format in the source is read from a sample", async () => {
  decodeDocument.mockClear();
  for (const open of [
    routerKeepsAll,
    agentKeepsAll,
    liveResultsKeepAll,
    sqlSourceKeepsAll,
    webhookKeepsAll,
    gapsKeepAll,
    attachmentKeepsAll,
    currentRowsKeepAll,
    historyKeepsAll,
    profileKeepsAll,
  ])
    await open();
  const { clock, sample: lanes } = await openInMemory("lanes/outage-memory.json.gz", {});
  // Its packs are read once the lease of the process that wrote it has run out.
  await clock.advance(11_000);
  // What today's code wrote and then read back does not count. A dead letter's heading is a line inside a document.
  const later = [gapSample, attachSample, sqlSample, rowsSample, historySample, webhookSample, profileSample];
  const stored = ["router-and-agent.json", "mcp-reaction.json", ...later].flatMap((name) =>
    Object.values(JSON.parse(readFileSync(sample(name), "utf8")).documents),
  );
  stored.push(...Object.values(lanes.documents), readFileSync(sample("mcp-client.json"), "utf8").trim());
  const isSampled = (text) => stored.some((each) => each === text || each.includes(JSON.stringify(text).slice(1, -1)));
  const read = decodeDocument.mock.calls
    .filter(([, , text]) => isSampled(text))
    .map(([{ name }, , text]) => `${name} ${JSON.parse(text).format_version}`);
  expect([...new Set<string>(read)].sort()).toEqual(formatsInSource());
});
