import { join } from "node:path";
import { createAgent } from "@drasi-agent-router/consumer";
import { createRouter } from "@drasi-agent-router/router";
import { memoryWorld, recordingLogger } from "@drasi-agent-router/runtime/testing";
import Database from "libsql";
import { eventually } from "./eventually.ts";

/** A user's SQLite file. */
export function sqliteFile(scope, setUp, name = "shop.db") {
  const path = join(scope.directory(), name);
  const database = new Database(path);
  scope.defer(() => database.close());
  database.exec(`PRAGMA journal_mode = WAL; ${setUp}`);
  return { path, exec: (sql) => void database.exec(sql) };
}

export const sqlQuery = (sql, more = {}) => ({
  title: "T",
  description: "D",
  key: ["id"],
  every: "20ms",
  sql,
  ...more,
});

/** A router on a memory store that reads a real SQLite file, and an agent that hears every change of the query `q`. */
export async function sqlRig(scope, options, subscription = {}) {
  const routerId = "local/router";
  const [world, log, changes] = [memoryWorld(), recordingLogger(), []];
  const startRouter = async (more = {}) => {
    const backend = world.backend();
    const router = createRouter({ routerId, backend, log, ...options, ...more });
    scope.defer(() => router.stop());
    await router.start();
    const get = async (url) => JSON.parse((await backend.request({ method: "GET", url })).body);
    const status = async (id = "q") => (await get("/admin/queries")).queries.find((each) => each.query_id === id).sql;
    return { router, backend, get, status };
  };
  const first = await startRouter();
  const agent = createAgent({
    routerId,
    subscriber: { namespace: "local", app_id: "app", agent_name: "A" },
    backend: world.backend(),
    pacing: { batchWaitMs: 0 },
    onWake: (wake) => void changes.push(...wake.changes.map(({ op, before, after }) => ({ op, before, after }))),
  });
  scope.defer(() => agent.stop());
  await agent.start();
  await agent.subscribe("q", { operations: ["i", "u", "d"], ...subscription });
  return {
    ...first,
    world,
    log,
    startRouter,
    logged: (text) => log.lines.filter(({ message }) => message.includes(text)),
    /** Waits for at least this many changes, and gives all that have come since the last call. */
    next: (count) => eventually(() => changes.length >= count).then(() => changes.splice(0)),
    failure: (id = "q") => eventually(async () => (await first.status(id)).error),
  };
}
