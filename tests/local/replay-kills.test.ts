import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createRouter } from "@drasi-agent-router/router";
import { embedded } from "@drasi-agent-router/runtime/backends";
import { expect, test } from "vitest";
import { eventually, spawnSource, testScope } from "../support/index.ts";
import { range } from "../support/rig.ts";

const patient = { withinMs: 120_000 };
const [total, places] = [50_000, 4];

/** A router in this process, and processes of `agents/replayed-agent.ts` on its SQLite file. */
async function setUp() {
  const scope = testScope();
  const directory = scope.directory();
  const [path, trace, hold, draft] = ["drasi.db", "trace", "hold", "draft"].map((name) => join(directory, name));
  const queries = { tickets: { title: "T", description: "D", key: ["id"], history: "1d" } };
  const router = createRouter({ routerId: "local/router", backend: embedded({ path, port: 0 }), queries });
  scope.defer(() => router.stop());
  await router.start();
  writeFileSync(trace, "");
  const calls = [];
  let [sequence, offset] = [0, 0];
  return {
    async launch() {
      const args = [JSON.stringify({ path, routerUrl: router.url, trace, hold })];
      const child = spawnSource(scope, "tests/support/agents/replayed-agent.ts", { args });
      const url = await child.waitForLine(/^http:/, patient);
      const ask = async (route, body) => {
        const request = { headers: { authorization: "Bearer secret" }, ...(body && { method: "POST" }) };
        return (await fetch(`${url}/admin/${route}`, { ...request, body: JSON.stringify(body) })).json();
      };
      return { child, ask };
    },
    releaseBelow(id) {
      writeFileSync(draft, `${id}`);
      renameSync(draft, hold);
    },
    /** Every call that has begun, in order. */
    calls() {
      const text = readFileSync(trace, "latin1");
      const end = text.lastIndexOf("\n") + 1;
      for (const line of text.slice(offset, end).split("\n").slice(0, -1)) calls.push(JSON.parse(line));
      offset = end;
      return calls;
    },
    insert(ids) {
      const results = ids.map((id) => ({ type: "ADD", data: { id, subject: `Ticket ${id}` } }));
      return router.route({ query_id: "tickets", sequence: ++sequence, timestamp: new Date().toISOString(), results });
    },
  };
}

test("a replay of 50,000 changes survives two kills, gives each one new key, and yields to a live change", async () => {
  const r = await setUp();
  const firstIdOf = ({ keys }) => keys[0][0];
  /** Lets the replay run until its wakes from this ID on hold every place. */
  const runUntil = (id) => {
    r.releaseBelow(id);
    return eventually(() => {
      const held = r.calls().filter((call) => call.isReplay && firstIdOf(call) >= id);
      return held.length === places && held;
    }, patient);
  };
  for (const event of range(total / 1_000 - 1)) await r.insert(range(1_000, event * 1_000));
  let agent = await r.launch();
  await r.insert(range(1_000, total - 1_000));
  await eventually(async () => (await agent.ask("status")).counts.handled === 1_000, patient);
  const liveKeys = r.calls().flatMap(({ keys }) => keys.map(([, key]) => key));

  const request = { query_id: "tickets" };
  expect(await agent.ask("replay", { ...request, dry_run: true })).toMatchObject({ preview: { count: total } });
  r.releaseBelow(0);
  const { replay } = await agent.ask("replay", request);

  const held = await runUntil(5_000);
  await r.insert([-1]);
  await eventually(async () => {
    const [status, { replays }] = await Promise.all([agent.ask("status"), agent.ask("replays")]);
    expect(status.waiting).toBeLessThanOrEqual(2_001);
    return status.waiting === replays[0].waiting + 1;
  }, patient);
  const before = r.calls().length;
  r.releaseBelow(Math.min(...held.map(firstIdOf)) + 1);
  await eventually(() => r.calls().length > before, patient);
  expect(r.calls()[before]).toMatchObject({ isReplay: false, keys: [[-1, expect.any(String)]] });

  // First with four calls in hand, and the process started again.
  const interrupted = await runUntil(15_000);
  expect(await agent.child.kill("SIGKILL")).toMatchObject({ signal: "SIGKILL" });
  r.releaseBelow(20_000);
  agent = await r.launch();
  await runUntil(20_000);
  // Then at full speed, with another replica standing by.
  const standby = await r.launch();
  r.releaseBelow(40_000);
  await eventually(() => firstIdOf(r.calls().at(-1)) > 25_000, patient);
  expect(await agent.child.kill("SIGKILL")).toMatchObject({ signal: "SIGKILL" });
  r.releaseBelow(total);
  const done = await eventually(async () => {
    const { replays } = await standby.ask("replays");
    return replays[0].state !== "running" && replays;
  }, patient);

  expect(done).toMatchObject([{ id: replay.id, state: "done", count: total, handled: total, warnings: [] }]);
  const replayed = r.calls().filter(({ isReplay }) => isReplay);
  expect(new Set(replayed.map(({ pid }) => pid)).size).toBe(3);
  const pairs = new Set(replayed.flatMap(({ keys }) => keys.map(String)));
  const keyById = new Map(replayed.flatMap(({ keys }) => keys));
  expect([pairs.size, keyById.size, new Set([...keyById.values(), ...liveKeys]).size]).toEqual([
    total,
    total,
    total + 1_000,
  ]);
  for (const { keys } of interrupted) expect(replayed.filter((call) => firstIdOf(call) === keys[0][0])).toHaveLength(2);
  expect(await standby.ask("status")).toMatchObject({
    waiting: 0,
    dead_letters: 0,
    counts: { handled: total + 1_001 },
  });
}, 300_000);
