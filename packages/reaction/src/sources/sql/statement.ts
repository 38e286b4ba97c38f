import { fixes, SqlError, takesNoParameters } from "./sql-error.ts";

/** Enough of SQL to tell code from a comment, a string or a quoted name. An open one runs to the end. */
const token = new RegExp(
  [
    /--.*/,
    /\/\*[^]*?(?:\*\/|$)/,
    /[eE]'(?:[^'\\]|\\[^]|'')*'?/,
    /(?:'[^']*'?)+/,
    /(?:"[^"]*"?)+/,
    /`[^`]*`?/,
    /(\$\w*\$)[^]*?(?:\1|$)/,
    /\$\d+|\w[\w$]*/,
    /\S/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "g",
);

const isComment = (text: string): boolean => text.startsWith("--") || text.startsWith("/*");

/** What is left of `sql` without its comments, white space and semicolons. */
export function tokensOf(sql: string): string[] {
  return (sql.match(token) ?? []).filter((text) => text !== ";" && !isComment(text));
}

/** In PostgreSQL these signs are operators, so `singleStatement` cannot refuse them. Throws a `SqlError`. */
export function refuseSqliteParameters(statement: string): void {
  let isInName = false;
  const tokens = tokensOf(statement);
  for (const [at, text] of tokens.entries()) {
    if (text === "[" || text === "]") isInName = text === "[";
    else if (!isInName && text === "?") throw takesNoParameters(text);
    else if (!isInName && /^[$:@]$/.test(text)) throw takesNoParameters(text + (tokens[at + 1] ?? ""));
  }
}

/** A query's `sql` without its closing semicolon. Lines and columns stay where they were. Throws a `SqlError`. */
export function singleStatement(sql: string): string {
  let end: number | undefined;
  for (const { 0: text, index } of sql.matchAll(token)) {
    if (/^\$\d+$/.test(text)) throw takesNoParameters(text);
    if (text === ";") end ??= index;
    else if (end !== undefined && !isComment(text)) {
      throw new SqlError("not_a_select", { problem: "sql holds more than one statement.", fix: fixes.not_a_select });
    }
  }
  return sql.slice(0, end).trimEnd();
}
