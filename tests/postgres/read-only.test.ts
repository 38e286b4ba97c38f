import { expect, test } from "vitest";
import { testScope } from "../support/index.ts";
import { sharedServer, tickets } from "./databases.ts";
import { inserted, runCommand, Served } from "./served.ts";

const { create, serve } = sharedServer();

const schema = `${tickets};
  CREATE SEQUENCE numbers;
  CREATE FUNCTION close_all() RETURNS integer LANGUAGE sql AS 'DELETE FROM tickets; SELECT 1'`;

const writes = {
  delete: "DELETE FROM tickets RETURNING id",
  cte: "WITH gone AS (DELETE FROM tickets RETURNING id) SELECT id FROM gone",
  statements: "SELECT id FROM tickets; DELETE FROM tickets",
  commit: "SELECT 1 AS id; COMMIT; BEGIN READ WRITE; DELETE FROM tickets; COMMIT",
  brackets: "SELECT 1 AS id) q; COMMIT; BEGIN READ WRITE; DELETE FROM tickets; COMMIT; SELECT * FROM (SELECT 1 AS id",
  function: "SELECT close_all() AS id",
  sequence: "SELECT nextval('numbers') AS id",
  into: "SELECT id INTO copied FROM tickets",
  lock: "SELECT id FROM tickets FOR UPDATE",
  setting: "SELECT set_config('transaction_read_only', 'off', true), close_all() AS id",
};

test("a query that would write fails and changes nothing, even as a superuser, in any command", async () => {
  const { scope, database, served } = await serve(schema, writes);
  for (const queryId of Object.keys(writes)) await served.waitForState(queryId, "failing");
  for (const command of ["doctor", "triggers"]) {
    const { code } = await runCommand(scope, [command, "--queries", served.folder.path, "--database", database.url]);
    expect(code).not.toBe(0);
  }
  const state = "SELECT count(*)::int, to_regclass('copied') AS copied, (SELECT is_called FROM numbers) FROM tickets";
  expect(await database.query(state)).toEqual([{ count: 2, copied: null, is_called: false }]);
});

test("a setting that one query changes does not reach the next read", async () => {
  const { database, served } = await serve(schema, {
    setting: `SELECT 1 AS id, set_config('default_transaction_read_only', 'off', false) AS a,
              set_config('search_path', 'nowhere', false) AS b`,
    function: "SELECT public.close_all() AS id",
    open: "SELECT * FROM tickets",
  });
  await served.waitForReads("setting", 5);
  await served.waitForReads("function");
  expect(await served.reading("open")).toMatchObject({ state: "ok", rows: 2 });
  expect(await database.query("SELECT count(*)::int FROM tickets")).toEqual([{ count: 2 }]);
});

test("a role with only SELECT is enough", async () => {
  const database = await create(`${tickets};
    CREATE ROLE reader LOGIN PASSWORD 'p@ss/w:rd';
    GRANT SELECT ON tickets TO reader;
    REVOKE CREATE ON SCHEMA public FROM PUBLIC;
    DO $$ BEGIN EXECUTE format('REVOKE TEMPORARY ON DATABASE %I FROM PUBLIC', current_database()); END $$`);
  const url = Object.assign(new URL(database.url), { username: "reader", password: "p@ss/w:rd" });
  const served = await Served.start(testScope(), { database: url.href, queries: { open: "SELECT id FROM tickets" } });
  const { heard } = await served.startAgent({ open: {} });
  await database.query("INSERT INTO tickets VALUES (3)");
  expect(await heard("open", 1)).toEqual([inserted({ id: 3 })]);
});
