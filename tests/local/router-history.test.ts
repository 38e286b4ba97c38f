import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { startTestRouter } from "drasi-agent-router/testing";
import { expect, onTestFinished, test } from "vitest";
import { served } from "../support/commands.ts";
import { testScope } from "../support/index.ts";
import { agent, inbox, operated } from "../support/operated-router.ts";
import { failing, range } from "../support/rig.ts";

const query = { title: "T", description: "D", key: ["id"] };
const kept = { queries: { q: { ...query, history: "7d" }, other: query } };
const row = (id, note = "PRIVATE") => `{"note":"${note}","id":${id}}`;
const reasons = ({ changes }) => changes.map(({ reason }) => reason);
const isHistory = ({ key }) => key.includes(":history:");

test("it is off unless asked for, and a query's own setting beats the default", async () => {
  const off = await operated();
  await off.send({ added: row(1) });
  expect(off.world.state.keys().filter((key) => isHistory({ key }))).toEqual([]);
  expect(await off.http("POST", "/admin/history", { query_id: "q" })).toMatchObject({
    status: 409,
    body: { code: "no_history", message: expect.stringContaining("history: 7d") },
  });
  const queries = { a: query, b: { ...query, history: false }, c: { ...query, history: { keep: "1h", bytes: "1MB" } } };
  const on = await operated({ queries, history: "2d" });
  expect((await on.get("/admin/queries")).queries.map(({ history }) => history)).toEqual([
    { keep_ms: 172_800_000, bytes_max: 268_435_456 },
    null,
    { keep_ms: 3_600_000, bytes_max: 1_000_000 },
  ]);
  await expect(operated({ history: "7" })).rejects.toThrow("--history");
});

test("an event is not acknowledged until it is in the history, and other queries go on", async () => {
  const r = await operated(kept);
  await r.subscribe("A");
  const heal = r.world.intercept(failing(isHistory));
  expect([await r.send({ added: row(1) }), await r.send({ added: row(1), queryId: "other" })]).toEqual([
    "RETRY",
    "SUCCESS",
  ]);
  heal();
  expect(reasons(await r.explain("A", 1))).toEqual(["deferred"]);
  expect(JSON.stringify(r.log.lines)).not.toContain("PRIVATE");
});

test("reading history needs what subscribing needs, or the admin token", async () => {
  const queries = { q: { ...query, history: "1d", allow: ["depot"] } };
  const r = await operated({ queries, isLocal: false, adminToken: "t" });
  await r.send({ added: row(1) });
  const read = (app) =>
    r.http(
      "POST",
      "/rows",
      { read: "history", query_id: "q", subscriber: agent("A", app) },
      { "dapr-caller-app-id": app },
    );
  expect((await read("depot")).body).toMatchObject({ changes: [{ after: row(1) }], is_last: true, has_gap: false });
  expect((await read("shop")).status).toBe(404);
  for (const [path, key] of [["/admin/history"], ["/admin/history/forget", { id: 1 }]]) {
    const call = (headers) => r.http("POST", path, { query_id: "q", key }, headers);
    expect([(await call({})).status, (await call({ authorization: "Bearer t" })).status]).toEqual([401, 200]);
  }
});

test("explain outlives a restart, is the same at each replica, and answers for every agent", async () => {
  const options = { ...kept, replicas: true, outbox: { ageMsMax: 60_000 } };
  const first = await operated(options);
  const { clock, world } = first;
  const second = await operated({ ...options, clock, world });
  await first.send({ added: row(1) });
  await first.subscribe("A", { operations: ["i"] });
  await second.subscribe("B");
  await second.subscribe("C");
  second.broken.add(inbox("C"));
  await second.send({ updated: `{"before":${row(1)},"after":${row(1, "b")}}` });
  await clock.advance(120_000);
  await first.unsubscribe("B");
  await first.send({
    added: range(2_000, 2)
      .map((id) => row(id))
      .join(),
  });
  await clock.advance(120_000);

  const ask = (r) => r.post("/admin/explain", { query_id: "q", key: { id: 1 } });
  const answer = await ask(first);
  expect(answer.agents.map((each) => [each.agent, ...reasons(each)])).toEqual([
    ["apps/depot/A", "no_rule", "operation_not_subscribed"],
    ["apps/depot/B", "no_rule", "published"],
    ["apps/depot/C", "no_rule", "dead_letter"],
  ]);
  expect(reasons(answer)).toEqual(["no_rule", "published"]);
  expect(await ask(second)).toEqual(answer);
  for (const { router } of [first, second]) await clock.until(router.stop());
  const restarted = await operated({ ...options, clock, world });
  expect(await ask(restarted)).toEqual(answer);
  expect(await restarted.explain("B", 1)).toEqual(answer.agents[1]);
  expect(JSON.stringify(answer)).not.toContain("PRIVATE");
});

