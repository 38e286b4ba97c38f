import { join } from "node:path";
import Database from "libsql";
import { pageSteps } from "./page-steps.ts";

/** The files and commands of the README's "Your first agent". */
export function firstAgent() {
  const steps = pageSteps("README.md");
  const linesFrom = (start) => steps.find(({ text }) => text.startsWith(start)).lines;
  const [serve, runAgent] = linesFrom("npx drasi-agent-router serve");
  const [createTable, insertTicket] = steps.flatMap(({ lines }) => lines.filter((line) => line.startsWith("sqlite3")));
  return { files: steps.filter(({ file }) => file), serve, runAgent, createTable, insertTicket };
}

/** Does what `sqlite3 FILE "SQL"` does in that folder, so that the tests need no such program. */
export function executeOn(folder, command) {
  const [, file, sql] = command.match(/^sqlite3 (\S+) "(.*)"$/);
  const database = new Database(join(folder, file));
  database.exec(sql);
  database.close();
}
