import { expect, test } from "vitest";
import { sharedServer } from "./databases.ts";
import { deleted } from "./served.ts";

const { serve } = sharedServer();
const patiently = { withinMs: 120_000 };
const advice = /narrow.*Drasi/is;

test("a result may have 200,000 rows, and not one more", async () => {
  const schema = "CREATE TABLE numbers AS SELECT generate_series(1, 200000) AS id";
  const { database, served } = await serve(schema, { numbers: "SELECT id FROM numbers" });
  expect(await served.waitForState("numbers", "ok", patiently)).toMatchObject({ rows: 200_000 });
  const { heard } = await served.startAgent({ numbers: {} });

  await database.query("INSERT INTO numbers VALUES (0)");
  const failing = await served.waitForState("numbers", "failing", patiently);
  expect(failing).toMatchObject({ rows: 200_000, error: { message: expect.stringMatching(advice) } });
  expect(failing.error.message).toContain("200,000");
  await database.query("DELETE FROM numbers WHERE id <= 1");
  expect(await heard("numbers", 1)).toEqual([deleted({ id: 1 })]);
});

test("a result may have 128 MiB, which a restart finds again, and not a row more", async () => {
  // Each row is 64 KiB as JSON, less one byte for whatever separates rows.
  const length = 65_535 - '{"id":1000,"body":""}'.length;
  const schema = "CREATE TABLE numbers AS SELECT generate_series(1000, 3047) AS id";
  const { database, served } = await serve(schema, { wide: `SELECT id, repeat('x', ${length}) AS body FROM numbers` });
  expect(await served.waitForState("wide", "ok", patiently)).toMatchObject({ rows: 2_048 });
  const { heard } = await served.startAgent({ wide: {} });

  await served.child.kill();
  await database.query("INSERT INTO numbers VALUES (3048)");
  await served.start();
  const { error } = await served.waitForState("wide", "failing", patiently);
  expect(error.message).toMatch(advice);
  expect(error.message).toContain("128 MiB");
  await database.query("DELETE FROM numbers WHERE id IN (1000, 3048)");
  await served.waitForState("wide", "ok", patiently);
  expect((await heard("wide", 1)).map(({ op, before }) => [op, before.id])).toEqual([["d", 1000]]);
});

test.each([
  ["rows", "SELECT generate_series(1, 1e12::bigint) AS id", "200,000"],
  ["bytes", "SELECT generate_series(1, 1e12::bigint) AS id, repeat('é', 500000) AS body", "128 MiB"],
])("a read of endless %s stops early", async (_, sql, limit) => {
  const { database, served } = await serve("SELECT", { endless: { sql, every: "60m", timeout: "10m" } });
  expect((await served.waitForState("endless", "failing", patiently)).error.message).toContain(limit);
  const running = `SELECT pid FROM pg_stat_activity
    WHERE application_name = 'drasi-agent-router' AND datname = current_database() AND state <> 'idle'`;
  await expect.poll(() => database.query(running), { timeout: 20_000 }).toEqual([]);
});

test("one value too large for a JavaScript string fails its query, and the router lives", async () => {
  const sql = "SELECT 1 AS id, repeat(repeat('x', 1000), 540000) AS body";
  const { served } = await serve("SELECT", { huge: { sql, every: "60m", timeout: "10m" }, small: "SELECT 1 AS id" });
  expect((await served.waitForState("huge", "failing", patiently)).error.message).toMatch(/narrow/i);
  await served.waitForReads("small");
  expect(await served.reading("small")).toMatchObject({ state: "ok" });
});
