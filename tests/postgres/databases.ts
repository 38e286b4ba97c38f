import { beforeAll } from "vitest";
import { suiteScope, testScope } from "../support/index.ts";
import { startPostgres } from "../support/postgres.ts";
import { Served } from "./served.ts";

export const tickets = `
  CREATE TABLE tickets (id integer PRIMARY KEY, subject text);
  INSERT INTO tickets VALUES (1, 'one'), (2, 'two')`;

/** Call at the top of a file. Its tests share a server, and each gets a database of its own. */
export function sharedServer() {
  const suite = suiteScope();
  let server;
  beforeAll(async () => void (server = await startPostgres(suite)));

  async function create(schema) {
    const database = await server.createDatabase();
    await database.query(schema);
    return database;
  }

  /** A new database with a router that reads it. */
  async function serve(schema, queries, env) {
    const [scope, database] = [testScope(), await create(schema)];
    return { scope, database, served: await Served.start(scope, { database: database.url, queries, env }) };
  }

  return { create, serve };
}
