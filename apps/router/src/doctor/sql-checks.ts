import {
  type Database,
  openDatabase,
  parseDatabaseAddress,
  SqlError,
  type SqlQuery,
  sqlQueryOf,
  tryQuery,
} from "@drasi-agent-router/reaction";
import { silentLogger, systemClock } from "@drasi-agent-router/runtime";
import type { Catalog } from "../catalog.ts";
import { type Finding, failed, ok, warning } from "./finding.ts";

const probes = {
  postgres: "SELECT current_setting('server_version') AS version",
  sqlite: "SELECT sqlite_version() AS version, journal_mode FROM pragma_journal_mode",
};

/** Connects, then runs each query that has `sql`. With no such query it finds nothing. */
export async function* examineSql(given: string | undefined, catalog: Catalog): AsyncGenerator<Finding> {
  if (![...catalog.values()].some(sqlQueryOf)) return;
  const address = parseDatabaseAddress(given);
  const database = await openDatabase(address, { clock: systemClock, random: Math.random, log: silentLogger });
  try {
    const connection = await checkConnection(database, address.kind);
    yield connection;
    if (connection.result === "failed") return;
    for (const [queryId, config] of catalog) {
      const query = sqlQueryOf(config);
      if (query) yield* checkQuery(database, queryId, query);
    }
  } finally {
    await database.close();
  }
}

async function checkConnection(database: Database, kind: keyof typeof probes): Promise<Finding> {
  try {
    const { rows } = await tryQuery(database, sqlQueryOf({ sql: probes[kind], key: ["version"] }) as SqlQuery);
    const facts = JSON.parse(rows[0] ?? "{}") as { version: string; journal_mode?: string };
    if (kind === "postgres") return ok("database", `PostgreSQL ${facts.version} answers.`);
    if (facts.journal_mode === "wal") return ok("database", "The SQLite file can be read, and is in WAL mode.");
    const detail = "The SQLite file is not in WAL mode, so a writer has to wait for each of our reads.";
    return warning("database", detail, 'Run "PRAGMA journal_mode = WAL" on it once, or give writers a busy timeout.');
  } catch (error) {
    return failure("database", "", error);
  }
}

async function* checkQuery(database: Database, queryId: string, query: SqlQuery): AsyncGenerator<Finding> {
  try {
    const { columns, rows, readMs, unknownIgnored, tablesWithRowSecurity } = await tryQuery(database, query);
    const count = `${rows.length} ${rows.length === 1 ? "row" : "rows"}`;
    const detail = `${queryId}: ${count} in ${readMs} ms. Columns: ${columns.join(", ")}.`;
    yield unknownIgnored.length === 0
      ? ok("query", detail)
      : warning("query", `${detail} None is named ${unknownIgnored.join(" or ")}.`, "Correct ignore in its file.");
    if (tablesWithRowSecurity.length === 0) return;
    yield warning(
      "row_security",
      `${queryId}: row-level security may hide rows of ${tablesWithRowSecurity.join(", ")} from this role.`,
      "If the count is too low, add a policy that lets the role select those rows, or give it BYPASSRLS.",
    );
  } catch (error) {
    yield failure("query", `${queryId}: `, error);
  }
}

function failure(check: string, lead: string, error: unknown): Finding {
  if (!(error instanceof SqlError)) throw error;
  const text = error.revealDatabaseText();
  const fix = error.code === "query_failed" && text ? "Correct sql in the query's file, or the data." : error.fix;
  return failed(check, `${lead}${error.problem}${text ? ` Details: ${text}` : ""}`, fix);
}
