import { expect, test } from "vitest";
import { freePort, testScope } from "../support/index.ts";
import { sharedServer, tickets } from "./databases.ts";
import { runCommand, sqlFolder } from "./served.ts";

const { create } = sharedServer();
const open = "SELECT id, subject FROM tickets";

function doctor(url, queries, ...flags) {
  const scope = testScope();
  return runCommand(scope, ["doctor", "--queries", sqlFolder(scope, queries).path, "--database", url, ...flags]);
}

test("doctor shows each query's columns, rows and time, but no row or password", async () => {
  const { url } = await create(`${tickets}; UPDATE tickets SET subject = 'private'`);
  const { code, output } = await doctor(url, { open, none: "SELECT id, 1 AS cost FROM tickets WHERE false" });
  expect(code).toBe(0);
  for (const shown of [/id, subject/, /2 rows/, /\d ms/, /id, cost/, /0 rows/]) expect(output).toMatch(shown);
  for (const secret of ["private", new URL(url).password]) expect(output).not.toContain(secret);
});

test.each([
  ["a missing table", "SELECT id FROM tikets", 'relation "tikets" does not exist'],
  ["a syntax error", "SELECT id,, FROM tickets", "syntax error"],
  ["a bad value", "SELECT id, subject::integer FROM tickets", 'invalid input syntax for type integer: "one"'],
  ["a key that is not a column", "SELECT subject FROM tickets WHERE false", /\bid\b/],
  ["a repeated key", "SELECT 1 AS id FROM tickets", /\bid\b/],
])("doctor explains %s, and goes on to the other queries", async (_, broken, cause) => {
  const { code, output } = await doctor((await create(tickets)).url, { broken, open });
  expect(code).not.toBe(0);
  expect(output).toMatch(cause);
  expect(output).toContain("2 rows");
});

test.each([
  ["a wrong password", async () => ({ password: "wrong-secret" }), /password/],
  ["a missing database", async () => ({ pathname: "/nowhere" }), /nowhere/],
  ["a closed port", async () => ({ port: await freePort() }), /ECONNREFUSED|refused/],
])("doctor explains %s, without the password", async (_, spoil, cause) => {
  const url = Object.assign(new URL((await create(tickets)).url), await spoil());
  const { code, output } = await doctor(url.href, { open });
  expect(code).not.toBe(0);
  expect(output).toMatch(cause);
  expect(output).not.toContain(url.password);
});

test("doctor --json prints only JSON", async () => {
  const { code, stdout } = await doctor((await create(tickets)).url, { open }, "--json");
  expect(code).toBe(0);
  expect(JSON.stringify(JSON.parse(stdout))).toContain("subject");
});

test("doctor warns of row-level security only if it applies to the role", async () => {
  const { url } = await create(`${tickets}; ALTER TABLE tickets ENABLE ROW LEVEL SECURITY;
    CREATE ROLE limited LOGIN PASSWORD 'secret'; GRANT SELECT ON tickets TO limited`);
  const limited = Object.assign(new URL(url), { username: "limited", password: "secret" }).href;
  expect((await doctor(limited, { open })).output).toMatch(/0 rows.*warning.*row-level security.*"tickets"/s);
  expect((await doctor(url, { open })).output).not.toContain("row-level security");
});

test("doctor --database with no query that has sql says so, and nothing of Dapr", async () => {
  const [scope, database] = [testScope(), "shop.db"];
  const noFolder = await runCommand(scope, ["doctor", "--database", database]);
  expect(noFolder).toMatchObject({ code: 1, output: expect.stringContaining("--database needs --queries") });
  const noSql = await doctor(database, { plain: { every: undefined } });
  expect(noSql).toMatchObject({ code: 0, output: expect.stringContaining("No query has sql") });
  expect(noFolder.output + noSql.output).not.toMatch(/routerId|Dapr|Reaction/);
});
