import { decodeJson } from "@drasi-agent-router/contracts";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { compileWhere } from "./where.ts";

const insert = (after) => ({ op: "i", after });
const update = (before, after) => ({ op: "u", before, after });
const remove = (before) => ({ op: "d", before });

function judge(where, change) {
  const warnings = [];
  const verdict = compileWhere(where)(change, (fields) => warnings.push(fields));
  return { verdict: verdict.detail ?? verdict, warnings };
}
const verdictOf = (where, change) => judge(where, change).verdict;

describe("the side that a change lacks", () => {
  const row = { role: "admin", n: 1, none: null, tags: ["a"] };

  test.each([
    ["before.role != after.role", false],
    ["!(before.role == after.role)", false],
    ["before['role'] == 'admin'", false],
    ["before.n > 0 || after.n > 1", false],
    ["before.n > 0 || after.n > 0", true],
    ["before == null", true],
    ["!has(before.role)", true],
    ["has(before.meta.x)", false],
    ["'role' in before", false],
    ["size(before) > 0", false],
    ["before.exists(column, column == 'role')", false],
    ["after.tags.exists(tag, tag in before.tags)", false],
    ["after.tags.filter(tag, !(tag in before.tags)).size() > 0", false],
    ["[before, after].exists(row, row.n > 1)", false],
    ["[before, after].exists(row, row.n > 0)", true],
    ["(after.n > 0 ? before : after).n > 0", false],
    ["after.tags.exists(before, before.size() == 1)", true],
    // No value in the bad column could have made these true.
    ["before.n > 0 && after.none > 0", false],
    ["after.none > 0 && before.n > 0", false],
    ["double(after.none) > double(before.n)", false],
  ])("on an insert, %s is %s", (where, expected) => {
    expect(verdictOf(where, insert(row))).toBe(expected);
    const mirrored = where.replace(/before|after/g, (side) => (side === "before" ? "after" : "before"));
    expect(verdictOf(mirrored, remove(row))).toBe(expected);
  });

  test.each([
    "op == 'i' ? after.rol == 'admin' : before.role != after.role",
    "before.role != after.role || after.rol == 'admin'",
    "after.rol == 'admin' || before.role != after.role",
    "(before.n > 0 || after.rol == 'admin') || before.n < 0",
    "!(before.n > 0 && after.rol == 'admin')",
    "(before.n > 0 && after.rol == 'admin') ? false : true",
    "before == null && after.rol == 'admin'",
    "!has(before.role) && after.rol == 'admin'",
    "[before, after].exists(row, row.rol == 'admin')",
    "after.tags.exists(tag, tag in before.tags || tag == after.rol)",
  ])("on an insert, it does not hide the missing column in %s", (where) => {
    expect(verdictOf(where, insert(row))).toBe("where read after.rol, which is missing.");
  });

  test("a change is false only if no value of its bad column could have passed it", () => {
    const { where } = fc.letrec<{ where: string }>((tie) => ({
      where: fc.oneof(
        { maxDepth: 4 },
        fc.constantFrom("(before.n > 0)", "after.bad", "(after.n > 0)", "(after.n > 1)"),
        tie("where").map((inner) => `!(${inner})`),
        fc.tuple(tie("where"), fc.constantFrom("&&", "||", "=="), tie("where")).map((parts) => `(${parts.join(" ")})`),
        fc.tuple(tie("where"), tie("where"), tie("where")).map(([a, b, c]) => `(${a} ? ${b} : ${c})`),
      ),
    }));
    const check = (text) => {
      const withGoodValues = [true, false].map((bad) => verdictOf(text, insert({ n: 1, bad })));
      const verdict = verdictOf(text, insert({ n: 1 }));
      for (const each of withGoodValues) expect(each).toBeTypeOf("boolean");
      if (typeof verdict === "boolean") expect(withGoodValues).toEqual([verdict, verdict]);
      else expect(verdict).toBe("where read after.bad, which is missing.");
    };
    fc.assert(fc.property(where, check), { seed: 1, numRuns: 400 });
  });
});

