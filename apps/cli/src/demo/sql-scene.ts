import { writeFileSync } from "node:fs";
import { join } from "node:path";
import Database from "libsql";
import { print } from "../terminal.ts";
import { type StartAgent, untilHandled } from "./demo-agent.ts";

const queryId = "urgent-tickets";
const sql = "SELECT id, subject FROM tickets WHERE priority = 'high'";
const update = "UPDATE tickets SET priority = 'high' WHERE id = 2";

/** Makes a table of tickets in a new SQLite file, and the file of a query that watches it. */
export function createTickets(database: string, queryFolder: string): void {
  execute(
    database,
    `PRAGMA journal_mode = WAL;
     CREATE TABLE tickets (id INTEGER PRIMARY KEY, subject TEXT NOT NULL, priority TEXT NOT NULL);
     INSERT INTO tickets VALUES (1, 'A typo on the invoice', 'low'), (2, 'Checkout is down', 'low');`,
  );
  const query = { title: "Urgent tickets", description: "Tickets of high priority.", key: ["id"], every: "200ms", sql };
  writeFileSync(join(queryFolder, queryId), JSON.stringify(query));
}

/** Updates a ticket as any other program would, and shows the agent that this wakes. */
export async function showSqlUpdate(database: string, startAgent: StartAgent): Promise<void> {
  print(`The query ${queryId} is: ${sql}`);
  const agent = await startAgent({ name: "OnCall", queryId, operations: ["i"], instructions: "Look at it now." });
  print("");
  print(`This statement brings a row into the query's result: ${update}`);
  execute(database, update);
  await untilHandled([agent], 1);
}

function execute(path: string, statements: string): void {
  const connection = new Database(path);
  try {
    connection.exec(`PRAGMA busy_timeout = 5000; ${statements}`);
  } finally {
    connection.close();
  }
}
