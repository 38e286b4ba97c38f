import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";
import { basename, resolve as resolvePath } from "node:path";
import { pathToFileURL } from "node:url";
import type { Database, ReadRequest, ResultSink } from "./database.ts";
import { sqlLimits } from "./limits.ts";
import { fixes, SqlError, timedOut } from "./sql-error.ts";
import { type ReaderFailure, type ReaderMessage, type ReaderSettings, readerMain } from "./sqlite-reader.ts";
import { refuseSqliteParameters } from "./statement.ts";

/**
 * Reads a SQLite file in child processes, one for each read in flight. The library runs a query on the calling thread
 * and cannot be interrupted, so in our own process a slow query would stop everything and no timeout could end it.
 */
export class SqliteDatabase implements Database {
  readonly #path: string;
  readonly #all = new Set<ChildProcess>();
  readonly #idle = new Set<ChildProcess>();

  constructor(path: string) {
    this.#path = resolvePath(path);
  }

  async read(request: ReadRequest, sink: ResultSink): Promise<void> {
    refuseSqliteParameters(request.statement);
    const [idle] = this.#idle;
    const reader = idle ?? (await this.#startReader());
    this.#idle.delete(reader);
    try {
      const failure = await runOn(reader, { request, sink, databaseName: `sqlite:${basename(this.#path)}` });
      this.#idle.add(reader);
      if (failure) throw sqliteError(failure);
    } finally {
      if (!this.#idle.has(reader)) reader.kill("SIGKILL");
    }
  }

  async close(): Promise<void> {
    const killed = [...this.#all].filter((reader) => reader.kill("SIGKILL"));
    await Promise.all(killed.map((reader) => once(reader, "exit")));
  }

  #startReader(): Promise<ChildProcess> {
    const settings: ReaderSettings = {
      libsqlPath: createRequire(import.meta.url).resolve("libsql"),
      path: this.#path,
      uri: `${pathToFileURL(this.#path).href}?mode=ro`,
      rowsMax: sqlLimits.resultRowsMax,
      charactersMax: sqlLimits.resultBytesMax,
    };
    const program = `(${readerMain.toString()})(JSON.parse(process.argv[1]), require)`;
    const reader = spawn(process.execPath, ["--eval", program, JSON.stringify(settings)], {
      stdio: ["ignore", "ignore", "ignore", "ipc"],
      serialization: "advanced",
      env: { ...process.env, NODE_OPTIONS: "" },
    });
    this.#all.add(reader);
    return new Promise((resolve, reject) => {
      const onEnd = (): void => {
        this.#all.delete(reader);
        this.#idle.delete(reader);
        reject(readerEnded());
      };
      reader.once("message", () => resolve(reader));
      reader.on("exit", onEnd).on("error", onEnd);
    });
  }
}

/** After a rejection, the reader may still be running the query. */
async function runOn(
  reader: ChildProcess,
  { request, sink, databaseName }: { request: ReadRequest; sink: ResultSink; databaseName: string },
): Promise<ReaderFailure | undefined> {
  const { statement, key, timeoutMs, signal } = request;
  signal.throwIfAborted();
  let stopWatching = (): void => {};
  const outcome = new Promise<ReaderFailure | undefined>((resolve, reject) => {
    const onMessage = (message: ReaderMessage): void => {
      try {
        if (message.kind === "columns") sink.columns(message.names, databaseName);
        else if (message.kind === "rows") for (const cells of message.rows) sink.row(cells.pop() as string, cells);
        else resolve(message.kind === "failed" ? message : undefined);
      } catch (error) {
        reject(error);
      }
    };
    const onExit = (): void => reject(readerEnded());
    const onAbort = (): void => reject(signal.reason);
    const deadline = setTimeout(() => reject(timedOut(timeoutMs)), timeoutMs);
    reader.on("message", onMessage).on("exit", onExit);
    signal.addEventListener("abort", onAbort);
    stopWatching = () => {
      clearTimeout(deadline);
      reader.off("message", onMessage).off("exit", onExit);
      signal.removeEventListener("abort", onAbort);
    };
  });
  request.onStart?.();
  reader.send({ statement, key });
  return outcome.finally(stopWatching);
}

function readerEnded(): SqlError {
  return new SqlError("query_failed", {
    problem: "The process that reads the SQLite file ended.",
    fix: "If this goes on, look for text that is not UTF-8 in the result, and check the machine's memory.",
  });
}

/** SQLite has one code for every mistake in a statement. Until it runs, its words can quote only the statement. */
function sqliteError({ step, code, text }: ReaderFailure): SqlError {
  const shownCode = code ? ` (${code})` : "";
  const fail = (ours: keyof typeof fixes, problem: string): SqlError =>
    new SqlError(ours, { problem: `${problem}${shownCode}.`, fix: fixes[ours], databaseText: text });
  if (step === "open") {
    // The path is not shown: it may be a mistyped URL, password and all.
    const problem = `The SQLite file ${code === "ENOENT" ? "does not exist" : `cannot be read${shownCode}`}.`;
    const fix = "Check the database's path. For PostgreSQL, give a URL that starts with postgres://.";
    return new SqlError("no_database", { problem, fix, databaseText: code === "ENOENT" ? undefined : code });
  }
  if (code === "SQLITE_READONLY") return fail("not_a_select", "The query is not a SELECT");
  if (step === "run") return fail("query_failed", "The query failed");
  const [, missing, name] = /^no such (table|column): (.{1,200})/.exec(text) ?? [];
  if (missing) {
    const problem = `The query names a ${missing} that does not exist: ${name}`;
    return fail(missing === "table" ? "no_such_table" : "no_such_column", problem);
  }
  if (!/syntax error|incomplete input|unrecognized token/.test(text)) return fail("query_failed", "The query failed");
  const [, near] = /^near ("\w{1,60}")/.exec(text) ?? [];
  return fail("syntax_error", `The query has a syntax error${near ? ` near ${near}` : ""}`);
}