describe("a row that cannot be judged", () => {
  const row = { text: "secret", none: null, n: 0, list: [{ price: "secret" }], map: { secret: 1 }, "a b": null };

  test.each([
    ["after.text > 100", "where could not apply > to after.text (string) and a value (int)."],
    ["100 <= after.none", "where could not apply <= to a value (int) and after.none (null)."],
    ["after['a b'] > 1", 'where could not apply > to after["a b"] (null) and a value (int).'],
    ["after.none.startsWith('secret')", "where could not apply startsWith to after.none (null) and a value (string)."],
    ["after.none", "where needed true or false, and met after.none (null)."],
    ["after.n && true", "where needed true or false, and met after.n (int)."],
    ["after.text ? true : false", "where needed true or false, and met after.text (string)."],
    ["!after.none", "where could not apply ! to after.none (null)."],
    ["1 in after.none", "where could not apply in to a value (int) and after.none (null)."],
    ["after.none.city == 'x'", "where could not look inside after.none (null)."],
    ["after.map.city == 'x'", "where read after.map.city, which is missing."],
    ["after.map['other secret'] == 1", "where read after.map[], which is missing."],
    ["after[after.text] == 1", "where read after[], which is missing."],
    ["after.list[3].price == 1", "where read after.list[], which is missing."],
    ["{'a': true}[after.text]", "where found no such key or item, given a value (map) and after.text (string)."],
    ["after.text.exists(x, true)", "where needed a list or a map, and met after.text (string)."],
    ["after.list.all(x, x.price > 1)", "where could not apply > to after.list[].price (string) and a value (int)."],
    ["after.list.map(x, int(x.price)) == [1]", "where could not apply int to after.list[].price (string)."],
    ["1 / after.n > 1", "where could not apply / to a value (int) and after.n (int)."],
    ["0.0 / double(after.n) > 1.0", "where could not apply / to a value (double) and a value from after.n (double)."],
    [
      "timestamp(after.n).getHours(after.text) > 1",
      "where could not apply getHours to a value from after.n (timestamp) and after.text (string).",
    ],
  ])("%s names the column and its type, and no value", (where, detail) => {
    expect(verdictOf(where, update(row, row))).toBe(detail);
  });

  test("the search for the cause stops 40 operations deep, and still names the column", () => {
    const sumOf = (count) => verdictOf(`after.text${" + 1".repeat(count)} > 1`, insert(row));
    expect(sumOf(40)).toBe("where could not apply + to after.text (string) and a value (int).");
    expect(sumOf(41)).toBe("where failed over 40 operations deep, in a part that reads after.text.");
  });

  test.each([
    ["double", ["1,500.00", "", " ", "12 kg", "$5", "NaN", "1.2.3"]],
    ["int", ["1,500", "", " ", "-", "1.5", "9223372036854775808"]],
    ["uint", ["1,500", "", "\n", "-1"]],
    ["bool", ["", "yes"]],
    ["duration", ["", "-", "5", "5 days"]],
    ["timestamp", ["", "soon", "2026-02-30", "2026-04-31T00:00:00Z", "2026-13-01", "17/07/2026", "1768473000"]],
  ])("%s() fails on text that is not one", (cast, texts) => {
    for (const v of texts) {
      const verdict = verdictOf(`${cast}(after.v) != ${cast}(after.v)`, insert({ v }));
      expect([v, verdict]).toEqual([v, `where could not apply ${cast} to after.v (string).`]);
    }
  });

  test.each([
    ["double(after.v) == 1500.0", ["1500.00", " 1500 ", "+1.5e3", 1500]],
    ["double(after.v) > 1e300", ["Infinity"]],
    ["int(after.v) == -7", ["-7", "-007", -7.9]],
    ["uint(after.v) == 7u", ["7", 7]],
    ["duration(after.v) == duration('90m')", ["1.5h", 5400]],
  ])("%s still reads what is one", (where, values) => {
    for (const v of values) expect([v, verdictOf(where, insert({ v }))]).toEqual([v, true]);
  });
});

describe("a test across types", () => {
  const json = '{"total":"150.00","n":150,"f":150.0,"none":null,"flag":1,"ids":["1"],"map":{"a":"1"},"text":"{}"}';
  const change = insert(decodeJson(json, { numbers: "text" }));

  test.each([
    ["after.total == 150", false, "after.total", "string", "int"],
    ["150.0 == after.total", false, "after.total", "string", "double"],
    ["after.total != 150", true, "after.total", "string", "int"],
    ["after.flag == true", false, "after.flag", "int", "bool"],
    ["after.n in ['150', null]", false, "after.n", "int", "string"],
    ["after.n in {'150': true}", false, "after.n", "int", "string"],
    ["1 in after.ids", false, "after.ids", "string", "int"],
    ["after.ids == [1]", false, "after.ids", "string", "int"],
    ["after.map == {'a': 1}", false, "after.map", "string", "int"],
    ["[1, 2].exists(n, after.ids.exists(id, id == n))", false, "after.ids[]", "string", "int"],
    ["timestamp(after.n) == '1970-01-01T00:02:30Z'", false, "after.n", "timestamp", "string"],
    ["has(after.text.city)", false, "after.text", "string", "map"],
  ])("%s is %s, with one warning", (where, verdict, column, type, expected) => {
    expect(judge(where, change)).toEqual({ verdict, warnings: [{ column, type, expected }] });
  });

  test.each([
    ["after.n == after.f && after.n == 150u && after.n in [150.0]", true],
    ["after.n == 1.5 || after.f in [1, 2] || after.n in []", false],
    ["after.none == 150 || after.n == null || after.none in [1]", false],
    ["after.n in ['a', 1]", false],
    ["after.ids == ['1'] && after.map != {'a': '2'}", true],
    ["type(after.total) == int && after.total == 150", false],
    ["has(after.map.a) && !has(after.map.b) && !has(after.none.a) && 'n' in after", true],
  ])("%s is %s, with none", (where, verdict) => {
    expect(judge(where, change)).toEqual({ verdict, warnings: [] });
  });
});
