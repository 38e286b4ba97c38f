import { expect, test } from "vitest";
import { refuseSqliteParameters, singleStatement, tokensOf } from "./statement.ts";

test.each([
  "SELECT ';--'",
  'SELECT 1 AS ";"',
  "SELECT $x$ ;$$; $x$",
  "SELECT E'\\';', '\\'",
  "SELECT /* ; */ 1 -- ;\n+ 1",
])("%s stays whole, with or without a closing semicolon", (sql) => {
  for (const end of ["", ";", " ;; \n", "; -- that's all\n/* ; */"]) expect(singleStatement(sql + end)).toBe(sql);
});

test("a second statement is refused", () => {
  expect(() => singleStatement("SELECT 1; -- and\nDROP TABLE t")).toThrow("more than one statement");
});

test("comments and white space are no tokens, except inside quotes", () => {
  expect(tokensOf("a::text<@b")).toEqual(tokensOf("a :: text <@ b"));
  expect(tokensOf("-- Why\nSELECT  a,/* and */'b  -- c''d'\n\t,\"e  f\", $$ g $$;\n")).toEqual([
    "SELECT",
    "a",
    ",",
    "'b  -- c''d'",
    ",",
    '"e  f"',
    ",",
    "$$ g $$",
  ]);
});

test("a parameter is refused, and what only looks like one is not", () => {
  expect(() => singleStatement("SELECT 1 WHERE id=$1")).toThrow("takes no parameters, and has $1");
  expect(() => singleStatement("SELECT '$1', a$1, b[1:2], c ? 'd', e::text, $$ $1 $$ -- $1")).not.toThrow();
  for (const parameter of ["?", ":id", "@id", "$id"]) {
    expect(() => refuseSqliteParameters(`SELECT [a] WHERE id=${parameter}`)).toThrow(`and has ${parameter}.`);
  }
  expect(() => refuseSqliteParameters("SELECT a ->> '$.b', [why?], `:c`, \"@d\" -- ?")).not.toThrow();
});
