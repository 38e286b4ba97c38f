import { existsSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createMcpReaction } from "@drasi-agent-router/mcp-reaction";
import { createRouter } from "@drasi-agent-router/router";
import { memoryWorld } from "@drasi-agent-router/runtime/testing";
import { expect, test } from "vitest";
import { eventually, testScope } from "../support/index.ts";
import { connectV1, queryFolder } from "../support/mcp-reaction.ts";
import { sqliteFile, sqlQuery, sqlRig } from "../support/sqlite-source.ts";

const table = "CREATE TABLE t (id, v); INSERT INTO t VALUES (1, 'old');";
const endless = "WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n) SELECT max(id) AS id FROM n";

async function onTable(sql = "SELECT * FROM t", more = {}, subscription = {}) {
  const scope = testScope();
  const file = sqliteFile(scope, table, "a #1? shop%20.db");
  return {
    ...file,
    ...(await sqlRig(scope, { database: file.path, queries: { q: sqlQuery(sql, more) } }, subscription)),
  };
}

test("a row that enters, changes and leaves wakes the agent each time, and the first read wakes nobody", async () => {
  const { exec, next, logged } = await onTable("SELECT * FROM t WHERE v <> 'done'; -- it's all");
  expect(logged("first time")).toMatchObject([{ fields: { queryId: "q", rows: 1 } }]);
  exec("INSERT INTO t VALUES (2, 'new')");
  expect(await next(1)).toEqual([{ op: "i", after: { id: 2, v: "new" } }]);
  exec("UPDATE t SET v = 'seen' WHERE id = 1");
  expect(await next(1)).toEqual([{ op: "u", before: { id: 1, v: "old" }, after: { id: 1, v: "seen" } }]);
  exec("UPDATE t SET v = 'done' WHERE id = 2");
  expect(await next(1)).toEqual([{ op: "d", before: { id: 2, v: "new" } }]);
});

test("SQLite's values are exact, and its blobs and infinities are text", async () => {
  const { exec, next } = await onTable("SELECT *, x'00ff' AS b, -1e999 AS low, 0.1 + 0.2 AS f, NULL AS n FROM t");
  exec("INSERT INTO t VALUES (9223372036854775807, 'é\n\t\"😀')");
  expect((await next(1))[0].after).toEqual({
    id: 9223372036854775807n,
    v: 'é\n\t"😀',
    b: "\\x00ff",
    low: "-Infinity",
    f: 0.30000000000000004,
    n: null,
  });
});

test("where reads SQLite's times as UTC", async () => {
  const where = "timestamp(after.v) == timestamp('2026-01-01T12:00:00+02:00')";
  const { exec, next } = await onTable(undefined, {}, { where });
  exec("INSERT INTO t VALUES (2, '2026-01-01 12:00:00'), (3, datetime('2026-01-01T10:00:00Z'))");
  expect(await next(1)).toMatchObject([{ after: { id: 3 } }]);
});

test("a column that comes or goes wakes only for rows that differ in the others", async () => {
  const { exec, next } = await onTable();
  exec("BEGIN; ALTER TABLE t ADD w DEFAULT 7; INSERT INTO t VALUES (2, 'new', 8); COMMIT");
  expect(await next(1)).toEqual([{ op: "i", after: { id: 2, v: "new", w: 8 } }]);
  exec("BEGIN; ALTER TABLE t DROP v; UPDATE t SET w = 9 WHERE id = 1; COMMIT");
  expect(await next(1)).toEqual([{ op: "u", before: { id: 1, v: "old", w: 7 }, after: { id: 1, w: 9 } }]);
});

test.each([
  ["INSERT INTO t VALUES (NULL, 'private')", "bad_key", 'The key column "id" is null'],
  ["INSERT INTO t VALUES (1, 'private')", "bad_key", 'the same key, "id"'],
  ["ALTER TABLE t RENAME id TO ID", "bad_key", 'write "ID"'],
  ["DROP TABLE t", "no_such_table", "does not exist: t"],
])("after %s the last result stands, and nothing is taken for deleted", async (fault, code, words) => {
  const { exec, next, failure, get, logged, log } = await onTable();
  exec(fault);
  expect(await failure()).toMatchObject({ code, message: expect.stringContaining(words) });
  expect((await get("/admin/status")).failing_queries).toMatchObject([{ query_id: "q", code }]);
  exec(`BEGIN; DROP TABLE IF EXISTS t; ${table} INSERT INTO t VALUES (2, 'new'); COMMIT`);
  expect(await next(1)).toEqual([{ op: "i", after: { id: 2, v: "new" } }]);
  expect(logged("is failing")).toHaveLength(1);
  expect(JSON.stringify(log.lines)).not.toContain("private");
});

