import { expect, test } from "vitest";
import { z } from "zod";
import { checkQueryConfig } from "./query-files.ts";
import { namesSetting } from "./query-source.ts";
import { checkSqlSettings, sqlQueryOf, sqlSettings } from "./sql-settings.ts";

const schema = z.strictObject({ key: namesSetting.optional(), ...sqlSettings }).superRefine(checkSqlSettings);
const read = (settings) => sqlQueryOf(checkQueryConfig("It", settings, schema));
const least = { sql: "SELECT 1", key: ["id"] };

test("a query runs every second, for at most 30, unless its file says otherwise", () => {
  expect(read(least)).toEqual({ ...least, everyMs: 1_000, timeoutMs: 30_000, ignore: [] });
});

test.each([
  ["500ms", 500],
  ["1.5s", 1_500],
  [" 2 Minutes ", 120_000],
  ["1m30s", 90_000],
  ["1 h 30 min", 5_400_000],
  ["1H", 3_600_000],
  ["1d", 86_400_000],
])("every: %s", (every, everyMs) => {
  expect(read({ ...least, EVERY: every }).everyMs).toBe(everyMs);
});

test.each([
  [{ ...least, every: 5 }, "every must be a number and a unit"],
  [{ ...least, every: "5" }, "every must be a number and a unit"],
  [{ ...least, every: "1m30" }, "every must be a number and a unit"],
  [{ ...least, every: "9ms" }, "every must be from 10ms to 24h"],
  [{ ...least, timeout: "25h" }, "timeout must be from 10ms to 24h"],
  [{ sql: "SELECT 1" }, "sql needs key"],
  [{ ...least, key: [] }, "sql needs key"],
  [{ ...least, sql: null }, "sql is empty"],
  [{ every: "1s" }, "every has no effect without sql"],
])("%j is refused", (settings, message) => {
  expect(() => read(settings)).toThrow(message);
});
