import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import pg from "pg";
import { bundle } from "../../tests/support/bundle.ts";
import { Child } from "../../tests/support/child.ts";
import { connectEvents, type HeardEvent } from "../../tests/support/mcp-events.ts";
import { connectOfficial, type Heard } from "../../tests/support/mcp-gateway.ts";
import { startPostgres } from "../../tests/support/postgres.ts";
import type { Scope } from "../../tests/support/scope.ts";
import type { Report } from "../measure/report.ts";
import { interleave } from "../measure/rounds.ts";
import { median, percentile } from "../measure/statistics.ts";
import { cpuMs, peakMiB } from "../measure/usage.ts";

const subscribers = 200;
const [warmUpCommits, commits] = [10, 50];
/** Each has a table and a query of its own. */
const contenders = {
  resources: { title: "`resources/updated`", history: false },
  stored: { title: "`events/stream`, stored history", history: "1d" },
  memory: { title: "`events/stream`, history in memory", history: false },
} as const;
type Name = keyof typeof contenders;
const names = Object.keys(contenders) as Name[];

/** From a change in PostgreSQL to each of 200 official clients, beside the same for resource notifications. */
export async function run(scope: Scope, report: Report): Promise<void> {
  const { database, reaction, url } = await startReaction(scope);
  const arrivals = new EventTarget();
  let waitsMs: number[] = [];
  let [turn, startMs] = [0, 0];
  function onRow(row: Record<string, unknown> | undefined): void {
    if (row?.turn !== turn) throw new Error("A client heard the wrong change.");
    if (waitsMs.push(performance.now() - startMs) === subscribers) arrivals.dispatchEvent(new Event("all"));
  }

  for (let count = 0; count < subscribers; count++) {
    const { follow } = await connectEvents(scope, { url });
    // No two filters are the same.
    const selection = { where: `after.turn > -${count + 1}` };
    for (const name of ["stored", "memory"]) {
      await follow({ name, delivery: "push", arguments: selection }, ({ data }: HeardEvent) => onRow(data.after));
    }
    const { client, subscribe } = await connectOfficial(scope, { kind: "v2 2026-07-28", url });
    await subscribe("resources");
    client.fallbackNotificationHandler = async ({ params }: { params?: unknown }) =>
      onRow(((params as Heard["params"]).data as HeardEvent["data"]).after);
  }

  const commit = (name: Name) => async () => {
    await setTimeout(25 + Math.random() * 25);
    const cpuBeforeMs = cpuMs(reaction);
    [waitsMs, startMs] = [[], performance.now()];
    const heard = once(arrivals, "all", { signal: AbortSignal.timeout(30_000) });
    await Promise.all([heard, database.query(`UPDATE ${name} SET turn = ${++turn} WHERE id = 1`)]);
    return { waitsMs, cpuMs: cpuMs(reaction) - cpuBeforeMs };
  };
  const turns = { resources: commit("resources"), stored: commit("stored"), memory: commit("memory") };
  await interleave(warmUpCommits, turns);
  const results = await interleave(commits, turns);
  const timesMs = (name: Name): number[] => results[name].flatMap((each) => each.waitsMs);

  report.table(
    `One row of 100, from its UPDATE to each of ${subscribers} clients`,
    names.map((name) => ({
      Delivery: contenders[name].title,
      "p50 ms": median(timesMs(name)),
      "p99 ms": percentile(timesMs(name), 99),
      "× resources": median(timesMs(name)) / median(timesMs("resources")),
      "Server CPU ms a change": results[name].reduce((total, each) => total + each.cpuMs, 0) / commits,
    })),
  );
  report.target("Change to streamed event, median ms, 200 subscribers", median(timesMs("stored")), { atMost: 250 });
  report.target("Peak MiB, 400 event streams", peakMiB(reaction), { atMost: 512 });
}

/** The `mcp-reaction` command at its defaults, on tables that have the triggers which `triggers` prints. */
async function startReaction(scope: Scope): Promise<{ database: pg.Client; reaction: Child; url: string }> {
  const [program, postgres] = [await bundle(scope, "apps/cli/src/main.ts"), await startPostgres(scope)];
  const database = new pg.Client(postgres.url);
  await database.connect();
  scope.defer(() => database.end());
  const queries = scope.directory();
  for (const name of names) {
    await database.query(`
      CREATE TABLE ${name} (id integer PRIMARY KEY, subject text, turn integer);
      INSERT INTO ${name} SELECT id, md5(id::text) || ' is late', 0 FROM generate_series(1, 100) id`);
    const { title, history } = contenders[name];
    const file = { title, description: title, key: ["id"], sql: `SELECT * FROM ${name}`, history };
    writeFileSync(join(queries, name), JSON.stringify(file));
  }
  const command = (...args: string[]): Child =>
    new Child(scope, process.execPath, { args: [program, ...args, "--queries", queries, "--database", postgres.url] });
  const triggers = command("triggers");
  if ((await triggers.exited).code !== 0) throw new Error(triggers.output);
  await database.query(triggers.stdout);
  const store = join(scope.directory(), "live.db");
  const reaction = command("mcp-reaction", "--embedded", store, "--port", "0", "--events-port", "0");
  const { url } = JSON.parse(await reaction.waitForLine("The MCP reaction is ready.")) as { url: string };
  return { database, reaction, url };
}