test("an error in the middle of a result fails the read, and SQLite's words stay out of the log", async () => {
  const { exec, failure, log, status } = await onTable(
    "SELECT id, iif(id = 900, json_extract('{}', v), v) AS v FROM t",
  );
  exec("WITH n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n LIMIT 999) INSERT INTO t SELECT i, 'private' FROM n");
  expect(await failure()).toMatchObject({ code: "query_failed" });
  expect(await status()).toMatchObject({ rows: 1 });
  expect(JSON.stringify(log.lines)).not.toContain("private");
});

test.each([
  "DELETE FROM t RETURNING id",
  "SELECT * FROM t; DELETE FROM t",
  "WITH x AS (SELECT 1) UPDATE t SET v = 'written' RETURNING id",
  "VACUUM INTO 'COPY'",
  "ATTACH 'COPY' AS other",
])("%s writes nothing", async (sql) => {
  const scope = testScope();
  const { path } = sqliteFile(scope, table);
  const stored = () => [path, `${path}-wal`].map((each) => readFileSync(each).toString("hex"));
  const before = stored();
  const rig = await sqlRig(scope, { database: path, queries: { q: sqlQuery(sql.replace("COPY", `${path}2`)) } });
  expect(await rig.failure()).toMatchObject({ code: "not_a_select" });
  expect(stored()).toEqual(before);
  expect(existsSync(`${path}2`)).toBe(false);
});

test("the router starts before the file exists, never makes it, and follows a file that is replaced", async () => {
  const scope = testScope();
  const database = join(scope.directory(), "later.db");
  const { failure, status, next } = await sqlRig(scope, { database, queries: { q: sqlQuery("SELECT * FROM t") } });
  expect(await failure()).toMatchObject({ code: "no_database" });
  expect(existsSync(database)).toBe(false);
  const moveIn = (setUp) => renameSync(sqliteFile(scope, `PRAGMA journal_mode = DELETE; ${setUp}`).path, database);
  moveIn(table);
  await eventually(async () => (await status()).state === "ok");
  moveIn(`${table} UPDATE t SET v = 'restored'`);
  expect(await next(1)).toMatchObject([{ op: "u", after: { v: "restored" } }]);
});

test("queries that never end are stopped at their timeout, and delay no other", async () => {
  const scope = testScope();
  const { path, exec } = sqliteFile(scope, table);
  const slow = Object.fromEntries([1, 2, 3, 4].map((n) => [`a${n}`, sqlQuery(endless, { timeout: "1h" })]));
  const queries = { a0: sqlQuery(endless, { timeout: "300ms" }), ...slow, q: sqlQuery("SELECT * FROM t") };
  const { failure, next, status } = await sqlRig(scope, { database: path, queries });
  expect(await failure("a0")).toMatchObject({ code: "timeout" });
  await eventually(async () => (await status()).state === "ok");
  exec("UPDATE t SET v = 'new'");
  expect(await next(1)).toMatchObject([{ op: "u" }]);
});

test("a second router stands by, and takes over with what changed meanwhile", async () => {
  const { exec, next, startRouter, router, get } = await onTable();
  const second = await startRouter({ replicas: false });
  expect(await second.status()).toMatchObject({ state: "standby" });
  exec("UPDATE t SET v = 'first'");
  await next(1);
  const sent = async (from) => (await from("/admin/decisions")).decisions.flatMap(({ sequence }) => sequence ?? []);
  expect(await sent(get)).toEqual(["1"]);
  await router.stop();
  exec("UPDATE t SET v = 'second'");
  expect(await next(1)).toMatchObject([{ before: { v: "first" }, after: { v: "second" } }]);
  expect(await sent(second.get)).toEqual(["2"]);
});

