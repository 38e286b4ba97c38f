import { Option } from "commander";

export function databaseOption(): Option {
  return new Option(
    "--database <url-or-file>",
    "for queries that have sql: a postgres:// URL or a SQLite file (default: $DATABASE_URL)",
  );
}
