import { createRequire } from "node:module";
import { join } from "node:path";
import { encodeJson } from "@drasi-agent-router/contracts";
import { createAgent } from "drasi-agent-router/consumer";
import { embedded } from "drasi-agent-router/runtime";
import { beforeAll, describe, expect, test, vi } from "vitest";
import { mockDrasiServer } from "../support/drasi-server.ts";
import { Child, eventually, spawnCommand, spawnSource, suiteScope, testScope } from "../support/index.ts";
import { connectV1, launchReaction, queryFolder } from "../support/mcp-reaction.ts";
import { operated } from "../support/operated-router.ts";

const engineName = "@drasi/lib-linux-x64-gnu";
const suite = suiteScope();
let folder;

// It is no dependency of ours, since it installs only on x64 Linux.
beforeAll(async () => {
  folder = suite.directory();
  const args = ["install", "--prefix", folder, "--ignore-scripts", "--no-audit", `${engineName}@0.2.2`];
  const npm = new Child(suite, "npm", { args });
  if ((await npm.exited).code !== 0) throw new Error(`Could not install Drasi's engine.\n${npm.output}`);
  vi.stubEnv("RUST_LOG", "error");
});

test("the example's Cypher query wakes its agent as a parcel enters, changes in and leaves the result", async () => {
  const child = spawnSource(testScope(), "examples/embedded-engine.ts", { cwd: folder, env: { NO_COLOR: "1" } });
  await child.waitForLine("-> undefined");
  expect(await child.kill("SIGINT")).toEqual({ code: 0, signal: null });
  const row = (minutes) => `{ minutesLate: ${minutes}, parcelId: 9007199254740993n }`;
  expect(child.lines().filter((line) => line.startsWith("Woken"))).toEqual([
    `Woken: undefined -> ${row(45)}`,
    `Woken: ${row(45)} -> ${row(60)}`,
    `Woken: ${row(60)} -> undefined`,
  ]);
});

test("the engine's aggregates are routed, and changes that miss the query skip no sequence", async () => {
  const scope = testScope();
  const queries = { q: { title: "T", description: "D", nullBeforeAsInsert: true } };
  const { router, subscribe, received, log } = await operated({ queries });
  scope.defer(() => router.stop());
  await subscribe("A");
  const engine = await createRequire(`${folder}/`)(engineName).Drasi.create("test");
  scope.defer(() => engine.close());
  await engine.start();
  await engine.addJsSource("s");
  await engine.addQuery("q", "MATCH (p:Parcel) WHERE p.late RETURN p.depot AS depot, count(p) AS n", ["s"]);
  await engine.addJsReaction("r", ["q"], (result) => void router.route(result));
  const push = (op, id, late, depot) =>
    engine.pushChange("s", { op, id, labels: ["Parcel"], properties: { late, depot } });
  await push("insert", "1", true, "Hull");
  await push("insert", "2", false, "York");
  await push("update", "2", true, "York");
  const routed = () =>
    received("A").map(({ data: { event } }) => [event.op, event.payload.before, event.payload.after]);
  await expect.poll(routed, { timeout: 10_000 }).toEqual([
    ["u", { depot: "Hull", n: 0 }, { depot: "Hull", n: 1 }],
    ["i", undefined, { depot: "York", n: 1 }],
  ]);
  expect(log.lines.filter(({ level }) => level === "warn")).toEqual([]);
});

/** The real engine behind the mock. As in Drasi Server, each attach is a new reaction, and the engine does the replay. */
async function engineServer(scope) {
  const server = await mockDrasiServer(scope, { path: "/api/v1/instances/depot" });
  let engine;
  let lastSequence;
  async function startEngine() {
    await engine?.close();
    engine = await createRequire(`${folder}/`)(engineName).Drasi.create("depot");
    await engine.start();
    await engine.addJsSource("s");
    await engine.addQuery("q", "MATCH (p:Parcel) RETURN p.id AS id", ["s"]);
    lastSequence = 0;
    await engine.addJsReaction("test", ["q"], ({ sequence }) => (lastSequence = sequence));
  }
  await startEngine();
  scope.defer(() => engine.close());
  let attached;
  server.onAttach = (response) => {
    const send = (result) => response.destroyed || response.write(`data: ${encodeJson(result)}\n\n`);
    attached = engine.addJsReaction(`attach-${server.attempts}`, ["q"], send);
  };
  const whenAttached = () => server.stream().then(() => attached);
  return {
    server,
    startEngine,
    whenAttached,
    flags: [
      "--embedded",
      join(scope.directory(), "drasi.db"),
      `--queries=${queryFolder(scope, { q: "title: T\ndescription: D\n" })}`,
      `--drasi-server=${server.url}/api/v1/instances/depot`,
    ],
    /** Resolves once the engine has made a result of each. */
    push: async (op, ...ids) => {
      const expected = lastSequence + ids.length;
      for (const id of ids) await engine.pushChange("s", { op, id: `${id}`, labels: ["Parcel"], properties: { id } });
      await eventually(() => lastSequence === expected);
    },
    outage: async (meanwhile) => {
      server.status = 503;
      server.hangUp();
      await meanwhile();
      server.status = undefined;
      await whenAttached();
    },
  };
}

