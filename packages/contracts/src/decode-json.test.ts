import fc from "fast-check";
import { expect, test } from "vitest";
import { fuzzing } from "../../../tests/support/fuzz.ts";
import { decodeJson, encodeJson, JsonNumber } from "./index.ts";

const kept = (text: string) => new JsonNumber(text);
const coded = (code: string) => expect.objectContaining({ code });

test.each([
  ["25", 25, 25],
  ["-0.1", -0.1, -0.1],
  ["1e+21", 1e21, 1e21],
  ["25.0", kept("25.0"), 25],
  ["1E3", kept("1E3"), 1000],
  ["0.00000010", kept("0.00000010"), 1e-7],
  ["-0", kept("-0"), -0],
  ["9007199254740991", 9007199254740991, 9007199254740991],
  ["9007199254740992", 9007199254740992n, 9007199254740992n],
  ["-9007199254740993", -9007199254740993n, -9007199254740993n],
  ["9007199254740992.0", kept("9007199254740992.0"), 2 ** 53],
  ["9007199254740993.0", kept("9007199254740993.0"), kept("9007199254740993.0")],
  ["0.10000000000000000001", kept("0.10000000000000000001"), kept("0.10000000000000000001")],
  ["1e999", kept("1e999"), kept("1e999")],
  ["1e-999", kept("1e-999"), kept("1e-999")],
])("%s is read by text and by value", (text, byText, byValue) => {
  expect(decodeJson(text)).toStrictEqual(byText);
  expect(decodeJson(`[{"a":${text}}]`, { numbers: "value" })).toStrictEqual([{ a: byValue }]);
  expect(encodeJson(byText)).toBe(text);
});

test("every digit survives, wherever the number is", () => {
  const number = fc.stringMatching(/^-?(0|[1-9]\d{0,25})(\.\d{1,25})?([eE][+-]?\d{1,3})?$/);
  const string = fc
    .string({ unit: fc.constantFrom(...Array.from('"\\1.0[{é\n')) })
    .map((value) => JSON.stringify(value));
  const { json } = fc.letrec<{ json: string }>((tie) => ({
    json: fc.oneof(
      { maxDepth: 3 },
      number,
      string,
      fc.array(tie("json")).map((items) => `[${items.join(",")}]`),
      fc.array(tie("json")).map((items) => `{${items.map((item, index) => `"k${index}":${item}`).join(",")}}`),
    ),
  }));
  fc.assert(
    fc.property(json, (text) => encodeJson(decodeJson(text)) === text),
    fuzzing(1000),
  );
});

test("exactly the texts that JSON.parse reads are read", () => {
  const reads = (read: (text: string) => unknown, text: string) => {
    try {
      read(text);
      return true;
    } catch {
      return false;
    }
  };
  const piece = fc.constantFrom("1.0", "9007199254740993", ...Array.from('05.-+eE, []"\\'));
  fc.assert(
    fc.property(
      fc.string({ unit: piece, maxLength: 5 }),
      (text) => reads(decodeJson, text) === reads(JSON.parse, text),
    ),
    fuzzing(20_000),
  );
});

test.each(["", "1.0.5", "01.0", "{1.0:2}", '"open', "NaN", "\ufeff{}", "{}{}"])("%j is not JSON", (text) => {
  expect(() => decodeJson(text)).toThrow(coded("invalid_json"));
});

test("the last of a repeated key counts, and __proto__ is data", () => {
  const document = decodeJson('{"a":1.0,"__proto__":{"b":2.0},"a":3.0}');
  expect(Object.getPrototypeOf(document)).toBe(Object.prototype);
  expect(encodeJson(document)).toBe('{"a":3.0,"__proto__":{"b":2.0}}');
});

test("256 levels are read and written, and 257 are not", () => {
  const text = `${"[".repeat(256)}1.0${"]".repeat(256)}`;
  expect(encodeJson(decodeJson(text))).toBe(text);
  expect(() => decodeJson(`[${text}]`)).toThrow(coded("too_deep"));
  expect(() => encodeJson([decodeJson(text)])).toThrow(coded("too_deep"));
  expect(decodeJson(`"${"[".repeat(300)}"`)).toHaveLength(300);
});

test("an integer past 4,300 digits stays text", () => {
  expect(decodeJson(`-${"9".repeat(4300)}`)).toBeTypeOf("bigint");
  expect(decodeJson("9".repeat(4301))).toStrictEqual(kept("9".repeat(4301)));
});

test("keys are sorted on request, at every level", () => {
  expect(encodeJson({ b: [{ z: 1, a: undefined, y: 2 }], 10: 0, 9: 0 }, { sortKeys: true })).toBe(
    '{"10":0,"9":0,"b":[{"y":2,"z":1}]}',
  );
});

test.each([[undefined], [Number.NaN], [Infinity], [new Date(Number.NaN)], [new Map()], [[undefined]], [() => 1]])(
  "%o is not written as something else",
  (value) => expect(() => encodeJson(value)).toThrow(coded("invalid_json")),
);

test("a JsonNumber cannot carry other text into a document", () => {
  expect(() => kept('1,"admin":true')).toThrow(coded("invalid_json"));
});

test("JSON.stringify writes a kept number as the nearest one, and encodeJson as it came", () => {
  const text = '{"f":25.0,"list":[0.10000000000000000001]}';
  expect([JSON.stringify(decodeJson(text)), encodeJson(decodeJson(text))]).toEqual(['{"f":25,"list":[0.1]}', text]);
  expect(JSON.stringify(kept("1E3"))).toBe("1000");
});
