import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { createInterface, type Interface } from "node:readline";
import pg from "pg";
import { bundle } from "../../tests/support/bundle.ts";
import { Child } from "../../tests/support/child.ts";
import { eventually } from "../../tests/support/eventually.ts";
import { type Postgres, startPostgres } from "../../tests/support/postgres.ts";
import { freePort, type Scope } from "../../tests/support/scope.ts";
import { Contender } from "./contender.ts";
import type { AgentSettings } from "./handler.ts";

export const ticketsSql = "SELECT * FROM tickets";

export interface OurSettings extends AgentSettings {
  /** Runs the router as the `serve` command, and not in the agent's process. */
  readonly isServed?: boolean;
  readonly hasTrigger?: boolean;
  readonly every?: string;
}

/** A row is about 110 bytes as JSON. */
const createTickets = (rows: number): string => `
  CREATE TABLE tickets (id integer PRIMARY KEY, subject text, priority text, turn integer, turn_rows integer);
  INSERT INTO tickets SELECT id, md5(id::text) || ' is late', 'high', 0, 0 FROM generate_series(1, ${rows}) id;
  ANALYZE tickets`;

const addJobsTrigger = `
  CREATE FUNCTION add_ticket_jobs() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    PERFORM graphile_worker.add_jobs(ARRAY(
      SELECT ('ticket', to_json(changed), NULL, NULL, NULL, NULL, NULL, NULL)::graphile_worker.job_spec FROM changed));
    RETURN NULL;
  END $$;
  CREATE TRIGGER add_jobs AFTER UPDATE ON tickets REFERENCING NEW TABLE AS changed
    FOR EACH STATEMENT EXECUTE FUNCTION add_ticket_jobs()`;

/** One PostgreSQL and the bundled programs. Each contender gets a database of its own, so that none hears another. */
export class Stage {
  readonly #server: Postgres;
  readonly #programs: { readonly command: string; readonly handler: string };

  static async open(scope: Scope): Promise<Stage> {
    const command = await bundle(scope, "apps/cli/src/main.ts");
    const external = { name: "external", resolveId: (id: string) => (id === "graphile-worker" ? false : null) };
    const handler = await bundle(scope, "bench/sql/handler.ts", [external]);
    return new Stage(await startPostgres(scope), { command, handler });
  }

  private constructor(server: Postgres, programs: { command: string; handler: string }) {
    this.#server = server;
    this.#programs = programs;
  }

  async startGraphile(scope: Scope, rows: number, { isBatching }: { isBatching: boolean }): Promise<Contender> {
    const { database, client } = await this.#createDatabase(scope, rows);
    const handler = await this.#startHandler(scope, { kind: "graphile", database, isBatching });
    await client.query(addJobsTrigger);
    // Without statistics of a full queue, it fetches jobs by a plan that is some fifty times slower.
    return new Contender({ ...handler, client, rows, afterBulk: "ANALYZE graphile_worker._private_jobs" });
  }

  async startOurs(scope: Scope, rows: number, settings: OurSettings): Promise<Contender> {
    const { isServed = false, hasTrigger = true, every, ...agent } = settings;
    const { database, client } = await this.#createDatabase(scope, rows);
    const [queries, store] = [scope.directory(), join(scope.directory(), "drasi.db")];
    const file = { title: "T", description: "D", key: ["id"], sql: ticketsSql, every };
    writeFileSync(join(queries, "tickets"), JSON.stringify(file));
    const command = (...args: string[]): Child =>
      new Child(scope, process.execPath, {
        args: [this.#programs.command, ...args, "--queries", queries, "--database", database],
      });

    if (hasTrigger) {
      const triggers = command("triggers");
      if ((await triggers.exited).code !== 0) throw new Error(triggers.output);
      await client.query(triggers.stdout);
    }
    const port = await freePort();
    const router = isServed ? command("serve", "--embedded", store, "--port", `${port}`) : undefined;
    await router?.waitForLine("The router is ready.");
    const routerUrl = router && `http://127.0.0.1:${port}`;
    if (routerUrl)
      await eventually(async () => (await (await fetch(`${routerUrl}/admin/queries`)).text()).includes('"ok"'));
    const handler = await this.#startHandler(scope, { kind: "agent", database, store, queries, routerUrl, ...agent });
    return new Contender({ ...handler, router, client, rows });
  }

  async #createDatabase(scope: Scope, rows: number): Promise<{ database: string; client: pg.Client }> {
    const { url } = await this.#server.createDatabase();
    const client = new pg.Client(url);
    await client.connect();
    scope.defer(() => client.end());
    await client.query(createTickets(rows));
    return { database: url, client };
  }

  async #startHandler(scope: Scope, plan: object): Promise<{ handler: Child; reports: Interface }> {
    const listener = createServer().listen(0, "127.0.0.1");
    scope.defer(() => listener.close());
    await once(listener, "listening");
    const connected = once(listener, "connection") as Promise<[Socket]>;
    const reportPort = (listener.address() as AddressInfo).port;
    const args = [this.#programs.handler, JSON.stringify({ ...plan, reportPort })];
    const handler = new Child(scope, process.execPath, { args });
    await handler.waitForLine("The handler is ready.");
    const [socket] = await connected;
    return { handler, reports: createInterface(socket) };
  }
}
