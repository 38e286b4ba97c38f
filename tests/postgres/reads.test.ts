// Single reads, with no router around them.
import { execFileSync } from "node:child_process";
import { chmodSync, chownSync, statSync } from "node:fs";
import { join } from "node:path";
import { openDatabase, sqlQueryOf, tryQuery } from "@drasi-agent-router/reaction";
import pg from "pg";
import { expect, onTestFinished, test, vi } from "vitest";
import { Comparison } from "../../packages/reaction/src/sources/sql/comparison.ts";
import { testScope } from "../support/index.ts";
import { startPostgres } from "../support/postgres.ts";
import { unprivilegedDirectory } from "../support/unprivileged.ts";
import { sharedServer, tickets } from "./databases.ts";

const { create } = sharedServer();
const open = "SELECT * FROM tickets";

async function readerOf(url) {
  const database = await openDatabase({ kind: "postgres", url }, {});
  onTestFinished(() => database.close());
  const queryOf = (sql) => sqlQueryOf({ sql, key: ["id"] });
  return {
    rows: async (sql) => (await tryQuery(database, queryOf(sql))).rows.map((row) => JSON.parse(row)),
    failure: (sql) => tryQuery(database, queryOf(sql)).catch((error) => error),
    shape: async (sql) => {
      const comparison = new Comparison(queryOf(sql), { shape: null });
      await database.read({ ...queryOf(sql), statement: sql, signal: new AbortController().signal }, comparison);
      return comparison.finish().shape;
    },
  };
}

test("a read is one round trip once its columns are known", async () => {
  const { shape } = await readerOf((await create(tickets)).url);
  await shape(open);
  const sent = vi.spyOn(pg.Client.prototype, "query");
  onTestFinished(() => sent.mockRestore());
  await shape(open);
  expect(sent).toHaveBeenCalledOnce();
});

test("a read follows columns that come, go or change their type", async () => {
  const database = await create("CREATE TABLE tickets AS SELECT 1 AS id");
  const { rows, failure } = await readerOf(database.url);
  for (const [change, row] of [
    ["ADD at text DEFAULT '2024-01-01 10:00+02'", { id: 1, at: "2024-01-01 10:00+02" }],
    [
      "ALTER at DROP DEFAULT, ALTER at TYPE timestamptz USING at::timestamptz",
      { id: 1, at: "2024-01-01T08:00:00+00:00" },
    ],
    ["DROP at", { id: 1 }],
  ] as const) {
    await rows(open);
    await database.query(`ALTER TABLE tickets ${change}`);
    expect(await rows(open)).toEqual([row]);
  }
  await database.query("ALTER TABLE tickets RENAME id TO number");
  expect(await failure(open)).toMatchObject({ code: "bad_key" });
});

test("results are comparable across hosts, and not across databases", async () => {
  const [{ url }, other] = [await create(tickets), await create(tickets)];
  const definitionOn = async (address) => (await (await readerOf(address)).shape(open)).definition;
  expect(await definitionOn(url.replace("127.0.0.1", "localhost"))).toBe(await definitionOn(url));
  expect(await definitionOn(other.url)).not.toBe(await definitionOn(url));
});

const inZone = (url, zone) => readerOf(`${url}?options=${encodeURIComponent(`-c timezone=${zone}`)}`);

test.each(["Asia/Kathmandu", "America/New_York"])("instants are in UTC, while the query runs in %s", async (zone) => {
  const { rows } = await inZone((await create("SELECT")).url, zone);
  const sql = `SELECT at AS id, ARRAY[at, NULL, 'infinity'] AS list, '{}'::timestamptz[] AS empty,
      NULL::timestamptz AS nothing, current_setting('timezone') AS zone
    FROM (SELECT '2024-03-10 10:00:00.5+02'::timestamptz AS at) t`;
  const id = "2024-03-10T08:00:00.5+00:00";
  expect(await rows(sql)).toEqual([{ id, list: [id, null, "infinity"], empty: [], nothing: null, zone }]);
});

test("a timestamp in an hour that daylight saving skips keeps its digits, and stays a key of its own", async () => {
  const { rows } = await inZone((await create("SELECT")).url, "America/New_York");
  const sql = "SELECT unnest('{2024-03-10 01:30, 2024-03-10 02:30, 2024-03-10 03:30}'::timestamp[]) AS id";
  expect((await rows(sql)).map(({ id }) => id.slice(11))).toEqual([
    "01:30:00-05:00",
    "02:30:00-04:00",
    "03:30:00-04:00",
  ]);
});

test.each([
  ["SELECT id FROM tickets WHERE id = $1", "syntax_error", "takes no parameters"],
  ["SELECT id FROM Customer", "no_such_table", "double quotes"],
  ["SELECT id FROM tickets WHERE (id = 1", "syntax_error", "at end of input"],
  ["SELECT id FROM tickets)", "syntax_error", "line 1, column 23"],
  ["SELECT id, 'open FROM tickets", "syntax_error", `near "'open FROM tickets"`],
  ["DELETE FROM tickets RETURNING id", "not_a_select", "not a SELECT"],
  ["COMMIT", "not_a_select", "not a SELECT"],
])("%s is explained in its own terms, and the next read works", async (sql, code, words) => {
  const { rows, failure } = await readerOf((await create(`${tickets}; CREATE TABLE "Customer" (id int)`)).url);
  const error = await failure(sql);
  expect(error.code).toBe(code);
  expect(`${error.message} ${error.revealDatabaseText()}`).toContain(words);
  expect(await rows(open)).toHaveLength(2);
});

test("each fault of TLS is named, and each fix that is advised works", async () => {
  const scope = testScope();
  const folder = unprivilegedDirectory(scope);
  const [key, certificate] = [join(folder, "key"), join(folder, "certificate")];
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=tests".split(" ");
  const names = ["-addext", "subjectAltName=DNS:localhost"];
  execFileSync("openssl", [...request, ...names, "-keyout", key, "-out", certificate], { stdio: "ignore" });
  chownSync(key, statSync(folder).uid, statSync(folder).gid);
  chmodSync(key, 0o600);
  const { url } = await startPostgres(scope, { ssl: "on", ssl_key_file: key, ssl_cert_file: certificate });
  const readWith = async (settings, host = "localhost") =>
    (await readerOf(`${url.replace("127.0.0.1", host)}?sslmode=${settings}`)).failure("SELECT 1 AS id");
  const fault = (words) => ({ code: "tls_failed", message: expect.stringMatching(words) });

  expect(await readWith("verify-full&sslrootcert=/no/such/file")).toMatchObject(fault(/cannot be read.*sslrootcert/));
  expect(await readWith("verify-full")).toMatchObject(fault(/self-signed.*no-verify.*uselibpqcompat=true/));
  const trusting = `verify-full&sslrootcert=${certificate}`;
  expect(await readWith(trusting, "127.0.0.1")).toMatchObject(fault(/another host name/));
  for (const fix of [trusting, "no-verify", "require&uselibpqcompat=true"]) {
    expect(await readWith(fix)).toMatchObject({ columns: ["id"] });
  }
});
