import pg from "pg";
import { expect, test } from "vitest";
import { eventually, testScope } from "../support/index.ts";
import { startPgBouncer } from "../support/pgbouncer.ts";
import { startPostgres } from "../support/postgres.ts";
import { sharedServer, tickets } from "./databases.ts";
import { deleted, inserted, runCommand, Served, sqlFolder, updated } from "./served.ts";

const { create, serve } = sharedServer();
/** No test lasts long enough for `every` to cause a read. */
const hourly = (sql) => ({ sql, every: "60m" });
const open = hourly("SELECT id FROM tickets");
const listeners = "FROM pg_stat_activity WHERE query ILIKE 'LISTEN%' AND datname = current_database()";
const waitForListener = (database) => eventually(async () => (await database.query(`SELECT ${listeners}`)).length > 0);

async function printTriggers(scope, folder, database) {
  const printed = await runCommand(scope, ["triggers", "--queries", folder.path, "--database", database.url]);
  expect(printed).toMatchObject({ code: 0 });
  return printed.stdout;
}

test("NOTIFY makes the router read at once", async () => {
  const { database, served } = await serve(tickets, { open });
  const { heard } = await served.startAgent({ open: {} });
  for (const id of [3, 4, 5]) {
    await database.query(`INSERT INTO tickets VALUES (${id}); NOTIFY drasi_agent_router`);
    await heard("open", id - 2);
  }
  expect(await heard("open", 3)).toEqual([3, 4, 5].map((id) => inserted({ id })));
});

test("a NOTIFY during a read causes another read", async () => {
  const sql = "SELECT id FROM tickets, (SELECT pg_sleep(0.5)) nap";
  const { database, served } = await serve(tickets, { open: hourly(sql) });
  const { heard } = await served.startAgent({ open: {} });
  await database.query("NOTIFY drasi_agent_router");
  await eventually(async () => (await database.query("SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))[0]);
  await database.query("INSERT INTO tickets VALUES (3); NOTIFY drasi_agent_router");
  expect(await heard("open", 1)).toEqual([inserted({ id: 3 })]);
});

test("a listener that is cut off comes back, and reads what it may have missed", async () => {
  const scope = testScope();
  const server = await startPostgres(scope);
  await server.query(tickets);
  const served = await Served.start(scope, { database: server.url, queries: { open } });
  const { heard } = await served.startAgent({ open: {} });
  await waitForListener(server);
  await server.query(`INSERT INTO tickets VALUES (3); COMMIT; SELECT pg_terminate_backend(pid) ${listeners}`);
  await heard("open", 1);

  await server.crash();
  await server.start();
  await waitForListener(server);
  await server.query("INSERT INTO tickets VALUES (4); NOTIFY drasi_agent_router");
  expect(await heard("open", 2)).toEqual([inserted({ id: 3 }), inserted({ id: 4 })]);
});

test("triggers covers awkward names, the tables behind views and joins, and every kind of write", async () => {
  const odd = `"My ""Schema"""."order; --$$\n'items'"`;
  const schema = `CREATE SCHEMA "My ""Schema""";
    CREATE TABLE ${odd} (id integer, "user" integer);
    CREATE TABLE "user" (id integer, name text);
    CREATE TABLE unread (id integer);
    CREATE VIEW inner_view AS SELECT * FROM "user";
    CREATE VIEW people AS SELECT * FROM inner_view;
    INSERT INTO "user" VALUES (1, 'Ada')`;
  const sql = `SELECT o.id, p.name FROM ${odd} o JOIN people p ON p.id = o."user"`;
  const { scope, database, served } = await serve(schema, { orders: hourly(sql) });
  const triggered = "SELECT DISTINCT relname FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid ORDER BY 1";
  const script = await printTriggers(scope, served.folder, database);
  expect(await database.query(triggered)).toEqual([]);
  await database.query(script);
  await database.query(script);
  expect(await database.query(triggered)).toEqual([{ relname: "order; --$$\n'items'" }, { relname: "user" }]);

  const { heard } = await served.startAgent({ orders: {} });
  const [ada, grace] = ["Ada", "Grace"].map((name) => ({ id: 7, name }));
  const steps = [
    [`INSERT INTO ${odd} VALUES (7, 1)`, inserted(ada)],
    [`UPDATE "user" SET name = 'Grace'`, updated(ada, grace)],
    [`DELETE FROM ${odd}`, deleted(grace)],
    [`INSERT INTO ${odd} VALUES (7, 1)`, inserted(grace)],
    [`TRUNCATE "user"`, deleted(grace)],
  ];
  for (const [index, [statement, change]] of steps.entries()) {
    await database.query(statement);
    expect((await heard("orders", index + 1)).slice(index)).toEqual([change]);
  }
});

test("triggers covers a partitioned table, whether a write names it or a partition", async () => {
  const schema = `CREATE TABLE events (id integer) PARTITION BY RANGE (id);
    CREATE TABLE early PARTITION OF events FOR VALUES FROM (0) TO (10);
    CREATE TABLE late PARTITION OF events FOR VALUES FROM (10) TO (20)`;
  const { scope, database, served } = await serve(schema, { events: hourly("SELECT id FROM events") });
  await database.query(await printTriggers(scope, served.folder, database));
  const { heard } = await served.startAgent({ events: {} });
  await database.query("INSERT INTO events VALUES (1)");
  await heard("events", 1);
  await database.query("INSERT INTO late VALUES (11)");
  expect(await heard("events", 2)).toEqual([inserted({ id: 1 }), inserted({ id: 11 })]);
});

test("the triggers' SQL applies for a query over a materialized view and a catalog", async () => {
  const scope = testScope();
  const database = await create(`${tickets}; CREATE MATERIALIZED VIEW frozen AS SELECT * FROM tickets`);
  const folder = sqlFolder(scope, { open: "SELECT id FROM frozen JOIN tickets USING (id), pg_namespace LIMIT 1" });
  await database.query(await printTriggers(scope, folder, database));
  expect(await database.query("SELECT DISTINCT tgrelid::regclass::text FROM pg_trigger")).toEqual([
    { tgrelid: "tickets" },
  ]);
});

test("through a transaction pooler every still holds, and other clients inherit no setting", async () => {
  const [scope, database] = [testScope(), await create(tickets)];
  const pooled = await startPgBouncer(scope, database.url);
  const queries = { open: "SELECT id FROM tickets", count: "SELECT count(*) AS id FROM tickets" };
  const served = await Served.start(scope, { database: pooled, queries });
  const { heard } = await served.startAgent({ open: {}, count: {} });
  await database.query("INSERT INTO tickets VALUES (3)");
  expect(await heard("open", 1)).toEqual([inserted({ id: 3 })]);
  expect(await heard("count", 2)).toHaveLength(2);

  const other = new pg.Client(pooled);
  await other.connect();
  scope.defer(() => other.end());
  const settings = "SELECT current_setting('transaction_read_only') AS a, current_setting('statement_timeout') AS b";
  expect((await other.query(settings)).rows).toEqual([{ a: "off", b: "0" }]);
});
