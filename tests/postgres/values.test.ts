import { encodeJson } from "@drasi-agent-router/contracts";
import { expect, test } from "vitest";
import { sharedServer, tickets } from "./databases.ts";
import { inserted } from "./served.ts";

const { serve } = sharedServer();

/** A value in SQL, and the JSON that an agent gets for it. */
const values = {
  bigint: ["9223372036854775807::bigint", "9223372036854775807"],
  numeric: ["12345678901234567890.123456789012345678901", "12345678901234567890.123456789012345678901"],
  float: ["0.1::float8 + 0.2::float8", "0.30000000000000004"],
  jsonb: [`'{"a": {"b": [9007199254740993, null]}}'::jsonb`, '{"a":{"b":[9007199254740993,null]}}'],
  json: [String.raw`E'{"a":\n\t[1,\r\n "x\\ny"]}'::json`, String.raw`{"a":[1,"x\ny"]}`],
  array: ["ARRAY[[1, NULL], [9007199254740993, 4]]", "[[1,null],[9007199254740993,4]]"],
  nothing: ["NULL::text", "null"],
  text: [String.raw`E'é😀 "a" \\ \n'`, String.raw`"é😀 \"a\" \\ \n"`],
  no_end: ["'infinity'::timestamp", '"infinity"'],
  date: ["'2024-03-10'::date", '"2024-03-10"'],
  bytea: [String.raw`'\x00ff'::bytea`, String.raw`"\\x00ff"`],
  nan: ["'NaN'::float8", '"NaN"'],
  numeric_nan: ["'NaN'::numeric", '"NaN"'],
  infinity: ["'-Infinity'::float8", '"-Infinity"'],
};
const columns = Object.entries(values).map(([name, [sql]]) => `${sql} AS "${name}"`);
const databaseSettings = (zone) => `DO $$ BEGIN
  EXECUTE format('ALTER DATABASE %I SET timezone = %L', current_database(), '${zone}');
  EXECUTE format('ALTER DATABASE %I SET bytea_output = escape', current_database());
  EXECUTE format('ALTER DATABASE %I SET extra_float_digits = 0', current_database());
  EXECUTE format('ALTER DATABASE %I SET datestyle = German', current_database());
END $$`;

test.each([
  ["UTC", "UTC", "+00:00"],
  ["America/New_York", "Asia/Kathmandu", "+05:45"],
  ["Pacific/Chatham", "America/Los_Angeles", "-08:00"],
])("values are exact, with the process in %s and the database in %s", async (TZ, databaseZone, offset) => {
  const local = "2024-01-10T02:30:00.123456";
  const times = `'${local}'::timestamp AS plain, '${local}${offset}'::timestamptz AS zoned`;
  const schema = `${tickets}; ${databaseSettings(databaseZone)}`;
  const { database, served } = await serve(
    schema,
    { all: `SELECT id, ${times}, ${columns.join()} FROM tickets` },
    { TZ },
  );
  const where = `[after.plain, after.zoned].all(time, timestamp(time) == timestamp("${local}${offset}"))`;
  const plain = await served.startAgent({ all: {} });
  const filtering = await served.startAgent({ all: { where } }, "Filter");
  await database.query("INSERT INTO tickets VALUES (3)");

  const [{ after }] = await plain.heard("all", 1);
  const got = Object.keys(values).map((name) => [name, encodeJson(after[name])]);
  expect(got).toEqual(Object.entries(values).map(([name, [, json]]) => [name, json]));
  const inUtc = new Date(local + offset).toISOString().replace("Z", "456+00:00");
  expect([after.plain, after.zoned]).toEqual([local + offset, inUtc]);
  expect(await filtering.heard("all", 1)).toHaveLength(1);
});

test("keys and values that differ only past a double's precision are told apart", async () => {
  const schema = `CREATE TABLE sums (id bigint, total numeric);
    INSERT INTO sums VALUES (9007199254740992, 0.10000000000000000001), (9007199254740993, 0.10000000000000000001)`;
  const { database, served } = await serve(schema, { sums: "SELECT * FROM sums" });
  const { heard } = await served.startAgent({ sums: {} });
  await database.query("UPDATE sums SET total = 0.10000000000000000002 WHERE id = 9007199254740993");
  expect((await heard("sums", 1)).map(({ op, after }) => [op, encodeJson(after)])).toEqual([
    ["u", '{"id":9007199254740993,"total":0.10000000000000000002}'],
  ]);
});

test.each([
  ["a semicolon", "SELECT id FROM tickets;\n", {}],
  ["a comment at its end", "SELECT id FROM tickets -- all of them", {}],
  ["a semicolon and then a comment", "SELECT id FROM tickets; -- all of them\n", {}],
  ["a semicolon in a string", "SELECT id, ';' AS sign FROM tickets", { sign: ";" }],
  ["a CTE and an order", "WITH t AS (SELECT id FROM tickets) SELECT * FROM t ORDER BY id DESC LIMIT 5", {}],
  ["odd column names", `SELECT id, 1 AS q, 2 AS "A ""b""", 3 AS r FROM tickets`, { q: 1, 'A "b"': 2, r: 3 }],
])("a query may have %s", async (_, sql, rest) => {
  const { database, served } = await serve(tickets, { open: sql });
  expect(await served.reading("open")).toMatchObject({ state: "ok" });
  const { heard } = await served.startAgent({ open: {} });
  await database.query("INSERT INTO tickets VALUES (3)");
  expect(await heard("open", 1)).toEqual([inserted({ id: 3, ...rest })]);
});
