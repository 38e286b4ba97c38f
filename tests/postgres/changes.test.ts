import { expect, test } from "vitest";
import { connectV1, launchReaction } from "../support/mcp-reaction.ts";
import { testScope } from "../support/index.ts";
import { sharedServer, tickets } from "./databases.ts";
import { replay } from "./replay.ts";
import { deleted, inserted, Served, sqlFolder, updated } from "./served.ts";

const { create, serve } = sharedServer();
const open = "SELECT * FROM tickets";
const [one, two, three] = ["one", "two", "three"].map((subject, index) => ({ id: index + 1, subject }));
const addThree = "INSERT INTO tickets VALUES (3, 'three')";
const gapsOf = async (served) =>
  (await served.json("/admin/decisions?limit=1000")).decisions.filter((each) => JSON.stringify(each).includes("gap"));

test("a row that enters, changes in or leaves the result is an insert, an update or a delete", async () => {
  const { database, served } = await serve(tickets, { open: `${open} WHERE subject <> 'closed'` });
  const { heard } = await served.startAgent({ open: {} });
  await database.query(addThree);
  await heard("open", 1);
  await database.query("UPDATE tickets SET subject = 'uno' WHERE id = 1");
  await heard("open", 2);
  await database.query("UPDATE tickets SET subject = 'closed' WHERE id = 2");
  expect(await heard("open", 3)).toEqual([inserted(three), updated(one, { id: 1, subject: "uno" }), deleted(two)]);
});

test("the first read wakes nobody, and the log gives its row count", async () => {
  const { database, served } = await serve("SELECT", { open });
  const { heard } = await served.startAgent({ open: {} });
  await database.query(tickets);
  await served.waitForState("open", "ok");
  await database.query(addThree);
  expect(await heard("open", 1)).toEqual([inserted(three)]);
  expect(served.logs()).toContainEqual(expect.objectContaining({ rows: 2 }));
});

test.each(["SIGTERM", "SIGKILL"])("after %s, only what changed meanwhile wakes an agent", async (signal) => {
  const { database, served } = await serve(tickets, { open });
  const { heard } = await served.startAgent({ open: {} });
  await served.child.kill(signal);
  await served.start();
  await served.waitForReads("open");
  await served.child.kill(signal);
  await database.query("DELETE FROM tickets WHERE id = 1");
  await served.start();
  await heard("open", 1);
  await database.query(addThree);
  expect(await heard("open", 2)).toEqual([deleted(one), inserted(three)]);
});

test.each([
  ["sql", { sql: `${open} WHERE id > 1` }],
  ["key", { sql: open, key: ["subject"] }],
])("the first read after %s is edited wakes nobody, and reports a gap", async (_, edited) => {
  const { database, served } = await serve(tickets, { open });
  const { heard } = await served.startAgent({ open: {} });
  expect(await gapsOf(served)).toEqual([]);
  served.folder.write("open", edited);
  await expect.poll(() => gapsOf(served), { timeout: 20_000 }).toHaveLength(1);
  await database.query(addThree);
  expect(await heard("open", 1)).toEqual([inserted(three)]);
});

test("an edit of anything else loses no change", async () => {
  const { database, served } = await serve(tickets, { open: { sql: open, every: "60m" } });
  const { heard } = await served.startAgent({ open: {} });
  await database.query(addThree);
  served.folder.write("open", { sql: open, title: "Another" });
  expect(await heard("open", 1)).toEqual([inserted(three)]);
  expect(await gapsOf(served)).toEqual([]);
});

test("when columns come or go, those that both reads have are compared", async () => {
  const { database, served } = await serve(tickets, { open });
  const { heard } = await served.startAgent({ open: {} });
  await database.query("ALTER TABLE tickets ADD cost integer DEFAULT 5; UPDATE tickets SET subject = '1' WHERE id = 1");
  await heard("open", 1);
  await database.query("UPDATE tickets SET cost = 6 WHERE id = 2");
  await heard("open", 2);
  await database.query("ALTER TABLE tickets DROP subject");
  await served.waitForReads("open");
  await database.query("INSERT INTO tickets VALUES (3, 7)");
  expect(await heard("open", 3)).toEqual([
    updated(one, { id: 1, subject: "1", cost: 5 }),
    updated({ ...two, cost: 5 }, { ...two, cost: 6 }),
    inserted({ id: 3, cost: 7 }),
  ]);
});

