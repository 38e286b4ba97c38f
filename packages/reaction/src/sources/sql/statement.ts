import { fixes, SqlError } from "./sql-error.ts";

/** Enough of SQL to tell a semicolon from one in a comment, a string or a quoted name. An open one runs to the end. */
const token = new RegExp(
  [
    /--.*/,
    /\/\*[^]*?(?:\*\/|$)/,
    /[eE]'(?:[^'\\]|\\[^]|'')*'?/,
    /'[^']*'?/,
    /"[^"]*"?/,
    /(\$\w*\$)[^]*?(?:\1|$)/,
    /\w[\w$]*/,
    /\S/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "g",
);

/** A query's `sql` without its closing semicolon. Lines and columns stay where they were. Throws a `SqlError`. */
export function singleStatement(sql: string): string {
  let end: number | undefined;
  for (const { 0: text, index } of sql.matchAll(token)) {
    if (text === ";") end ??= index;
    else if (end !== undefined && !text.startsWith("--") && !text.startsWith("/*")) {
      throw new SqlError("not_a_select", { problem: "sql holds more than one statement.", fix: fixes.not_a_select });
    }
  }
  return sql.slice(0, end).trimEnd();
}
