import pg from "pg";
import { fixes, SqlError, type SqlErrorCode, timedOut } from "./sql-error.ts";

type Meaning = readonly [code: SqlErrorCode, problem: string, fix: string];

const checkLogin = "Check the user and password in the URL, or PGPASSWORD.";
const checkServer = "Check the host and port in the URL, and that PostgreSQL is running.";
const checkTls = "Check sslmode in the URL, and give sslrootcert if the server has its own authority.";
const trustServer =
  "Give its authority's certificate as sslrootcert in the URL. To encrypt without checking the server, " +
  "use sslmode=no-verify, or sslmode=require&uselibpqcompat=true.";

/** By SQLSTATE, or by Node's code. */
const ofConnection: Readonly<Record<string, Meaning>> = {
  "28P01": ["login_refused", "PostgreSQL refused the password", checkLogin],
  "28000": ["login_refused", "PostgreSQL refused the login", "Check the user and sslmode in the URL, and pg_hba.conf."],
  "42501": ["login_refused", "The role may not connect to the database", "Grant it CONNECT."],
  "3D000": ["no_database", "PostgreSQL has no database of that name", "Check the last part of the URL."],
  "53300": ["unreachable", "PostgreSQL has no free connection", "Close some, or raise its limit."],
  "57P03": ["unreachable", "PostgreSQL is starting or stopping", "Wait for it."],
  ECONNREFUSED: ["unreachable", "The connection to PostgreSQL was refused", checkServer],
  ENOTFOUND: ["unreachable", "The host in the database URL was not found", "Check its name."],
  ERR_TLS_CERT_ALTNAME_INVALID: [
    "tls_failed",
    "The server's certificate is for another host name",
    "Use a host in the URL that the certificate names.",
  ],
};

const notReached: Meaning = ["unreachable", "PostgreSQL could not be reached", checkServer];
const insecure: Meaning = ["tls_failed", "A secure connection could not be made", checkTls];
const unreadFile: Meaning = [
  "tls_failed",
  "A file that the database URL names cannot be read",
  "Check the paths in sslrootcert, sslcert and sslkey.",
];

const ofQuery: Readonly<Record<string, Meaning>> = {
  "42601": ["syntax_error", "The query has a syntax error", fixes.syntax_error],
  "42P01": ["no_such_table", "The query names a table that does not exist", fixes.no_such_table],
  "42703": ["no_such_column", "The query names a column that does not exist", fixes.no_such_column],
  "42883": ["query_failed", "The query uses a function or operator that does not exist", "Check its name and types."],
  "42501": ["permission_denied", "The role may not read what the query names", "Grant it SELECT on each table."],
  "25006": ["not_a_select", "The query tries to write or lock rows", fixes.not_a_select],
  "0A000": ["query_failed", "PostgreSQL does not allow this in a read-only subquery", fixes.not_a_select],
};

export function connectionError(error: unknown): SqlError {
  const { code, message, syscall } = error as NodeJS.ErrnoException;
  const isOfFile = syscall === "open" || code === "EISDIR";
  const [ours, problem, fix] = isOfFile ? unreadFile : (meaningOfCode(code ?? "") ?? guessMeaning(message));
  return new SqlError(ours, { problem: `${problem}${code ? ` (${code})` : ""}.`, fix, databaseText: message });
}

function meaningOfCode(code: string): Meaning | undefined {
  if (Object.hasOwn(ofConnection, code)) return ofConnection[code];
  // OpenSSL has dozens of codes, in a few families.
  if (/SELF_SIGNED|UNABLE_TO_(VERIFY|GET_ISSUER)/.test(code)) {
    return ["tls_failed", "The server's certificate is self-signed, or from an unknown authority", trustServer];
  }
  if (/SSL|TLS|CERT|^EPROTO$/.test(code)) return insecure;
  // A pooler reports most of its refusals as a protocol violation.
  return code === "" || code === "08P01" ? undefined : notReached;
}

/** `pg` and poolers give these failures no code of their own, so only their words are left. */
function guessMeaning(words: string): Meaning {
  if (/SASL|password|authentication/i.test(words)) return ["login_refused", "The login failed", checkLogin];
  return /SSL|TLS|CERT/i.test(words) ? insecure : notReached;
}

export function lostConnection(error: unknown): SqlError {
  const { message } = error as { message?: string };
  const problem = "The connection to PostgreSQL was lost.";
  return new SqlError("unreachable", { problem, fix: "Check that it is running.", databaseText: message });
}

/** The user's statement, and how many characters of ours were sent before it. */
export interface SentStatement {
  readonly statement: string;
  readonly prefixLength: number;
  readonly timeoutMs: number;
}

export function queryError(error: unknown, sent: SentStatement): SqlError {
  // Class 08 is a broken connection, and 57P a server that is shutting down.
  if (!(error instanceof pg.DatabaseError) || /^(08|57P)/.test(error.code ?? "")) return lostConnection(error);
  const { code = "", position, message, hint } = error;
  if (code === "57014") return timedOut(sent.timeoutMs);
  const [ours, problem, fix] = ofQuery[code] ?? ["query_failed", "The query failed", fixes.query_failed];
  const { place, name } = placeOf(Number(position ?? 0), sent);
  const missing = ours.startsWith("no_such") ? name : undefined;
  const hasBareCapital = /\p{Lu}/u.test(missing?.replace(/"[^"]*"/g, "") ?? "");
  const databaseText = hint ? `${message}. ${hint}` : message;
  return new SqlError(ours, {
    problem: `${problem}${missing ? `: ${missing}` : ""}${place} (SQLSTATE ${code}).`,
    fix: hasBareCapital ? `${fix} PostgreSQL reads a name as lower case unless it is in double quotes.` : fix,
    databaseText,
  });
}

/** PostgreSQL counts characters from 1. A name is quoted from the query's file, never from the error. */
function placeOf(
  position: number,
  { statement, prefixLength }: SentStatement,
): { place: string; name?: string | undefined } {
  const characters = Array.from(statement);
  const offset = position - 1 - prefixLength;
  if (offset < 0) return { place: "" };
  if (offset >= characters.length) return { place: ", at the end of sql" };
  const lines = characters.slice(0, offset).join("").split("\n");
  const name = /^(?:"[^"\n]*"|[\p{L}\p{N}_$.])+/u.exec(characters.slice(offset, offset + 200).join(""))?.[0];
  const column = Array.from(lines.at(-1) ?? "").length + 1;
  return { place: `, at line ${lines.length}, column ${column} of sql`, name };
}
