import { ConfigError } from "@drasi-agent-router/runtime";

export type DatabaseAddress =
  { readonly kind: "postgres"; readonly url: string } | { readonly kind: "sqlite"; readonly path: string };

const forms = "Give postgres://USER:PASSWORD@HOST:5432/DATABASE, or the path of a SQLite file.";

/** Throws a `ConfigError`. The value may hold a password, so no message quotes it. */
export function parseDatabaseAddress(given: string | undefined): DatabaseAddress {
  if (given === undefined) {
    throw new ConfigError(`A query has sql, and there is no database. Set --database or DATABASE_URL. ${forms}`);
  }
  const value = given.trim();
  if (/^postgres(ql)?:\/\//i.test(value)) return { kind: "postgres", url: checkedUrl(value) };
  if (value === "") throw new ConfigError(`The database is empty. ${forms}`);
  if (/^(sqlite3?|file):/i.test(value)) {
    throw new ConfigError('The database starts with "sqlite:" or "file:". Give just the path of the SQLite file.');
  }
  // Another scheme, a URL with a slip in its start, or "host=… password=…". None of these is meant as a path.
  if (/^[\w+.-]{2,}:|:\/\/|:.*@|(^|[\s;])(host|server|user|password|dbname) *=/i.test(value)) {
    throw new ConfigError(`The database is neither a PostgreSQL URL nor a path. ${forms}`);
  }
  return { kind: "sqlite", path: value };
}

function checkedUrl(url: string): string {
  // `pg` takes a URL with a user and no host, which is how a Unix socket is given.
  const parsed = URL.parse(url.replace("@/", "@localhost/"));
  // A bare # or / in a password ends the host early, and the rest of the password would be taken for other parts.
  if (parsed && !url.includes("#") && !parsed.pathname.includes("@")) return url;
  throw new ConfigError(
    `The database URL is not valid. ${forms} In a password, write # as %23, / as %2F, ? as %3F and @ as %40.`,
  );
}