test("without history, explain answers for every agent from memory", async () => {
  const r = await operated();
  await r.subscribe("A");
  await r.send({ added: row(1) });
  await r.unsubscribe("A");
  await r.subscribe("B");
  const { agents } = await r.post("/admin/explain", { query_id: "q", key: { id: 1 } });
  expect(agents.map((each) => [each.agent, each.reason])).toEqual([
    ["apps/depot/A", "published"],
    ["apps/depot/B", "no_rule"],
  ]);
});

test("an export goes into emit and into the test router, with every digit and its pace", async () => {
  const r = await served({ ...kept });
  const big = '{"id":9007199254740993,"kg":25.0}';
  await r.send({
    added: range(2_500)
      .map((id) => row(id))
      .join(),
    deleted: row(9),
  });
  r.clock.stepTimeOfDay(90_000);
  await r.send({ updated: `{"before":${row(1)},"after":${big}}` });
  const { code, stdout, stderr } = await r.run("history export --query q");
  expect([code, stdout.split("\n").length, stderr]).toEqual([0, 3, "Changes exported: 2502. Events: 2.\n"]);
  expect(stdout).toContain(big);
  const since = new Date(r.clock.now()).toISOString();
  expect((await r.run(`history export --query q --since ${since}`)).stdout).toBe(`${stdout.split("\n")[1]}\n`);
  expect((await r.run("history export --query q --since 2020-01-01")).stderr).toContain("goes back only to 2026-01-01");

  const [other, path] = [await served(), join(testScope().directory(), "events.jsonl")];
  await other.subscribe("A");
  writeFileSync(path, stdout);
  expect((await other.run(["emit", "--url", other.url, "--file", path])).stdout).toContain("2 of 2 accepted");
  expect(other.received("A")).toHaveLength(2_502);

  const router = await startTestRouter({ queries: ["q"] });
  onTestFinished(() => router.stop());
  const times = [];
  await router.startAgent({
    subscriptions: { q: { operations: ["u", "d"] } },
    onWake: () => void times.push(router.clock.now()),
  });
  const wakes = await router.play(`\ufeff${stdout.replaceAll("\n", "\r\n\r\n")}`);
  expect(wakes.map(({ changes }) => changes.map(({ op, after }) => [op, after?.id]))).toEqual([
    [["d", undefined]],
    [["u", 9007199254740993n]],
  ]);
  expect(times[1] - times[0]).toBeGreaterThan(85_000);
  await expect(router.play(`${stdout}{"id":1}`)).rejects.toThrow("Line 3 is not a packed event");
});

test("after history forget, no route, command or stored document has the row", async () => {
  const r = await served({ ...kept });
  await r.send({
    added: range(3_000)
      .map((id) => row(id, id === 7 ? "GONE" : "stays"))
      .join(),
  });
  for (const _ of range(300)) await r.send({ updated: `{"before":${row(7, "GONE")},"after":${row(7, "GONE")}}` });
  async function everything() {
    const reads = [{}, { key: { id: 7 } }, { newest_first: true }];
    return JSON.stringify([
      await r.run("history export --query q"),
      await r.post("/admin/explain", { query_id: "q", key: { id: 7 } }),
      await Promise.all(reads.map((read) => r.post("/admin/history", { query_id: "q", ...read }))),
      await r.post("/rows", { read: "history", query_id: "q", subscriber: agent("A") }),
      await Promise.all(r.world.state.keys().map((key) => r.world.state.get(key))),
      r.log.lines,
    ]);
  }
  expect((await everything()).includes("GONE")).toBe(true);
  const { stdout } = await r.run("history forget --query q --key id=7");
  expect(stdout).toMatch(/erased from the history: 301\.\nA copy may still be in/);
  expect((await everything()).includes("GONE")).toBe(false);
  expect((await r.run("history export --query q")).stderr).toContain("Changes exported: 2999.");
  expect(await r.run("history forget --query other --key id=7")).toMatchObject({ code: 2 });
});

test("history forget erases by part of a key only if told to, and fails when it erases nothing", async () => {
  const r = await served({ queries: { q: { title: "Q", description: "Q", key: ["site", "unit"], history: "1d" } } });
  await r.send({ added: '{"site":"York","unit":1},{"site":"York","unit":2},{"site":"Leeds","unit":1}' });
  const forget = (flags) => r.run(`history forget --query q ${flags}`);
  for (const flags of ["--key unit=1", "--key site=York,unit=1", "--key sit=York --key unit=1"]) {
    expect(await forget(flags)).toMatchObject({ code: 2, stderr: expect.stringContaining("key column: site, unit.") });
  }
  expect(await forget("--key site=york --key unit=2")).toMatchObject({ code: 1 });
  expect((await forget("--key site=York --key unit=2")).stdout).toContain("erased from the history: 1.");
  expect((await forget("--key unit=1 --all-matching")).stdout).toContain("erased from the history: 2.");
});