describe("attached to a server that replays", () => {
  const patiently = { timeout: 20_000 };
  const gapsOf = (child) => child.lines().flatMap((line) => (line.includes("A gap") ? [JSON.parse(line).cause] : []));

  test("an agent wakes for what an outage or a restart hid, and not for what came before it subscribed", async () => {
    const scope = testScope();
    const { flags, push, outage, startEngine, whenAttached } = await engineServer(scope);
    async function serve() {
      const child = spawnCommand(scope, { args: ["serve", "--port", "0", ...flags] });
      const { url } = JSON.parse(await child.waitForLine("The router is ready."));
      await child.waitForLine("Attached");
      await whenAttached();
      return { child, url };
    }
    await push("insert", 1);
    await push("delete", 1);
    const first = await serve();
    await push("insert", 2);
    await push("delete", 2);
    const decisions = async () => (await (await fetch(`${first.url}/admin/decisions`)).json()).decisions;
    await expect.poll(decisions, patiently).toHaveLength(2);

    const woken = [];
    const agent = createAgent({
      routerId: "local/router",
      subscriber: { namespace: "local", app_id: "depot", agent_name: "A" },
      backend: embedded({ path: flags[1], routerUrl: first.url }),
      subscriptions: { q: { operations: ["i", "d"] } },
      onWake: ({ changes }) => void woken.push(...changes.map(({ after }) => after?.id ?? "a delete")),
    });
    scope.defer(() => agent.stop());
    await agent.start();
    await outage(() => push("insert", 3));
    await expect.poll(() => woken, patiently).toEqual([3]);

    await first.child.kill("SIGTERM");
    await push("insert", 4);
    const second = await serve();
    await expect.poll(() => woken, patiently).toEqual([3, 4]);
    expect([...gapsOf(first.child), ...gapsOf(second.child)]).toEqual([]);
    expect((await agent.status()).admitted).toBe(2);

    await outage(() => startEngine().then(() => push("insert", 5)));
    await expect.poll(() => woken, patiently).toEqual([3, 4, 5]);
    expect(gapsOf(second.child)).toEqual(["Sequence 1 came after 6."]);

    // The engine replays nothing once a query has made more than 1,000 results.
    await outage(() => push("insert", ...Array.from({ length: 1_000 }, (_, index) => 100 + index)));
    await expect.poll(() => gapsOf(second.child).at(-1), patiently).toMatch(/did not replay/);
    await push("insert", 6);
    await expect.poll(() => woken, patiently).toEqual([3, 4, 5, 6]);
    expect(gapsOf(second.child)).toHaveLength(2);
  });

  test("MCP clients hear of what an outage hid once, and read again only if a read came in between", async () => {
    const scope = testScope();
    const { server, flags, push, outage, whenAttached } = await engineServer(scope);
    await push("insert", 1);
    const { child, url } = await launchReaction(scope, ["--events-port", "0", ...flags]);
    await child.waitForLine("Attached");
    await whenAttached();
    const { client, heard, read } = await connectV1(scope, url);
    await client.subscribeResource({ uri: "drasi://query/q" });
    await read("q");
    const told = () => heard.map(({ data }) => data?.id ?? "gap");
    await push("insert", 2);
    await expect.poll(told, patiently).toEqual([2]);
    await outage(() => push("insert", 3));
    await child.waitFor("a second attach", () => child.lines().filter((line) => line.includes("Attached"))[1]);
    await push("insert", 4);
    await expect.poll(told, patiently).toEqual([2, 3, 4]);

    await outage(async () => {
      await child.waitFor("a second hang-up", () => child.lines().filter((line) => line.includes("Detached"))[1]);
      await push("insert", 5);
      await expect(read("q")).rejects.toThrow(/HTTP 503/);
    });
    await expect.poll(told, patiently).toEqual([2, 3, 4, 5, "gap"]);

    // It has its own position too: a restart passes on the one result that it has not seen.
    await child.kill("SIGTERM");
    await eventually(() => server.streams.size === 0);
    await push("insert", 6);
    const next = await launchReaction(scope, ["--events-port", "0", ...flags]);
    const metrics = async () => (await fetch(`${next.eventsUrl}/metrics`)).text();
    await expect.poll(metrics, patiently).toContain('drasi_mcp_events_total{query="q",outcome="handled"} 1\n');
    expect([...gapsOf(child), ...gapsOf(next.child)]).toEqual([]);
  });
});
