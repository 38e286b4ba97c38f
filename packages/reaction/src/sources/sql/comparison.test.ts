import { expect, test } from "vitest";
import { KeyedRows } from "../../rows/keyed-rows.ts";
import { Comparison } from "./comparison.ts";
import { VolatileColumns } from "./volatile-columns.ts";

/** Takes one result after another, and gives the keys that changed in each. */
function reader() {
  const last = { rows: new KeyedRows(), shape: null };
  const [volatile, warnings] = [new VolatileColumns(), []];
  const read = (rows, settings = {}) => {
    const comparison = new Comparison({ sql: "S", key: ["id"], ignore: [], ...settings }, last);
    comparison.columns(Object.keys(rows[0]));
    for (const row of rows) comparison.row(JSON.stringify(row, null, "\t"), [JSON.stringify(row.id)]);
    const difference = comparison.finish();
    warnings.push(...volatile.note(difference, last.rows));
    last.shape = difference.shape;
    for (const [key, row] of [...difference.changed, ...difference.refreshed]) last.rows.set(key, row);
    return difference.changed.map(([key]) => key);
  };
  return { read, warnings, last };
}

test("a comment or white space in sql is no edit, and line breaks in a row are no change and are not stored", () => {
  const { read, last } = reader();
  read([{ id: 1, v: ["a\n"] }]);
  expect(read([{ id: 1, v: ["a\n"] }, { id: 2 }], { sql: "-- Why\n  S;\n" })).toEqual(["2"]);
  expect(last.rows.get("1")).not.toMatch(/[\t\n]/);
});

test("an ignored column wakes nobody, not even when it starts or stops being ignored", () => {
  const { read } = reader();
  const ignoring = { ignore: ["AGE"] };
  read([{ id: 1, v: 1, age: 1 }]);
  expect(read([{ id: 1, v: 1, age: 2 }], ignoring)).toEqual([]);
  expect(read([{ id: 1, v: 2, age: 3 }], ignoring)).toEqual(["1"]);
  expect(read([{ id: 1, v: 2, age: 4 }], ignoring)).toEqual([]);
  expect(read([{ id: 1, v: 2, age: 5 }])).toEqual([]);
  expect(read([{ id: 1, v: 2, age: 5 }])).toEqual([]);
  expect(read([{ id: 1, v: 2, age: 6 }])).toEqual(["1"]);
});

test("only a column that differs in most rows on every read is named, and once", () => {
  const { read, warnings } = reader();
  for (let turn = 0; turn < 10; turn++) {
    read([1, 2, 3].map((id) => ({ id, age: turn, hot: id === 1 ? turn : 0, seldom: turn >> 1 })));
  }
  expect(warnings).toEqual(["age"]);
});

test("two columns of one name fail the read", () => {
  const comparison = new Comparison({ sql: "S", key: ["id"], ignore: [] }, { rows: new KeyedRows(), shape: null });
  expect(() => comparison.columns(["id", "name", "name"])).toThrow('two columns named "name"');
});
