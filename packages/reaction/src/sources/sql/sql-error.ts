import { CodedError } from "@drasi-agent-router/runtime";
import { sqlLimits } from "./limits.ts";

/** These fail every query alike. */
const connectionCodes = ["no_database", "unreachable", "login_refused", "tls_failed"] as const;

export type SqlErrorCode =
  | (typeof connectionCodes)[number]
  | "syntax_error"
  | "no_such_table"
  | "no_such_column"
  | "permission_denied"
  | "not_a_select"
  | "timeout"
  | "query_failed"
  | "bad_key"
  | "repeated_column"
  | "too_large";

export interface SqlFault {
  readonly problem: string;
  readonly fix: string;
  /** The database's own words. */
  readonly databaseText?: string | undefined;
}

/** Why a read failed, and what to do. The message is in our own words, and holds no row and no part of the URL. */
export class SqlError extends CodedError<SqlErrorCode> {
  readonly problem: string;
  readonly fix: string;
  readonly #databaseText: string | undefined;

  constructor(code: SqlErrorCode, { problem, fix, databaseText }: SqlFault) {
    super(code, `${problem} ${fix}`);
    this.problem = problem;
    this.fix = fix;
    this.#databaseText = databaseText;
  }

  get isOfConnection(): boolean {
    return connectionCodes.some((code) => code === this.code);
  }

  /** It can quote a row, so only `doctor` shows it. */
  revealDatabaseText(): string | undefined {
    return this.#databaseText;
  }
}

/** The advice that is the same for every database. */
export const fixes = {
  syntax_error: "Correct sql in the query's file. It must be one SELECT.",
  no_such_table: "Check the table's name, and that this is the right database.",
  no_such_column: "Check the column's name.",
  not_a_select: "Give one SELECT that writes nothing.",
  query_failed: 'Run "drasi-agent-router doctor" with the same flags to see what the database said.',
} as const;

export function notASelect(): SqlError {
  return new SqlError("not_a_select", { problem: "The query is not a SELECT.", fix: fixes.not_a_select });
}

export function takesNoParameters(parameter: string): SqlError {
  return new SqlError("syntax_error", {
    problem: `sql takes no parameters, and has ${parameter.slice(0, 60)}.`,
    fix: "Write the value itself in its place.",
  });
}

export function timedOut(timeoutMs: number): SqlError {
  return new SqlError("timeout", {
    problem: `The query did not finish within ${timeoutMs} ms.`,
    fix: "Narrow it, add an index, or raise timeout in its file.",
  });
}

export function resultTooLarge(limit: "rows" | "bytes"): SqlError {
  const { resultRowsMax, resultBytesMax } = sqlLimits;
  const size = limit === "rows" ? `${resultRowsMax.toLocaleString("en-US")} rows` : `${resultBytesMax / 2 ** 20} MiB`;
  return new SqlError("too_large", { problem: `The result is over ${size}.`, fix: "Narrow the query, or use Drasi." });
}
