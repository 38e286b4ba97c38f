import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import type Libsql from "libsql";
import { CodedError, ConfigError, StorageError } from "../../errors.ts";
import { sleep, systemClock } from "../../ports/clock.ts";

const applicationId = 0x44_41_52_31;
const formatVersion = 1;
const lockWaitMs = 5000;

// A message's `due_ms` is 0 while it is new, then the end of its lease or of its wait for a retry.
const schema = `
  CREATE TABLE IF NOT EXISTS state (key TEXT PRIMARY KEY, version INTEGER NOT NULL, value TEXT NOT NULL);
  CREATE TABLE IF NOT EXISTS messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT, topic TEXT NOT NULL, due_ms INTEGER NOT NULL DEFAULT 0,
    attempts INTEGER NOT NULL DEFAULT 0, owner TEXT, body TEXT NOT NULL);
  CREATE INDEX IF NOT EXISTS messages_by_turn ON messages (topic, due_ms DESC, id);
  PRAGMA application_id = ${applicationId};
  PRAGMA user_version = ${formatVersion};`;

type Parameter = string | number;

export class Connection {
  readonly #database: Libsql.Database;
  readonly #statements = new Map<string, Libsql.Statement>();

  constructor(database: Libsql.Database) {
    this.#database = database;
  }

  rows<Row>(sql: string, ...parameters: Parameter[]): Row[] {
    return this.#statement(sql).all(parameters) as Row[];
  }

  /** Returns how many rows changed. */
  run(sql: string, ...parameters: Parameter[]): number {
    return this.#statement(sql).run(parameters).changes;
  }

  transaction<T>(work: () => T): T {
    return this.#database.transaction(work).immediate();
  }

  close(): void {
    this.#statements.clear();
    this.#database.close();
  }

  #statement(sql: string): Libsql.Statement {
    const statement = this.#statements.get(sql) ?? this.#database.prepare(sql);
    this.#statements.set(sql, statement);
    return statement;
  }
}

/** The SQLite file, opened when it is first used and again after a `close`. */
export class DatabaseFile {
  readonly #path: string;
  #opening: Promise<Connection> | undefined;

  constructor(path: string) {
    this.#path = path;
  }

  /** Rejects only with errors that are safe to log. */
  async use<T>(work: (connection: Connection) => T): Promise<T> {
    this.#opening ??= open(this.#path).catch((error: unknown) => {
      this.#opening = undefined;
      if (error instanceof CodedError) throw error;
      throw new ConfigError(`${this.#path} cannot be opened as a SQLite database (${codeOf(error)}).`);
    });
    const connection = await this.#opening;
    try {
      return work(connection);
    } catch (error) {
      throw new StorageError("unavailable", `The database ${this.#path} failed (${codeOf(error)}).`);
    }
  }

  async close(): Promise<void> {
    const opening = this.#opening;
    this.#opening = undefined;
    (await opening?.catch(() => undefined))?.close();
  }
}

function codeOf(error: unknown): string {
  return (error as { code?: string }).code || "not a file that can be written";
}

async function open(path: string): Promise<Connection> {
  const { default: Database } = await import("libsql");
  mkdirSync(dirname(path), { recursive: true });
  // Rows are private, and SQLite gives its side files the permissions of this one.
  if (!existsSync(path)) writeFileSync(path, "", { flag: "a", mode: 0o600 });
  const deadlineMs = performance.now() + lockWaitMs;
  for (;;) {
    const database = new Database(path);
    try {
      initialise(database, path);
      return new Connection(database);
    } catch (error) {
      database.close();
      // When two processes switch a new file to WAL together, SQLite fails one of them without waiting.
      if (!codeOf(error).startsWith("SQLITE_BUSY") || performance.now() > deadlineMs) throw error;
      await sleep(systemClock, Math.random() * 50);
    }
  }
}

function initialise(database: Libsql.Database, path: string): void {
  database.exec(`PRAGMA busy_timeout = ${lockWaitMs}`);
  const [found] = database
    .prepare(`SELECT application_id AS id, user_version AS version, (SELECT count(*) FROM sqlite_schema) AS objects
              FROM pragma_application_id, pragma_user_version`)
    .all() as [{ id: number; version: number; objects: number }];
  const isNew = found.objects === 0;
  if (!isNew && found.id !== applicationId) {
    throw new ConfigError(`${path} is another program's SQLite database. Give the path of a new file.`);
  }
  if (!isNew && found.version !== formatVersion) {
    const message = `${path} has format ${found.version}, and this version reads only format ${formatVersion}.`;
    throw new StorageError("unknown_format", message);
  }
  database.exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL");
  if (isNew) database.transaction(() => database.exec(schema)).immediate();
}
