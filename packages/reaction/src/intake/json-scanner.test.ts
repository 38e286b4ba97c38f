import fc from "fast-check";
import { expect, test } from "vitest";
import { fuzzing } from "../../../../tests/support/fuzz.ts";
import { JsonScanner } from "./json-scanner.ts";
import { ScanError } from "./json-syntax.ts";

function scans(text, levelsMax = 64) {
  try {
    const scanner = new JsonScanner(Buffer.from(text));
    scanner.skip(levelsMax);
    scanner.end();
    return true;
  } catch (error) {
    if (error instanceof ScanError) return false;
    throw error;
  }
}

function parses(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

const pieces = [
  ...Array.from('{}[]",:\\-+.eE019u/bx \t\r\n\f\0\u001f\u007f\u00a0\ufeffé'),
  ...'true false null nul NaN "a" "a": \\u00e9 \\ud800 \\u12 😀'.split(" "),
  "",
];
const piece = fc.constantFrom(...pieces);

test("accepts just what JSON.parse does, among runs of JSON's own pieces", () => {
  const text = fc.array(piece, { maxLength: 6 }).map((run) => run.join(""));
  const wrapped = fc.oneof(
    text,
    text.map((run) => `"${run}"`),
    text.map((run) => `[1${run}]`),
  );
  fc.assert(
    fc.property(wrapped, (each) => scans(each) === parses(each)),
    fuzzing(20_000),
  );
});

test("accepts just what JSON.parse does, among valid documents with one edit", () => {
  const edited = fc
    .tuple(fc.json({ maxDepth: 4 }), fc.nat(), fc.nat(1), piece)
    .map(([text, at, cut, put]) => text.slice(0, at % text.length) + put + text.slice((at % text.length) + cut));
  fc.assert(
    fc.property(edited, (each) => scans(each) === parses(each)),
    fuzzing(10_000),
  );
});

test("unescapes strings as JSON.parse does, lone surrogates and a leading byte-order mark included", () => {
  const unit = fc.oneof(fc.nat(0xffff), fc.constantFrom(0xd800, 0xdc00, 0xfeff, 0x22, 0x5c));
  const strings = fc.array(unit).map((units) => String.fromCharCode(...units));
  const property = fc.property(strings, (text) => new JsonScanner(Buffer.from(JSON.stringify(text))).string() === text);
  fc.assert(property, fuzzing(1_000));
});

test("stops at the limit on nesting, however deep the input goes", () => {
  expect(scans("[[[1]]]", 3)).toBe(true);
  expect(scans("[[[{}]]]", 3)).toBe(false);
  expect(scans("[".repeat(1_000_000), 128)).toBe(false);
});

test("picks just the members asked for, however their names are written", () => {
  const name = fc.string({ unit: fc.constantFrom("a", "b", "é", "Ã", "©", "😀", '"', "\\"), maxLength: 2 });
  const escaped = (text) =>
    `"${text.replace(/./gs, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)}"`;
  const property = fc.property(fc.array(fc.tuple(name, fc.boolean())), fc.array(name), (members, wanted) => {
    const written = members.map(
      ([each, isEscaped], at) => `${isEscaped ? escaped(each) : JSON.stringify(each)} : ${at}`,
    );
    const scanner = new JsonScanner(Buffer.from(`{ ${written.join(" , ")} }`));
    const picked: unknown[] = [];
    scanner.pick(wanted, 1, (each) => picked.push([each, Number(scanner.text(1))]));
    scanner.end();
    expect(picked).toEqual(members.flatMap(([each], at) => (wanted.includes(each) ? [[each, at]] : [])));
  });
  fc.assert(property, fuzzing(1_000));
});
