import { runInNewContext } from "node:vm";
import { expect, test } from "vitest";
import { encodeJson } from "./index.ts";

function refusalOf(value) {
  try {
    return expect.unreachable(encodeJson(value));
  } catch (error) {
    return error;
  }
}

test("a Date is written as ISO 8601, wherever it stands and whichever realm made it", () => {
  const at = new Date("2026-07-17T02:30:00+02:00");
  expect(encodeJson(at)).toBe('"2026-07-17T00:30:00.000Z"');
  expect(encodeJson({ list: [{ at }], other: runInNewContext("new Date(1)") })).toBe(
    '{"list":[{"at":"2026-07-17T00:30:00.000Z"}],"other":"1970-01-01T00:00:00.001Z"}',
  );
});

test.each([
  [new Date("secret"), "an invalid Date"],
  [Number.NaN, "a number that is not finite"],
  [-Infinity, "a number that is not finite"],
  [new Map([["secret", 1]]), "an object of class Map"],
  [Buffer.from("secret"), "an object of class Buffer"],
  [() => "secret", "a value of type function"],
  [Symbol("secret"), "a value of type symbol"],
  [[1, undefined], "a value of type undefined"],
  [{ secret: [{ after: { secret: Number.NaN } }] }, "a number that is not finite"],
])("the refusal of %o names its column and its kind, and nothing inside it", (due, kind) => {
  expect(refusalOf({ id: 1, due })).toMatchObject({
    code: "invalid_json",
    path: "/due",
    message: `/due holds ${kind}, which is not JSON (rule: json).`,
  });
});

const row = { id: 1, total: { secret: Number.NaN } };

test.each([
  ["/1/total", [{}, row]],
  ["/after/total", { op: "i", after: row }],
  ["/changes/0/before/total", { changes: [{ before: row }] }],
  ["/event/payload/after/total", { event: { payload: { after: row } } }],
  ["/results/0/data/total", { results: [{ type: "ADD", data: row }] }],
  ["/results/0/after/total", { results: [{ type: "UPDATE", after: row }] }],
  ["/data", { data: { secret: Number.NaN } }],
  ["/after", { after: Number.NaN }],
  ["/km~1h~0", { "km/h~": Number.NaN }],
  ["", Number.NaN],
])("the path to a column is %j", (path, document) => {
  expect(refusalOf(document).path).toBe(path);
});

test("a column that holds itself is named", () => {
  const parent = {};
  parent.secret = parent;
  expect(refusalOf({ parent })).toMatchObject({ code: "too_deep", path: "/parent" });
});
