import { expect, test } from "vitest";
import { singleStatement } from "./statement.ts";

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
