import { expect, test } from "vitest";
import { Comparison } from "../../packages/reaction/src/sources/sql/comparison.ts";
import { KeyedRows } from "../../packages/reaction/src/rows/keyed-rows.ts";

const query = { sql: "SELECT id, body FROM notes", key: ["id"], everyMs: 1_000, timeoutMs: 30_000, ignore: [] };
const rowWith = (body) => `{"id":1,"body":${body}}`;
const rowOfBytes = (bytes) => rowWith(`"${"x".repeat(bytes - rowWith('""').length)}"`);
const rowOfLevels = (levels) => rowWith("[".repeat(levels - 1) + "]".repeat(levels - 1));

function read(row) {
  const comparison = new Comparison(query, { rows: new KeyedRows(), shape: null });
  comparison.columns(["id", "body"]);
  comparison.row(row, ["1"]);
  return comparison.finish().refreshed.length;
}

test.each([
  ["15 MiB", rowOfBytes, 15 * 2 ** 20],
  ["128 levels", rowOfLevels, 128],
])("a row may have %s, and no more", (limit, rowOf, size) => {
  expect(read(rowOf(size))).toBe(1);
  const refusal = { code: "too_large", message: expect.stringContaining(limit) };
  expect(() => read(rowOf(size + 1))).toThrow(expect.objectContaining(refusal));
});