test("with now() in the query, a row wakes when it falls due, and one due in an hour does not", async () => {
  const schema = "CREATE TABLE reminders (id integer, due_at timestamptz)";
  const { database, served } = await serve(schema, {
    due: "SELECT id, now() >= due_at AS is_due FROM reminders WHERE due_at <= now()",
  });
  const { heard } = await served.startAgent({ due: {} });
  await database.query(
    "INSERT INTO reminders VALUES (1, now() + interval '1 hour'), (2, now() + interval '2 seconds')",
  );
  await heard("due", 1);
  expect(await database.query("SELECT id FROM reminders WHERE due_at <= now()")).toEqual([{ id: 2 }]);
  await served.waitForReads("due");
  await database.query("INSERT INTO reminders VALUES (3, now())");
  expect(await heard("due", 2)).toEqual([inserted({ id: 2, is_due: true }), inserted({ id: 3, is_due: true })]);
});

test("a column that differs on every read gets one warning, and ignore leaves it out of the comparison", async () => {
  const sql = "SELECT *, now() - '2020-01-01' AS ticket_age FROM tickets";
  const { database, served } = await serve(tickets, { noisy: sql, quiet: { sql, ignore: ["ticket_age"] } });
  const { heard } = await served.startAgent({ quiet: {} });
  await served.child.waitForLine("ticket_age");
  await served.waitForReads("noisy", 10);
  const warnings = served.child.lines().filter((line) => line.includes("ticket_age"));
  expect(warnings).toEqual([expect.stringMatching(/(?=.*noisy)(?=.*ignore)/)]);

  await database.query("UPDATE tickets SET subject = 'uno' WHERE id = 1");
  expect(await heard("quiet", 1)).toMatchObject([updated(one, { subject: "uno", ticket_age: expect.any(String) })]);
});

test("of two routers on one file only one sends, and the other takes over when it dies", async () => {
  const { scope, database, served: first } = await serve("CREATE TABLE tickets (id integer)", { open });
  const { agent, changes } = await first.startAgent({ open: {} });
  const second = await Served.start(scope, { database: database.url, store: first.store, folder: first.folder });
  await second.waitForState("open", "standby");
  const rebuilt = () => replay(changes.open, "id").length;

  for (let id = 1; id <= 10; id++) {
    await database.query("INSERT INTO tickets VALUES ($1)", [id]);
    await expect.poll(rebuilt, { timeout: 20_000 }).toBe(id);
  }
  expect(await agent.status()).toMatchObject({ counts: { duplicate: 0 } });
  expect(await second.metric("drasi_sql_reads_total", "open")).toBe(0);

  await first.child.kill();
  await database.query("INSERT INTO tickets VALUES (11)");
  await second.waitForState("open", "ok");
  await expect.poll(rebuilt, { timeout: 20_000 }).toBe(11);
});

test("a router that was frozen past its lease sends nothing when it thaws", async () => {
  const { scope, database, served: first } = await serve(tickets, { open });
  const { changes, heard } = await first.startAgent({ open: {} });
  const second = await Served.start(scope, { database: database.url, store: first.store, folder: first.folder });
  await first.freeze();
  await database.query(addThree);
  await heard("open", 1);
  await second.waitForState("open", "ok");
  first.child.signal("SIGCONT");
  await first.waitForState("open", "standby");
  await database.query("DELETE FROM tickets WHERE id = 1");
  await heard("open", 2);
  expect(changes.open).toEqual([inserted(three), deleted(one)]);
});

test("mcp-reaction serves a SQL query's rows and changes to the official client", async () => {
  const [scope, database] = [testScope(), await create(tickets)];
  const args = ["--embedded", `${scope.directory()}/live.db`, "--events-port", "0", "--database", database.url];
  args.push("--queries", sqlFolder(scope, { open }).path);
  const first = await launchReaction(scope, args);
  const { client, heard, read } = await connectV1(scope, first.url);
  await client.subscribeResource({ uri: "drasi://query/open" });
  expect(JSON.parse(await read("open"))).toEqual([one, two]);
  await database.query(addThree);
  await expect.poll(() => heard, { timeout: 20_000 }).toMatchObject([{ operation: "added", data: three }]);

  await first.child.kill();
  await database.query("DELETE FROM tickets WHERE id = 1");
  const again = await connectV1(scope, (await launchReaction(scope, args)).url);
  await expect.poll(async () => JSON.parse(await again.read("open")), { timeout: 20_000 }).toEqual([two, three]);
});
