import { expect, test } from "vitest";
import { KeyedRows, keyOf } from "./keyed-rows.ts";

test("a number is one key however it is written, and other keys stay apart", () => {
  const distinct = (...keys) => new Set(keys.map(keyOf)).size;
  expect(distinct(["100"], ["100.0"], ["100.00"], ['"100"'])).toBe(1);
  expect(distinct(["1.5"], ["1.50"])).toBe(1);
  expect(distinct(['"1.1"'], ['"1.10"'], ['"01"'], ["1"], ["10"], ['"a,b"'], ['"a"', '"b"'], ["1", "0"])).toBe(8);
});

test("a row is found by the text of its key cells, whatever their types", () => {
  const rows = new KeyedRows();
  for (const key of [
    ["7", "true"],
    ['"a\\"b"', "1.50"],
    ['"true"', '"1.5"'],
  ])
    rows.set(keyOf(key), key.join());
  const found = [
    ["7", "true"],
    ["7.0", "true"],
    ['a"b', "1.5"],
    ["true", "1.5"],
    ["7", "false"],
  ].map((cells) => rows.find(cells));
  expect(found).toEqual(["7,true", "7,true", '"a\\"b",1.50', '"true","1.5"', undefined]);
});
