import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createAgent } from "@drasi-agent-router/consumer";
import { embedded } from "@drasi-agent-router/runtime/backends";
import Database from "libsql";
import { eventually, freePort, spawnCommand } from "../support/index.ts";

/** A folder of query files. A query's key is `id` and it is read every 100 ms, unless it says otherwise. */
export function sqlFolder(scope, queries) {
  const [path, drafts] = [scope.directory(), scope.directory()];
  function write(id, query) {
    const fields = typeof query === "string" ? { sql: query } : query;
    const file = { title: "T", description: "D", key: ["id"], every: "100ms", ...fields };
    writeFileSync(join(drafts, id), JSON.stringify(file));
    renameSync(join(drafts, id), join(path, id));
  }
  for (const [id, query] of Object.entries(queries)) write(id, query);
  return { path, write };
}

/** Runs a command to its end. */
export async function runCommand(scope, args, env = {}) {
  const child = spawnCommand(scope, { args, env });
  const { code } = await child.exited;
  return { code, stdout: child.stdout, output: child.output };
}

/** The `serve` command on a SQLite store. Give it another's `store` and `folder` to run two routers on one file. */
export class Served {
  /** Of every process that it has started, the latest last. */
  children = [];

  static async start(scope, options) {
    const served = new Served(scope, options, await freePort());
    await served.start();
    return served;
  }

  constructor(scope, { database, queries, env, store, folder }, port) {
    this.scope = scope;
    this.env = { LOG_LEVEL: "debug", ...env };
    this.store = store ?? join(scope.directory(), "drasi.db");
    this.folder = folder ?? sqlFolder(scope, queries);
    this.url = `http://127.0.0.1:${port}`;
    this.args = ["--embedded", this.store, "--queries", this.folder.path, "--database", database, "--port", `${port}`];
  }

  get child() {
    return this.children.at(-1);
  }

  /** Starts a process without waiting for it. */
  launch() {
    this.children.push(spawnCommand(this.scope, { args: ["serve", ...this.args], env: this.env }));
    return this.child;
  }

  async start() {
    await this.launch().waitForLine("The router is ready.");
  }

  /** Stops the process with SIGSTOP, at a moment when it does not hold the store's write lock. */
  async freeze() {
    const file = new Database(this.store);
    file.exec("PRAGMA busy_timeout = 5000; BEGIN IMMEDIATE");
    this.child.signal("SIGSTOP");
    await eventually(() => readFileSync(`/proc/${this.child.pid}/stat`, "utf8").includes(") T "));
    file.exec("ROLLBACK");
    file.close();
  }

  logs() {
    return this.child.lines().flatMap((line) => (line.startsWith("{") ? [JSON.parse(line)] : []));
  }

  async text(path) {
    return (await fetch(`${this.url}${path}`)).text();
  }

  async json(path) {
    return JSON.parse(await this.text(path));
  }

  /** What `/admin/queries` says of a query's reads. */
  async reading(queryId) {
    return (await this.json("/admin/queries")).queries.find(({ query_id }) => query_id === queryId).sql;
  }

  waitForState(queryId, state, options) {
    const inState = () => this.reading(queryId).then((reading) => reading.state === state && reading);
    return this.child.waitFor(`${queryId} to be ${state}`, inState, options);
  }

  /** The sum of a metric's series for a query. */
  async metric(name, queryId) {
    const lines = (await this.text("/metrics")).split("\n");
    const series = lines.filter((line) => line.startsWith(`${name}{`) && line.includes(`query="${queryId}"`));
    return series.reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
  }

  /** Waits for that many more reads to end, well or badly. The second of them began after this call. */
  async waitForReads(queryId, count = 2) {
    const reads = () => this.metric("drasi_sql_reads_total", queryId);
    const wanted = (await reads()) + count;
    await this.child.waitFor(`${count} reads of ${queryId}`, async () => (await reads()) >= wanted);
  }

  /** Starts an agent that handles one wake at a time, and keeps every change that it is woken for. */
  async startAgent(subscriptions, name = "Recorder") {
    const changes = Object.fromEntries(Object.keys(subscriptions).map((queryId) => [queryId, []]));
    const agent = createAgent({
      routerId: "local/router",
      subscriber: { namespace: "local", app_id: "tests", agent_name: name },
      backend: embedded({ path: this.store, routerUrl: this.url }),
      pacing: { concurrency: 1, batchSize: 1_000, batchWaitMs: 0, wakesMax: 1_000_000 },
      subscriptions,
      onWake(wake) {
        for (const { op, before, after } of wake.changes) changes[wake.queryId].push({ op, before, after });
      },
    });
    this.scope.defer(() => agent.stop());
    await agent.start();
    await eventually(async () => (await agent.listSubscriptions()).every(({ status }) => status === "active"));
    /** Gives all of a query's changes, once there are at least that many. */
    const heard = (queryId, count) =>
      this.child.waitFor(`${count} changes of ${queryId}`, () => changes[queryId].length >= count && changes[queryId]);
    return { agent, changes, heard };
  }
}

export const inserted = (after) => ({ op: "i", after });
export const updated = (before, after) => ({ op: "u", before, after });
export const deleted = (before) => ({ op: "d", before });
