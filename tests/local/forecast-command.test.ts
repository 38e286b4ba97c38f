import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { sleep } from "@drasi-agent-router/runtime";
import { embedded } from "@drasi-agent-router/runtime/backends";
import { startTestRouter } from "drasi-agent-router/testing";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { StoredAgents } from "../../packages/consumer/src/stored-agents.ts";
import { command, listen } from "../support/commands.ts";
import { eventually, testScope } from "../support/index.ts";
import { keyed, running, tokens } from "../support/operated-agent.ts";

/** One row, updated every two seconds. */
function exportedFile(count = 20) {
  const path = join(testScope().directory(), "history.jsonl");
  const lines = Array.from({ length: count }, (_, sequence) => {
    const [at, row] = [Date.UTC(2026, 2, 1) + sequence * 2_000, (level) => ({ id: 1, level })];
    const updatedResults = [{ before: row(sequence), after: row(sequence + 1) }];
    const head = { kind: "change", queryId: "q", sequence, sourceTimeMs: at, at };
    return JSON.stringify({ ...head, addedResults: [], updatedResults, deletedResults: [] });
  });
  writeFileSync(path, lines.join("\n"));
  return path;
}

test("a file is forecast with the proposed options beside the present ones", async () => {
  const flags = "--key id --coalesce 10s --wakes-max 3 --wake-time 1.5s --wake-tokens 1200 --wake-cost 0.02";
  const { code, stdout } = await command(`forecast --file ${exportedFile()} ${flags}`);
  expect(code).toBe(0);
  expect(stdout).toMatchInlineSnapshot(`
    "q: 20 changes from 2026-03-01T00:00:00Z to 2026-03-01T00:00:38Z.
    With the proposed options this would have been 4 wakes, not 20.

                         PRESENT  PROPOSED
    key                  -        ["id"]
    coalesce             -        {"quietMs":10000}
    pacing.wakesMax      300      3
    Changes in           20       20
    Filtered             0        0
    Merged               0        16
    Skipped              0        0
      reason: coalesced  0        16
    Handled              20       4
    Wakes                20       4
    Longest wait         100ms    60m
    Largest backlog      1        6
    Budget runs out      never    2026-03-01T00:00:34Z (wakes)
    Tokens               24,000   4,800
    Cost                 0.40     0.08
    Handler time         30s      6s

    Each wake is taken to succeed, with 1.5s, 1,200 tokens, and a cost of 0.02.
    "
  `);
});

test("a flag comes before --proposed, and an empty one removes an option", async () => {
  const present = JSON.stringify({ subscription: { where: "after.level > 15", changed: ["id"] } });
  const proposed = JSON.stringify({ pacing: { batchSize: 2, wakesPeriodMs: 5 } });
  const flags = ["--present", present, "--proposed", proposed, "--where", "", "--changed", "", "--batch-size", "3"];
  const result = (await command(["forecast", "--file", exportedFile(), "--json", ...flags])).json();
  expect(result.present).toMatchObject({ filtered: 20, wakes: 0 });
  expect(result.proposed).toMatchObject({ wakes: 20, settings: { pacing: { batchSize: 3, wakesPeriodMs: 5 } } });
});

test.each([
  ["", "Give --query."],
  ["--file /no/such/file", "Cannot read the file"],
  ["--file FILE --coalesce 10s", "each need key"],
  ["--file FILE --coalesce 10", "Give a span"],
  ["--file FILE --stale never", "proposed.subscription.stale"],
  ["--file FILE --proposed [1]", "Give a JSON object"],
  ['--file FILE --present {"where":"true"}', 'present: Unrecognized key: "where"'],
  ["--file FILE --since soon", "--since must be"],
])("forecast %s is refused", async (flags, message) => {
  const refused = await command(`forecast ${flags.replace("FILE", exportedFile(1))}`.trim());
  expect(refused).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining(message) });
});

