import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Database from "libsql";
import { freePort, spawnCommand, spawnSource } from "./index.ts";
import { pageSteps } from "./page-steps.ts";

/** The files and commands of the README's "Your first agent". */
export function firstAgent() {
  const steps = pageSteps("README.md");
  const linesFrom = (start) => steps.find(({ text }) => text.startsWith(start)).lines;
  const [serve, runAgent] = linesFrom("npx drasi-agent-router serve");
  const [createTable, insertTicket, insertMinorTicket] = steps.flatMap(({ lines }) =>
    lines.filter((line) => line.startsWith("sqlite3")),
  );
  return { files: steps.filter(({ file }) => file), serve, runAgent, createTable, insertTicket, insertMinorTicket };
}

/** Does what `sqlite3 FILE "SQL"` does in that folder, so that the tests need no such program. */
export function executeOn(folder, command) {
  const [, file, sql] = command.match(/^sqlite3 (\S+) "(.*)"$/);
  const database = new Database(join(folder, file));
  database.exec(sql);
  database.close();
}

/** The README's folder, with its table made and some tickets already in it. */
export async function readersFolder(scope, oldTickets = ["Already there"]) {
  const readme = firstAgent();
  const [cwd, port] = [scope.directory(), await freePort()];
  mkdirSync(join(cwd, "queries"));
  for (const { file, text } of readme.files) writeFileSync(join(cwd, file), text);
  const addTicket = (subject) => executeOn(cwd, readme.insertTicket.replace("Checkout is down", subject));
  const whenReady = (child, line) => child.waitForLine(line).then(() => child);
  const args = [...readme.serve.split(" ").slice(2), "--port", `${port}`];
  const env = { ROUTER_URL: `http://127.0.0.1:${port}` };
  executeOn(cwd, readme.createTable);
  for (const subject of oldTickets) addTicket(subject);
  return {
    url: env.ROUTER_URL,
    addTicket,
    execute: (command) => executeOn(cwd, command),
    router: () => whenReady(spawnCommand(scope, { args, cwd }), "is ready"),
    agent: () => whenReady(spawnSource(scope, "examples/first-agent.ts", { cwd, env }), "Waiting for tickets."),
  };
}
