import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createLiveClient } from "drasi-agent-router/mcp-client";
import { expect, test } from "vitest";
import { recordingLogger } from "../../packages/runtime/src/testing/index.ts";
import { eventually, repositoryRoot, spawnCommand, testScope } from "../support/index.ts";
import { connectV1, launchReaction, queryFolder } from "../support/mcp-reaction.ts";

const cli = (args, env = {}) => spawnCommand(testScope(), { args, env });
const emit = async ({ eventsUrl }, ...args) =>
  expect((await cli(["emit", "--url", eventsUrl, ...args]).exited).code).toBe(0);
const onFile = (scope) => ["--embedded", join(scope.directory(), "live.db"), "--events-port", "0"];

test("a newcomer emits a row, hears of it and reads it, and kill -9 loses nothing", async () => {
  const scope = testScope();
  const args = onFile(scope);
  const first = await launchReaction(scope, args, { LOG_LEVEL: "debug" });
  const { client, heard, read } = await connectV1(scope, first.url);
  await client.subscribeResource({ uri: "drasi://query/late-parcels" });
  expect(await read("late-parcels")).toBe("[]");
  const row = '{"depot":"PRIVATE","kg":25.0,"parcelId":9007199254740993}';
  await emit(first, "--query", "late-parcels", "--after", row);
  await expect.poll(() => heard).toMatchObject([{ operation: "added", data: { depot: "PRIVATE" } }]);
  await first.child.kill("SIGKILL");
  expect(first.child.output).not.toContain("PRIVATE");

  const second = await launchReaction(scope, args);
  const again = await connectV1(scope, second.url);
  expect(await again.read("late-parcels")).toBe(`[${row}]`);
  await emit(second, "--file", join(repositoryRoot, "samples/drasi-events.jsonl"));
  expect(JSON.parse(await again.read("late-parcels")).map(({ parcelId }) => parcelId)).toEqual([103, 101]);
  expect(JSON.parse(await again.read("late-by-depot")).map(({ depot, parcels }) => [depot, parcels])).toEqual([
    ["Hull", 0],
    ["York", 4],
  ]);
  expect(await second.child.kill("SIGTERM")).toEqual({ code: 0, signal: null });
});

test("emit fails for a row that is not there, and reads go on", async () => {
  const scope = testScope();
  const reaction = await launchReaction(scope, onFile(scope));
  const { read } = await connectV1(scope, reaction.url);
  await emit(reaction, "--query", "late-parcels", "--after", '{"id":1,"a":2.0}');
  const inexact = cli(["emit", "--url", reaction.eventsUrl, "--query", "late-parcels", "--before", '{"id":1}']);
  expect([(await inexact.exited).code, inexact.output]).toEqual([1, expect.stringContaining("dropped")]);
  await reaction.child.waitForLine("a row that the query does not have");
  expect(await read("late-parcels")).toBe('[{"a":2.0,"id":1}]');
  await emit(reaction, "--query", "late-parcels", "--before", '{"id":1,"a":2}');
  expect(await read("late-parcels")).toBe("[]");
});

test("LISTEN_ADDRESS moves the events listener and its metrics, and not MCP", async () => {
  const scope = testScope();
  const { url, eventsUrl } = await launchReaction(scope, onFile(scope), { LISTEN_ADDRESS: "127.0.0.2" });
  expect([url, eventsUrl].map((each) => new URL(each).hostname)).toEqual(["127.0.0.1", "127.0.0.2"]);
  expect(await (await fetch(`${eventsUrl}/metrics`)).text()).toContain("drasi_mcp_sessions 0");
});

test("a client that is given /mcp is told to try /", async () => {
  const scope = testScope();
  const { url } = await launchReaction(scope, onFile(scope));
  const client = createLiveClient({ url: new URL("/mcp", url), store: false, log: recordingLogger() });
  scope.defer(() => client.close());
  await client.start();
  await expect(client.discover()).rejects.toMatchObject({
    code: "unsupported",
    message: expect.stringContaining('"/"'),
  });
});

test("query files may be empty, and are followed while it runs", async () => {
  const scope = testScope();
  const folder = queryFolder(scope, { people: "", old: "\uFEFFTitle: Old\r\n" });
  const reaction = await launchReaction(scope, [...onFile(scope), "--queries", folder]);
  const { client, read } = await connectV1(scope, reaction.url);
  const titles = async () => (await client.listResources()).resources.map(({ title }) => title);
  expect(await titles()).toEqual(["Old", "people"]);
  await emit(reaction, "--query", "people", "--after", '{"name": "Ann", "phone": "555"}');

  writeFileSync(join(folder, "people"), "added:\n  template: '{{#if after}}'\n");
  await reaction.child.waitForLine("Could not reload the query files");
  expect(await read("people")).toBe('[{"name":"Ann","phone":"555"}]');
  writeFileSync(join(folder, "people"), "redact: [phone]\n");
  writeFileSync(join(folder, "vans"), "");
  rmSync(join(folder, "old"));
  await eventually(async () => String(await titles()) === "people,vans");
  expect(await read("people")).toBe('[{"name":"Ann"}]');
  await emit(reaction, "--query", "vans", "--after", '{"id": 1}');
  expect(await read("vans")).toBe('[{"id":1}]');
});

test.each([
  ["added:\n  template: '{\"a\": {{after.a}},}'\n", {}, /vans" is not valid: added.template does not give JSON/],
  ["", { ROWS_FROM: "cache" }, /ROWS_FROM must be view-service or events/],
  ["", { VIEW_SERVICE_URL: "views" }, /VIEW_SERVICE_URL must be a plain http or https URL/],
  ["", { READ_BYTES_MAX: "16Mi" }, /READ_BYTES_MAX must be a whole number/],
  ["", { PubsubName: undefined }, /PubsubName is not set.*--embedded/],
  ["", { ROWS_FROM: "events" }, /StateStoreName is not set/],
])("%j with %j stops the start with one message", async (vans, env, message) => {
  const child = cli(["mcp-reaction"], {
    PubsubName: "in",
    QueryConfigPath: queryFolder(testScope(), { vans }),
    ...env,
  });
  expect([(await child.exited).code, child.lines()]).toEqual([2, [expect.stringMatching(message)]]);
});
