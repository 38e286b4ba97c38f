import { watch } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import Database from "libsql";
import pg from "pg";
import { expect, test } from "vitest";
import { seededRandom } from "../../packages/runtime/src/testing/index.ts";
import { eventually, testScope } from "../support/index.ts";
import { startPostgres } from "../support/postgres.ts";
import { replay, sortedBy } from "./replay.ts";
import { deleted, inserted, Served, updated } from "./served.ts";
import { queries, schema, ticketWriter } from "./ticket-writer.ts";

const seed = Number(process.env.FUZZ_SEED || 1);
const kills = 30;
const crashesBeforeKills = [8, 22];
const truncateBeforeKill = 16;

async function openPostgres(scope) {
  const server = await startPostgres(scope);
  await server.query(schema);
  const pool = new pg.Pool({ connectionString: server.url, max: 1 }).on("error", () => {});
  scope.defer(() => pool.end());
  return {
    url: server.url,
    truncate: "TRUNCATE tickets",
    rows: (sql) => server.query(sql),
    // A write that meets a crash is made again. Whether the first try committed does not matter to the checker.
    write: (sql) => eventually(() => pool.query(sql)),
    async crash(served) {
      await server.crash();
      await served.waitForState("join", "failing");
      await server.start();
      await served.waitForState("join", "ok");
    },
  };
}

function openSqlite(scope) {
  const url = join(scope.directory(), "tickets.db");
  const file = new Database(url);
  scope.defer(() => file.close());
  file.exec(`PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; PRAGMA busy_timeout = 5000; ${schema}`);
  return {
    url,
    truncate: "DELETE FROM tickets",
    rows: async (sql) => file.prepare(sql).all(),
    write: async (sql) => file.exec(sql),
  };
}

/** Writes about a hundred statements a second. Returns a function that stops it. */
function startWriting(scope, database) {
  const next = ticketWriter(seededRandom(seed));
  const stopping = new AbortController();
  const writing = (async () => {
    while (!stopping.signal.aborted) await Promise.all([database.write(next()), setTimeout(10)]);
  })();
  const stop = () => (stopping.abort(), writing);
  scope.defer(stop);
  return stop;
}

/** Kills the router just after a write to its store, which is where a change could be lost or sent twice. */
async function killAfterWrites(served, count) {
  let left = count;
  const watcher = watch(`${served.store}-wal`, () => {
    if (--left === 0) served.child.signal("SIGKILL");
  });
  expect(await served.child.exited.finally(() => watcher.close())).toEqual({ code: null, signal: "SIGKILL" });
}

test.each([
  ["PostgreSQL, which crashes twice", openPostgres],
  ["SQLite", openSqlite],
])("through 30 kills of the router, an agent's wakes rebuild each result, on %s", async (_, open) => {
  const scope = testScope();
  const database = await open(scope);
  const served = await Served.start(scope, { database: database.url, queries });
  const { agent, changes, heard } = await served.startAgent({ filter: {}, join: {}, aggregate: {} });
  const random = seededRandom(seed + 1);
  const stopWriting = startWriting(scope, database);

  for (let kill = 1; kill <= kills; kill++) {
    // Every third router dies as it starts, while it takes up what the last one left and what changed meanwhile.
    if (kill % 3 !== 0) {
      await served.child.waitForLine("The router is ready.");
      if (crashesBeforeKills.includes(kill)) await database.crash?.(served);
      await heard("join", changes.join.length + 1);
    }
    if (kill === truncateBeforeKill) await database.write(database.truncate);
    await killAfterWrites(served, 1 + Math.floor(random() * 12));
    served.launch();
  }
  await served.child.waitForLine("The router is ready.");
  await stopWriting();

  for (const queryId of Object.keys(queries)) await served.waitForReads(queryId);
  for (const [queryId, { sql, key }] of Object.entries(queries)) {
    const result = sortedBy(await database.rows(sql), key[0]);
    expect(result.length).toBeGreaterThan(5);
    await expect.poll(() => replay(changes[queryId], key[0]), { timeout: 20_000 }).toEqual(result);
  }
  expect(new Set(changes.filter.map(({ op }) => op))).toEqual(new Set(["i", "u", "d"]));
  const { counts } = await agent.status();
  expect(counts).toMatchObject({ dead: 0, dropped: 0, discarded: 0 });
  // Copies show that some kills fell between sending a change and recording that it was sent.
  expect(counts.duplicate).toBeGreaterThan(0);
});

const [first, second, third] = [1, 2, 3].map((cost) => ({ id: 1, cost }));

test("the checker rebuilds rows from changes that follow each other", () => {
  const changes = [inserted(first), inserted({ id: 2 }), updated(first, second), deleted({ id: 2 })];
  expect(replay(changes, "id")).toEqual([second]);
});

test.each([
  ["a lost insert", [updated(first, second)], "does not start from"],
  ["a lost update", [inserted(first), updated(second, third)], "does not start from"],
  ["a lost delete", [inserted(first), inserted(second)], "does not start from"],
  ["a repeated insert", [inserted(first), inserted(first)], "unchanged row"],
  ["a repeated update", [inserted(first), updated(first, second), updated(first, second)], "unchanged row"],
  ["a repeated delete", [inserted(first), deleted(first), deleted(first)], "does not start from"],
  ["an update that changes nothing", [inserted(first), updated(first, first)], "unchanged row"],
])("the checker finds %s", (_, changes, fault) => {
  expect(() => replay(changes, "id")).toThrow(fault);
});
