import { expect, test } from "vitest";
import { testScope } from "../support/index.ts";
import { startPostgres } from "../support/postgres.ts";
import { sharedServer, tickets } from "./databases.ts";
import { deleted, inserted, runCommand, Served } from "./served.ts";

const { create, serve } = sharedServer();
const open = "SELECT * FROM tickets";
const three = { id: 3, subject: "three" };
const addThree = "INSERT INTO tickets VALUES (3, 'three')";

/** All that a router says to an operator: its log, its routes and its commands. */
async function everythingSaid(served) {
  const routes = ["/admin/queries", "/admin/status", "/admin/decisions", "/admin/export", "/metrics", "/healthz"];
  const said = await Promise.all(routes.map((route) => served.text(route)));
  for (const command of ["queries", "status"])
    said.push((await runCommand(served.scope, [command, "--url", served.url])).output);
  return [...said, served.child.output].join("\n");
}

test("a failing query keeps its last result, shows as failing everywhere, and recovers", async () => {
  const { scope, database, served } = await serve(tickets, { open, other: "SELECT 1 AS id" });
  const { heard } = await served.startAgent({ open: {} });
  const status = () => runCommand(scope, ["status", "--url", served.url]);
  await database.query("ALTER TABLE tickets RENAME TO moved");

  const { error, rows } = await served.waitForState("open", "failing");
  expect(rows).toBe(2);
  expect(JSON.stringify(error)).toContain("42P01");
  expect((await served.json("/admin/status")).failing_queries).toEqual([{ query_id: "open", ...error }]);
  expect(await served.metric("drasi_sql_failing", "open")).toBe(1);
  expect(await served.metric("drasi_sql_rows", "open")).toBe(2);
  expect(await status()).toMatchObject({ code: 5, output: expect.stringContaining("open") });
  expect((await runCommand(scope, ["queries", "--url", served.url])).stdout).toMatch(/open.*failing/);
  const explain = ["explain", "--query", "open", "--key", "id=1", "--agent", "a/b/c", "--url", served.url];
  expect((await runCommand(scope, explain)).stdout).toMatch(/failing since.*42P01/);
  expect(await served.reading("other")).toMatchObject({ state: "ok" });

  await database.query(`ALTER TABLE moved RENAME TO tickets; ${addThree}`);
  expect(await heard("open", 1)).toEqual([inserted(three)]);
  expect(await served.waitForState("open", "ok")).toMatchObject({ rows: 3, error: null });
  expect(await served.metric("drasi_sql_failing", "open")).toBe(0);
  expect(await status()).toMatchObject({ code: 0 });
});

test("a read that fails after some of its rows is not a delete of the rest", async () => {
  const schema = "CREATE TABLE shares AS SELECT id, 1 AS parts FROM generate_series(1, 20000) id";
  const { database, served } = await serve(schema, { shares: "SELECT id, 1 / parts AS share FROM shares" });
  const { heard } = await served.startAgent({ shares: {} });
  await database.query("INSERT INTO shares VALUES (0, 0); UPDATE shares SET parts = 1 WHERE id > 10000");
  expect(await served.waitForState("shares", "failing")).toMatchObject({ rows: 20_000 });
  await database.query("DELETE FROM shares WHERE id <= 1");
  expect(await heard("shares", 1)).toEqual([deleted({ id: 1, share: 1 })]);
});

test("the router starts while the database is down, and later sends only what changed", async () => {
  const scope = testScope();
  const server = await startPostgres(scope);
  await server.query(tickets);
  const served = await Served.start(scope, { database: server.url, queries: { open } });
  const { heard } = await served.startAgent({ open: {} });
  await served.child.kill("SIGTERM");
  await server.query(addThree);
  await server.stop();

  await served.start();
  await served.waitForState("open", "failing");
  await served.waitForReads("open");
  expect(await everythingSaid(served)).not.toContain(server.password);
  await server.start();
  expect(await heard("open", 1)).toEqual([inserted(three)]);
});

test.each([
  ["null", "NULL"],
  ["repeated", "'private-7'"],
])("a %s key fails the read and names the column, but not the row", async (_, value) => {
  const schema = "CREATE TABLE parcels (barcode text, note text); INSERT INTO parcels VALUES ('private-7', 'a')";
  const { database, served } = await serve(schema, { parcels: { sql: "SELECT * FROM parcels", key: ["barcode"] } });
  const { heard } = await served.startAgent({ parcels: {} });
  await database.query(`INSERT INTO parcels VALUES (${value}, 'private-note')`);
  expect((await served.waitForState("parcels", "failing")).error.message).toContain("barcode");
  expect(await everythingSaid(served)).not.toContain("private-");
  await database.query("UPDATE parcels SET barcode = 'b', note = 'b' WHERE note <> 'a'");
  expect(await heard("parcels", 1)).toEqual([inserted({ barcode: "b", note: "b" })]);
});

test("a read past its timeout fails, and is ended in the database too", async () => {
  const { database, served } = await serve(tickets, {
    slow: { sql: "SELECT 1 AS id, pg_sleep(600)::text", timeout: "300ms", every: "60m" },
  });
  expect((await served.waitForState("slow", "failing")).error.message).toContain("timeout");
  const sleeping = () => database.query("SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
  await expect.poll(sleeping, { timeout: 20_000 }).toEqual([]);
});

test("a read of a backend that has stopped answering fails, and the next uses another connection", async () => {
  const { scope, database, served } = await serve(tickets, { open: { sql: open, timeout: "500ms" } });
  const { heard } = await served.startAgent({ open: {} });
  const backends = await database.query(`SELECT pid FROM pg_stat_activity
    WHERE application_name = 'drasi-agent-router' AND datname = current_database()`);
  for (const { pid } of backends) process.kill(pid, "SIGSTOP");
  scope.defer(() => backends.map(({ pid }) => process.kill(pid, "SIGCONT")));
  await served.child.waitForLine("timeout");
  await database.query(addThree);
  expect(await heard("open", 1)).toEqual([inserted(three)]);
});

test("an error's code is kept, but not its text, which can quote a row", async () => {
  const schema = "CREATE TABLE cards AS SELECT 1 AS id, 'private-4242' AS number";
  const { database, served } = await serve(schema, {
    cards: "SELECT id, number::integer FROM cards",
    typo: "SELECT id,, FROM cards",
  });
  expect(JSON.stringify((await served.waitForState("cards", "failing")).error)).toContain("22P02");
  expect(JSON.stringify((await served.waitForState("typo", "failing")).error)).toMatch(/(?=.*42601)(?=.*\b11\b)/);
  const said = await everythingSaid(served);
  expect(said).not.toContain("private-4242");
  expect(said).not.toContain(new URL(database.url).password);
});

test.each([
  ["before the host", (url) => (url.password = "wrong-secret")],
  ["as a parameter", (url) => url.searchParams.set("password", "wrong-secret")],
])("a wrong password %s is reported, and never shown", async (_, spoil) => {
  const url = new URL((await create(tickets)).url);
  url.password = "";
  spoil(url);
  const served = await Served.start(testScope(), { database: url.href, queries: { open } });
  expect((await served.waitForState("open", "failing")).error.message).toContain("password");
  expect(await everythingSaid(served)).not.toContain("wrong-secret");
});
