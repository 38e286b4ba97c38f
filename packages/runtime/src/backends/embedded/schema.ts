import type Libsql from "libsql";
import { ConfigError, StorageError } from "../../errors.ts";

const applicationId = 0x44_41_52_31;
const formatVersion = 1;

// A message's `due_ms` is 0 until it has to wait for a retry. Release 0.1.0 leases each message by `owner` and `due_ms`,
// and ignores `readers`. Beside it a message may be delivered twice, and none is lost, so the format's version is the same.
const schema = `
  CREATE TABLE IF NOT EXISTS state (key TEXT PRIMARY KEY, version INTEGER NOT NULL, value TEXT NOT NULL);
  CREATE TABLE IF NOT EXISTS messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT, topic TEXT NOT NULL, due_ms INTEGER NOT NULL DEFAULT 0,
    attempts INTEGER NOT NULL DEFAULT 0, owner TEXT, body TEXT NOT NULL);
  CREATE INDEX IF NOT EXISTS messages_by_turn ON messages (topic, due_ms DESC, id);
  CREATE TABLE IF NOT EXISTS readers (topic TEXT PRIMARY KEY, holder TEXT NOT NULL, until_ms INTEGER NOT NULL);
  PRAGMA application_id = ${applicationId};
  PRAGMA user_version = ${formatVersion};`;

const describeFile = `SELECT application_id AS id, user_version AS version,
    (SELECT count(*) FROM sqlite_schema) AS objects, (SELECT count(*) FROM sqlite_schema WHERE name = 'readers') AS readers
  FROM pragma_application_id, pragma_user_version`;

/** Refuses a file that is not ours, and adds the tables that one of ours lacks. */
export function prepareSchema(database: Libsql.Database, path: string): void {
  const [found] = database.prepare(describeFile).all() as [Record<"id" | "version" | "objects" | "readers", number>];
  const isNew = found.objects === 0;
  if (!isNew && found.id !== applicationId) {
    throw new ConfigError(`${path} is another program's SQLite database. Give the path of a new file.`);
  }
  if (!isNew && found.version !== formatVersion) {
    const message = `${path} has format ${found.version}, and this version reads only format ${formatVersion}.`;
    throw new StorageError("unknown_format", message);
  }
  database.exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL");
  if (found.readers === 0) database.transaction(() => database.exec(schema)).immediate();
}
