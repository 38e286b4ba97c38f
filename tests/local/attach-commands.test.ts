import { createAgent } from "drasi-agent-router/consumer";
import { createLiveClient } from "drasi-agent-router/mcp-client";
import { embedded } from "drasi-agent-router/runtime";
import { join } from "node:path";
import { expect, test } from "vitest";
import { added, mockDrasiServer } from "../support/drasi-server.ts";
import { spawnCommand, testScope } from "../support/index.ts";
import { connectV1, launchReaction, queryFolder } from "../support/mcp-reaction.ts";

const patiently = { timeout: 20_000 };
const rows = (text) => `{"success":true,"data":[${text}],"error":null}`;

async function setUp(file) {
  const scope = testScope();
  const server = await mockDrasiServer(scope);
  const path = join(scope.directory(), "drasi.db");
  const args = ["--embedded", path, "--queries", queryFolder(scope, { q: file }), "--drasi-server", server.url];
  return { scope, server, path, args };
}

test("serve wakes an agent on a Drasi Server's change, and stops cleanly", async () => {
  const { scope, server, path, args } = await setUp("title: T\ndescription: D\n");
  const child = spawnCommand(scope, { args: ["serve", "--port", "0", ...args] });
  const { url } = JSON.parse(await child.waitForLine("The router is ready."));
  const woken = [];
  const agent = createAgent({
    routerId: "local/router",
    subscriber: { namespace: "local", app_id: "depot", agent_name: "A" },
    backend: embedded({ path, routerUrl: url }),
    subscriptions: { q: {} },
    onWake: ({ changes }) => void woken.push(...changes.map(({ after }) => after)),
  });
  scope.defer(() => agent.stop());
  await agent.start();
  await server.send(1, added('{"id":9007199254740993}'));
  await expect.poll(() => woken, patiently).toEqual([{ id: 9007199254740993n }]);
  expect(await child.kill("SIGTERM")).toEqual({ code: 0, signal: null });
});

test("mcp-reaction reads /results, passes changes on, and tells clients of an outage that is not replayed", async () => {
  const { scope, server, args } = await setUp("redact: [phone]\n");
  const { child, url, eventsUrl } = await launchReaction(scope, ["--events-port", "0", ...args]);
  await child.waitForLine("Attached");
  const { client, heard, read } = await connectV1(scope, url);
  await client.subscribeResource({ uri: "drasi://query/q" });
  server.results = rows('{"id":9007199254740993,"kg":25.0,"phone":"PRIVATE"}');
  expect(await read("q")).toBe('[{"id":9007199254740993,"kg":25.0}]');
  for (const bad of ['{"success":false,"data":null,"error":"PRIVATE"}', rows("7"), rows("{}").slice(0, -3), "[]"]) {
    server.results = bad;
    await expect(read("q")).rejects.toThrow(/Could not read the rows: .*Drasi Server/);
  }
  await server.send(1, '{"type":"aggregation","before":null,"after":{"n":1,"phone":"PRIVATE"}}');
  const told = () => heard.map(({ data, _meta }) => data ?? _meta["drasi-agent-router/change"].gap);
  await expect.poll(told, patiently).toEqual([{ before: null, after: { n: 1 } }]);
  server.hangUp();
  await expect.poll(() => told().slice(1), patiently).toEqual([true]);
  const page = await (await fetch(`${eventsUrl}/metrics`)).text();
  expect(page).toContain('drasi_attach_connected{query="q"} 1\n');
  expect(page).toContain('drasi_attach_gaps_total{query="q"} 1\n');
  expect(await child.kill("SIGTERM")).toEqual({ code: 0, signal: null });
  expect(child.output).not.toContain("PRIVATE");
});

test("the live client finds a change that was made while the stream was shut", async () => {
  const { scope, server, args } = await setUp("");
  const { child, url } = await launchReaction(scope, ["--events-port", "0", ...args]);
  await child.waitForLine("Attached");
  const seen = [];
  const client = createLiveClient({ url, queries: { q: { key: "id" } }, onAdded: (_, { id }) => void seen.push(id) });
  scope.defer(() => client.close());
  await client.start();
  await client.subscribe("q");
  server.status = 503;
  server.hangUp();
  await child.waitForLine("Could not attach");
  server.results = rows('{"id":2}');
  server.status = undefined;
  await expect.poll(() => seen, patiently).toEqual([2]);
});

test.each([
  ["serve", false, {}, "--drasi-server needs --embedded"],
  ["mcp-reaction", true, { ROWS_FROM: "view-service" }, "Rows come from the Drasi Server"],
])("%s refuses settings that do not go together", async (command, isEmbedded, env, message) => {
  const { scope, args } = await setUp("");
  const child = spawnCommand(scope, { args: [command, ...args.slice(isEmbedded ? 0 : 2)], env });
  expect((await child.exited).code).toBeGreaterThan(0);
  expect(child.stderr).toContain(message);
});
