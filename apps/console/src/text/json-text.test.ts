import fc from "fast-check";
import { expect, test } from "vitest";
import { columnsOf, compareRows, keyOf, memberOf } from "./json-text.ts";

test("a row keeps every digit, and the order of its columns", () => {
  expect(columnsOf('{ "id": 9007199254740993, "2": 0.10, "1": {"a": [1e400, "},"]} , "__proto__":"\\""}')).toEqual([
    { name: "id", json: "9007199254740993" },
    { name: "2", json: "0.10" },
    { name: "1", json: '{"a": [1e400, "},"]}' },
    { name: "__proto__", json: '"\\""' },
  ]);
});

test("any object splits into the members that JSON.parse finds", () => {
  const splits = fc.property(fc.dictionary(fc.string(), fc.jsonValue()), fc.nat(2), (row, indent) => {
    const text = JSON.stringify(row, null, indent);
    expect(columnsOf(text).map(({ name, json }) => [name, JSON.parse(json)])).toEqual(Object.entries(JSON.parse(text)));
  });
  fc.assert(splits, { seed: 1 });
});

test.each(['[{"a":1}]', '"{"', "7", "{}", ""])("%j has no columns", (json) => {
  expect(columnsOf(json)).toEqual([]);
});

test("a key is its columns' text, and a row with a null or missing key column has none", () => {
  const row = '{"id":9007199254740993,"depot":"King\'s \\"Lynn\\"","van":null}';
  expect(keyOf(row, ["depot", "id"])).toEqual({ depot: 'King\'s "Lynn"', id: "9007199254740993" });
  expect([keyOf(row, ["van"]), keyOf(row, ["other"]), keyOf(row, null)]).toEqual([undefined, undefined, undefined]);
});

test("a comparison has the columns of both rows", () => {
  expect(compareRows('{"a":1,"gone":2}', '{"a":1.0}')).toEqual([
    { name: "a", before: "1", after: "1.0" },
    { name: "gone", before: "2", after: undefined },
  ]);
});

test("a member is found by its path, and nothing is found in text that is not JSON", () => {
  expect(memberOf('{"a":{"b":{"id":1.10}}}', ["a", "b"])).toBe('{"id":1.10}');
  expect([memberOf('{"a":1}', ["a", "b"]), memberOf('{"a\\x":1}', ["a"])]).toEqual([undefined, undefined]);
});
