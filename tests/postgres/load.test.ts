import pg from "pg";
import { expect, test } from "vitest";
import { eventually, testScope } from "../support/index.ts";
import { startPostgres } from "../support/postgres.ts";
import { sharedServer, tickets } from "./databases.ts";
import { inserted, Served } from "./served.ts";

const { serve } = sharedServer();
const ours = "FROM pg_stat_activity WHERE application_name = 'drasi-agent-router' AND datname = current_database()";
const numbered = (count, name, query) =>
  Object.fromEntries(Array.from({ length: count }, (_, index) => [`${name}-${index}`, query]));

async function connect(scope, { url }) {
  const client = new pg.Client(url);
  await client.connect();
  scope.defer(() => client.end());
  return client;
}

test("50 queries share at most 5 connections", async () => {
  const queries = numbered(50, "open", "SELECT id, (SELECT pg_sleep(0.01)::text) AS nap FROM tickets");
  const { database, served } = await serve(tickets, queries);
  const { heard } = await served.startAgent(numbered(50, "open", {}));
  await database.query("INSERT INTO tickets VALUES (3)");
  const seen = new Set();
  for (const queryId of Object.keys(queries)) {
    for (const { pid } of await database.query(`SELECT pid ${ours}`)) seen.add(pid);
    expect(await heard(queryId, 1)).toMatchObject([inserted({ id: 3 })]);
  }
  expect(seen.size).toBeGreaterThan(0);
  expect(seen.size).toBeLessThanOrEqual(5);
});

test("between reads, no transaction or lock is held", async () => {
  const { database } = await serve(tickets, { open: { sql: "SELECT * FROM tickets", every: "60m" } });
  await expect.poll(() => database.query(`SELECT DISTINCT state ${ours}`)).toEqual([{ state: "idle" }]);
});

/** The most time, in seconds, that the spans cover in any ten seconds. One such window begins with a span. */
function busiestTenSeconds(spans) {
  const coveredFrom = (from) =>
    spans.reduce((sum, [start, end]) => sum + Math.max(0, Math.min(end, from + 10) - Math.max(start, from)), 0);
  return Math.max(...spans.map(([start]) => coveredFrom(start)));
}

test("however often it is asked, a query runs for at most a fifth of ten seconds, or of a longer cycle", async () => {
  const scope = testScope();
  const server = await startPostgres(scope);
  // The database's own log says when each read began and ended.
  await server.query(`CREATE FUNCTION nap(seconds float8) RETURNS integer LANGUAGE plpgsql AS $$
    DECLARE began float8 := extract(epoch FROM clock_timestamp());
    BEGIN
      PERFORM pg_sleep(seconds);
      RAISE LOG 'napped % from % to %', seconds, began, extract(epoch FROM clock_timestamp());
      RETURN 1;
    END $$`);
  const naps = { short: 0.05, middling: 0.7, long: 2.2 };
  const queries = Object.fromEntries(Object.entries(naps).map(([id, nap]) => [id, `SELECT nap(${nap}) AS id`]));
  await Served.start(scope, { database: server.url, queries });
  const spansOf = (nap) =>
    [...server.process.output.matchAll(new RegExp(`napped ${nap} from (\\S+) to (\\S+)\n`, "g"))].map((match) =>
      match.slice(1).map(Number),
    );

  const notifier = await connect(scope, server);
  const hasEnough = () => spansOf(naps.long).length >= 2 && spansOf(naps.middling).length >= 4;
  await eventually(() => notifier.query("NOTIFY drasi_agent_router").then(hasEnough), { withinMs: 60_000 });

  expect(spansOf(naps.short).length).toBeGreaterThan(10);
  // A busy machine can stretch a read past what the last one led the router to expect.
  for (const nap of [naps.short, naps.middling]) {
    const stretch = Math.max(...spansOf(nap).map(([start, end]) => end - start - nap));
    expect(busiestTenSeconds(spansOf(nap))).toBeLessThanOrEqual(2 + stretch);
  }
  const [[start, end], [next]] = spansOf(naps.long);
  expect((end - start) / (next - start)).toBeLessThanOrEqual(0.2);
});

test.each([1, 8])("while %i queries wait for a lock, another is still read", async (count) => {
  const schema = `${tickets}; CREATE TABLE archive (id integer)`;
  const stuck = numbered(count, "stuck", { sql: "SELECT * FROM archive", timeout: "10m" });
  const { scope, database, served } = await serve(schema, { ...stuck, open: "SELECT id FROM tickets" });
  const { heard } = await served.startAgent({ open: {} });
  await (await connect(scope, database)).query("BEGIN; LOCK archive");
  await eventually(async () => (await database.query(`SELECT ${ours} AND wait_event_type = 'Lock'`)).length > 0);
  await served.waitForReads("open", 5);
  await database.query("INSERT INTO tickets VALUES (3)");
  expect(await heard("open", 1)).toEqual([inserted({ id: 3 })]);
});