test("editing sql reports a gap and wakes nobody, and a file that was gone catches up", async () => {
  const scope = testScope();
  const { path, exec } = sqliteFile(scope, `${table} INSERT INTO t VALUES (2, 'other')`);
  const fileOf = (sql) => JSON.stringify(sqlQuery(sql));
  const folder = queryFolder(scope, { q: fileOf("SELECT * FROM t WHERE id = 1") });
  const { next, logged, get } = await sqlRig(scope, { database: path, queryConfigPath: folder });
  writeFileSync(join(folder, "q"), fileOf("SELECT * FROM t"));
  await eventually(() => logged("A gap").length === 1);
  expect(logged("first time").map(({ fields }) => fields.rows)).toEqual([1, 2]);
  rmSync(join(folder, "q"));
  await eventually(async () => (await get("/admin/status")).queries === 0);
  exec("DELETE FROM t WHERE id = 2");
  writeFileSync(join(folder, "q"), fileOf("SELECT * FROM t"));
  expect(await next(1)).toEqual([{ op: "d", before: { id: 2, v: "other" } }]);
});

test("a database of another name is a gap that wakes nobody, and one that has only moved is not", async () => {
  const scope = testScope();
  const fileOf = (rows, name) => sqliteFile(scope, `CREATE TABLE t (id); INSERT INTO t VALUES ${rows}`, name);
  const [first, moved, other] = [fileOf("(1)"), fileOf("(1), (2)"), fileOf("(7)", "staging.db")];
  const rig = await sqlRig(scope, { database: first.path, queries: { q: sqlQuery("SELECT * FROM t") } });
  await rig.router.stop();
  const { router } = await rig.startRouter({ database: moved.path });
  expect(await rig.next(1)).toEqual([{ op: "i", after: { id: 2 } }]);
  await router.stop();
  await rig.startRouter({ database: other.path });
  await eventually(() => rig.logged("A gap").length === 1);
  other.exec("INSERT INTO t VALUES (8)");
  expect(await rig.next(1)).toEqual([{ op: "i", after: { id: 8 } }]);
});

test("text that is not UTF-8 fails the read, and can be read as a blob", async () => {
  const scope = testScope();
  const { path } = sqliteFile(scope, "CREATE TABLE t AS SELECT 1 AS id, CAST(x'e9' AS TEXT) AS v");
  const queries = { q: sqlQuery("SELECT * FROM t"), cast: sqlQuery("SELECT id, CAST(v AS BLOB) AS v FROM t") };
  const { failure, status } = await sqlRig(scope, { database: path, queries });
  expect(await failure()).toMatchObject({ code: "query_failed", message: expect.stringContaining("UTF-8") });
  await eventually(async () => (await status("cast")).rows === 1);
});

test("a parameter fails the query, where SQLite would take it for null", async () => {
  const { failure } = await onTable("SELECT * FROM t WHERE id = :id");
  expect(await failure()).toMatchObject({ message: expect.stringContaining("takes no parameters") });
});

test("the log says so if no query uses the database", async () => {
  const { logged } = await sqlRig(testScope(), {
    database: "shop.db",
    queries: { q: { title: "T", description: "D" } },
  });
  expect(logged("no query has sql")).toHaveLength(1);
});

test("a database is looked at only if a query has sql", () => {
  const create = (q, database) =>
    createRouter({ routerId: "a/b", backend: memoryWorld().backend(), queries: { q }, database });
  expect(create({ title: "T", description: "D" }, "mysql://other").url).toBeUndefined();
  expect(() => create(sqlQuery("SELECT 1"), "mysql://other")).toThrow("neither a PostgreSQL URL nor a path");
  expect(() => create(sqlQuery("SELECT 1"), undefined)).toThrow("Set --database or DATABASE_URL");
});

test("a router and an MCP reaction on one store each get every difference", async () => {
  const { path, exec, next, world } = await onTable();
  const scope = testScope();
  const reaction = createMcpReaction({
    backend: world.backend(),
    database: path,
    queries: { q: sqlQuery("SELECT * FROM t") },
    gateway: { host: "127.0.0.1", port: 0 },
  });
  scope.defer(() => reaction.stop());
  await reaction.start();
  const { read } = await connectV1(scope, reaction.url);
  expect(await read("q")).toBe('[{"id":1,"v":"old"}]');
  exec("UPDATE t SET v = 'new'");
  expect(await next(1)).toMatchObject([{ op: "u" }]);
  await expect.poll(() => read("q"), { timeout: 20_000 }).toBe('[{"id":1,"v":"new"}]');
});
