import { expect, test } from "vitest";
import { eventually, testScope } from "../support/index.ts";
import { sqliteFile, sqlQuery, sqlRig } from "../support/sqlite-source.ts";

test.each([
  ["rows", "NULL", "over 200,000 rows. Narrow the query, or use Drasi."],
  ["bytes", "zeroblob(5000)", "over 128 MiB. Narrow the query, or use Drasi."],
])("a SQLite read of endless %s stops early", async (_, cell, message) => {
  const scope = testScope();
  const sql = `WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n) SELECT id, ${cell} AS v FROM n`;
  const queries = { q: sqlQuery(sql, { timeout: "1h" }) };
  const { status } = await sqlRig(scope, { database: sqliteFile(scope, "CREATE TABLE t (id)").path, queries });
  const error = await eventually(async () => (await status()).error, { withinMs: 55_000 });
  expect(error).toMatchObject({ code: "too_large", message: expect.stringContaining(message) });
});