test("an agent gives its options and the mean of its latest wakes, to a caller with the token", async () => {
  const router = await startTestRouter({ queries: ["q", "idle"] });
  onTestFinished(() => router.stop());
  let wakes = 0;
  const agent = await router.startAgent({
    queries: { q: { key: ["id"] } },
    subscriptions: { q: { where: "after.level > 10", schema: z.looseObject({}), instructions: "SECRET" }, idle: {} },
    pacing: { batchSize: 1, concurrency: 1, wakesMax: 1_000 },
    async onWake({ report }) {
      const isRecent = ++wakes > 100;
      await sleep(router.clock, isRecent ? 30 : 1);
      report({ tokens: isRecent ? 400 + (wakes % 2) * 200 : 1 });
    },
  });
  await router.publish(
    "q",
    Array.from({ length: 300 }, (_, id) => ({ after: { id, level: 11 } })),
  );
  await router.clock.advance(10_000);
  const url = await listen(agent.adminHandler({ token: "t" }));
  const settingsOf = (queryId, base = url) =>
    fetch(`${base}/admin/settings?query_id=${queryId}`, { headers: { authorization: "Bearer t" } });
  const recent = { wakes: 200, duration_ms: 30, tokens: 500, cost: null };
  expect(await (await settingsOf("q")).json()).toEqual({
    query_id: "q",
    subscription: { operations: ["i", "u", "d"], key: ["id"], where: "after.level > 10" },
    pacing: expect.objectContaining({ batchSize: 1, batchWaitMs: 100 }),
    spend: null,
    model_where: null,
    functions: ["schema"],
    other_subscriptions: 1,
    recent,
  });
  expect(await (await settingsOf("idle")).json()).toMatchObject({ functions: [], recent });
  expect((await settingsOf("other")).status).toBe(404);
  expect((await settingsOf("q", await listen(agent.adminHandler()))).status).toBe(403);

  const words = `forecast --query q --file ${exportedFile()} --agent-url ${url}`;
  expect(await command(words)).toMatchObject({ code: 4 });
  const { stdout } = await command(words, { AGENT_ADMIN_TOKEN: "t" });
  expect(stdout).toContain("This would have been 10 wakes.");
  expect(stdout).toContain("with 30ms and 500 tokens");
  expect(stdout).toContain(
    "Options that are functions cannot be sent from the agent, so the forecast ran without: schema.",
  );
  expect(stdout).toContain("The agent has 1 more subscription.");
});

test("a router's history is forecast with a running agent's options", async () => {
  const r = await running({
    queries: { q: { ...keyed, history: "1d" }, plain: keyed },
    onWake: ({ report }) => report({ cost: 0.25 }),
    options: { subscriptions: { q: { where: "after.id > 1" } }, pacing: { batchSize: 1 } },
  });
  for (const id of [1, 2, 3]) await r.emit({ id });
  await eventually(async () => (await r.agent.status()).counts.handled === 2);
  const result = (await r.ofAgent("forecast --query q --since 1h --where after.id>2 --json")).json();
  expect(result).toMatchObject({ changes: 3, present: { wakes: 2, cost: 0.5 }, proposed: { wakes: 1, cost: 0.25 } });
  expect(result.notes.map(({ code }) => code)).toEqual(["history_short"]);
  expect((await r.ofRouter("forecast --query q --until 1h")).stdout).toContain("no changes of q in this span");
  expect(await r.ofRouter("forecast --query plain")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("keeps no history"),
  });
  expect(await command(`forecast --query q --url ${r.url}`, { ...tokens, ADMIN_TOKEN: "wrong" })).toMatchObject({
    code: 4,
  });
});

test("an agent that is opened from its file gives its options, and says that a schema may be missing", async () => {
  const subscriptions = { q: { key: ["id"], schema: z.looseObject({}) } };
  const r = await running({ options: { subscriptions, pacing: { batchSize: 7 } } });
  await r.agent.stop();
  const backend = embedded({ path: join(r.directory, "drasi.db") });
  onTestFinished(() => backend.close());
  const stored = new StoredAgents({ backend, index: backend.stateIndex, routerId: "local/router" });
  const [{ name }] = await stored.list([]);
  const { body } = await stored.request(name, { method: "GET", url: "/admin/settings?query_id=q" });
  expect(JSON.parse(body)).toMatchObject({
    subscription: { key: ["id"] },
    pacing: { batchSize: 7 },
    functions: ["any schema"],
    recent: { wakes: 0, duration_ms: null },
  });
});
