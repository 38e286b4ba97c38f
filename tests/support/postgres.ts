import { writeFileSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";
import type { Child } from "./child.ts";
import { unprivilegedProgram } from "./programs.ts";
import { freePort, type Scope } from "./scope.ts";
import { spawnUnprivileged, unprivilegedDirectory } from "./unprivileged.ts";

export interface PostgresDatabase {
  /** A superuser's, with the password in it. */
  readonly url: string;
  /**
   * Gives the rows, on a connection of its own, so that it works across restarts. Without `values` the text may hold
   * several statements, and the rows are the last one's.
   */
  query<Row = Record<string, unknown>>(sql: string, values?: unknown[]): Promise<Row[]>;
}

export interface Postgres extends PostgresDatabase {
  readonly port: number;
  readonly password: string;
  readonly process: Child;
  /** A new empty database on this server. */
  createDatabase(): Promise<PostgresDatabase>;
  /** Kills the server and its backends with SIGKILL. It stays down until `start`, which recovers from the log. */
  crash(): Promise<void>;
  /** Ends it cleanly. */
  stop(): Promise<void>;
  /** Starts it again, on the same port and data. */
  start(): Promise<void>;
}

const password = "hunter2-Xq7";

/** `settings` are the server's. `fsync` is off unless they say otherwise, which loses nothing while the kernel lives. */
export async function startPostgres(scope: Scope, settings: Record<string, string> = {}): Promise<Postgres> {
  const program = await unprivilegedProgram("postgres", "postgresql");
  const cwd = await createCluster(scope);
  const port = await freePort();
  const all = { listen_addresses: "127.0.0.1", port, unix_socket_directories: "", fsync: "off", ...settings };
  const args = ["-D", "data", ...Object.entries(all).flatMap(([name, value]) => ["-c", `${name}=${value}`])];

  async function launch(): Promise<Child> {
    const server = spawnUnprivileged(scope, program, { args, cwd });
    // Unlike SIGKILL, this also ends the backends and frees the shared memory.
    scope.defer(() => server.kill("SIGQUIT"));
    await server.waitForLine("ready to accept connections");
    return server;
  }

  let child = await launch();
  let databaseCount = 0;
  const main = database(port, "postgres");
  return {
    ...main,
    port,
    password,
    get process() {
      return child;
    },
    async createDatabase() {
      const name = `test_${++databaseCount}`;
      await main.query(`CREATE DATABASE ${name}`);
      return database(port, name);
    },
    async crash() {
      const backends = await main.query<{ pid: number }>("SELECT pid FROM pg_stat_activity");
      child.signal("SIGKILL");
      for (const { pid } of backends) killIfAlive(pid);
      await child.exited;
    },
    async stop() {
      await child.kill("SIGINT");
    },
    async start() {
      child = await launch();
    },
  };
}

/** Gives a directory with the cluster in `data`. */
async function createCluster(scope: Scope): Promise<string> {
  const cwd = unprivilegedDirectory(scope);
  writeFileSync(join(cwd, "password"), password, { mode: 0o644 });
  const access = ["--username=postgres", "--pwfile=password", "--auth=scram-sha-256"];
  const args = ["--pgdata=data", "--encoding=UTF8", "--locale=C", "--no-sync", ...access];
  const initdb = spawnUnprivileged(scope, await unprivilegedProgram("initdb", "postgresql"), { args, cwd });
  if ((await initdb.exited).code !== 0) throw new Error(`initdb failed.\n${initdb.output}`);
  return cwd;
}

function database(port: number, name: string): PostgresDatabase {
  const url = `postgres://postgres:${password}@127.0.0.1:${port}/${name}`;
  return {
    url,
    async query<Row>(sql: string, values?: unknown[]) {
      // The same error rejects the call.
      const client = new pg.Client(url).on("error", () => {});
      await client.connect();
      const results = [await client.query(sql, values).finally(() => client.end())].flat();
      return (results.at(-1)?.rows ?? []) as Row[];
    },
  };
}

function killIfAlive(pid: number): void {
  try {
    process.kill(pid, "SIGKILL");
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ESRCH") throw error;
  }
}
