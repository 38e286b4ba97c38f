import fc from "fast-check";
import { expect, test } from "vitest";
import { damaged, fuzzing } from "../../../../tests/support/fuzz.ts";
import { readPackedEvent, wrapPackedEvent } from "./intake.ts";

const head = '"kind":"change","queryId":"q","sequence":7,"sourceTimeMs":0';
const packed = (members) => `{${head},"addedResults":[],"updatedResults":[],"deletedResults":[],${members}}`;
const wrap = (json) => wrapPackedEvent({ id: "e", queryId: "q", json });
const readText = (text) => readPackedEvent(Buffer.from(text), "q");
const read = (members) => readText(wrap(packed(members)));
const good = wrap(packed('"addedResults":[{"a":1}]'));

test("rows and counters keep their text", () => {
  const row = '{ "id":9007199254740993, "kg":25.0, "id":1e400, "s":"\\ud800 é" }';
  const event = read(`"sequence":18446744073709551615,"updatedResults":[{"after":${row},"x":1,"before":{}}]`);
  expect(event).toMatchObject({ kind: "change", sequence: "18446744073709551615", sourceTimeMs: "0" });
  expect([event.changes.u.before(0), event.changes.u.after(0)]).toEqual(["{}", row]);
});

test("finds the rows that JSON.parse does, through repeated names, escaped names and white space", () => {
  const space = fc.constantFrom("", " ", "\r\n\t");
  const escapeFirst = (name: string) => `\\u00${name.charCodeAt(0).toString(16)}${name.slice(1)}`;
  const member = (names: string[], value: fc.Arbitrary<string>) =>
    fc
      .tuple(fc.constantFrom(...names), fc.boolean(), space, value)
      .map(([name, escaped, gap, text]) => `${gap}"${escaped ? escapeFirst(name) : name}"${gap}:${gap}${text}${gap}`);
  const mostly = (usual, rare) => fc.oneof({ weight: 12, arbitrary: usual }, { weight: 1, arbitrary: rare });
  const list = (item) => fc.array(item, { maxLength: 3 }).map((items) => `[${items.join(" , ")}]`);
  const name = fc.oneof(fc.string({ unit: "binary" }), fc.constantFrom("before", "data", '"}]', "__proto__"));
  const object = fc.dictionary(name, fc.jsonValue({ maxDepth: 2 }), { maxKeys: 3 }).map((row) => JSON.stringify(row));
  const junk = fc.constantFrom("null", "[]", '"{}"', "3");
  const row = mostly(object, junk);
  const update = fc
    .tuple(member(["before"], row), member(["after"], row), member(["before", "after", "other"], row))
    .map((members) => `{${members.join()}}`);
  const members = fc.array(
    fc.oneof(
      member(["addedResults", "deletedResults", "metadata"], mostly(list(row), junk)),
      member(["updatedResults"], mostly(list(mostly(update, junk)), junk)),
    ),
    { minLength: 1, maxLength: 5 },
  );
  const isRow = (value) => typeof value === "object" && value !== null && !Array.isArray(value);
  const seen = { change: 0, refused: 0 };

  const property = fc.property(members, (texts) => {
    const text = `{"data":{"kind":"other"},${wrap(packed(texts.join())).slice(1)}`;
    const { addedResults: i, updatedResults: u, deletedResults: d } = JSON.parse(text).data;
    const isValid =
      [i, u, d].every(Array.isArray) &&
      [...i, ...d, ...u.flatMap((each) => [[each?.before], [each?.after]]).map(([side]) => side)].every(isRow);
    const event = readText(text);
    seen[event.kind]++;
    expect(event.kind).toBe(isValid ? "change" : "refused");
    if (!isValid) return;
    const rows = (op, side) =>
      Array.from({ length: event.changes[op].length }, (_, at) => JSON.parse(event.changes[op][side](at)));
    expect([rows("i", "after"), rows("d", "before")]).toEqual([i, d]);
    expect([rows("u", "before"), rows("u", "after")]).toEqual([
      u.map((each) => each.before),
      u.map((each) => each.after),
    ]);
  });
  fc.assert(property, fuzzing(1_000));
  expect(Math.min(seen.change, seen.refused)).toBeGreaterThan(100);
});

test.each([
  ["not_json", ""],
  ["not_json", `${good}x`],
  ["not_json", `\ufeff${good}`],
  ["not_json", Buffer.from(good.replace('"a"', '"\xff"'), "latin1")],
  ["not_json", Buffer.from(good.replace('"a"', '"\xed\xa0\x80"'), "latin1")],
  ["not_cloud_event", "[]"],
  ["not_cloud_event", packed('"metadata":null')],
  ["not_cloud_event", good.replace('"id":"e"', '"id":""')],
  ["wrong_topic", good.replace("q-results", "r-results")],
  ["wrong_query", wrap(packed('"queryId":"Q"'))],
  ["unknown_kind", wrap(packed('"kind":"snapshot"'))],
  ["unknown_kind", wrap(packed('"kind":"control","controlSignal":{"kind":"paused"}'))],
  ["malformed_event", wrap('"text"')],
  ["malformed_event", wrap(`{${head}}`)],
  ...["-1", "7.0", "1e3", '"7"', "null", "1".repeat(41)].map((n) => [
    "malformed_event",
    wrap(packed(`"sequence":${n}`)),
  ]),
  ["malformed_row", wrap(packed('"deletedResults":[{},null]'))],
  ["malformed_row", wrap(packed('"updatedResults":[{"after":{}}]'))],
  ["malformed_row", wrap(packed('"updatedResults":[{"before":{},"after":null}]'))],
  ["null_before", wrap(packed('"updatedResults":[{"before":null,"after":{}}]'))],
])("refuses as %s (case %#)", (reason, text) => {
  expect(readText(text)).toMatchObject({ kind: "refused", reason });
});

test("takes a row of 128 levels, and no deeper", () => {
  const row = (levels) => `${'{"a":'.repeat(levels)}1${"}".repeat(levels)}`;
  for (const place of [
    (text) => `"addedResults":[${text}]`,
    (text) => `"updatedResults":[{"before":{},"after":${text}}]`,
  ]) {
    expect(read(place(row(128))).kind).toBe("change");
    expect(read(place(row(129))).reason).toBe("too_deep");
  }
});

test("takes 500,000 rows, and no more", () => {
  const most = `"addedResults":[${Array(500_000).fill("{}").join()}]`;
  expect(read(most).changes.i.length).toBe(500_000);
  expect(read(`${most},"deletedResults":[{}]`).reason).toBe("too_many_rows");
});

test("reads nothing after the row that is one too many", () => {
  expect(read(`"addedResults":[${"{},".repeat(500_000)}not JSON`).reason).toBe("too_many_rows");
});

test("takes 32 MiB, and no more", () => {
  expect(readText(good.padEnd(32 * 1024 * 1024)).kind).toBe("change");
  expect(readText(good.padEnd(32 * 1024 * 1024 + 1)).reason).toBe("too_large");
});

test("keeps trace context only if it is well formed", () => {
  const traceparent = `00-${"a".repeat(32)}-${"b".repeat(16)}-01`;
  const traced = (value) =>
    readText(`{"traceparent":${JSON.stringify(value)},"tracestate":"a=1",${good.slice(1)}`).trace;
  expect(traced(traceparent)).toEqual({ traceparent, tracestate: "a=1" });
  expect(traced(`${traceparent}","x":"`)).toBeUndefined();
  expect(traced(traceparent.replaceAll("a", "0"))).toBeUndefined();
});

test("a null before can be taken as an insert, after the event's own", () => {
  const updates = ['null,"after":{"n":1}', '{"n":2},"after":{"n":3}', 'null,"after":{"n":4}'];
  const body = wrap(
    packed(`"updatedResults":[${updates.map((u) => `{"before":${u}}`).join()}],"addedResults":[{"n":0}]`),
  );
  const { i, u } = readPackedEvent(Buffer.from(body), "q", { nullBeforeAsInsert: true }).changes;
  expect([i.length, i.after(0), i.after(1), i.after(2), i.before(1)]).toEqual([
    3,
    '{"n":0}',
    '{"n":1}',
    '{"n":4}',
    undefined,
  ]);
  expect([u.length, u.before(0), u.after(0)]).toEqual([1, '{"n":2}', '{"n":3}']);
  const noRow = Buffer.from(wrap(packed('"updatedResults":[{"before":null,"after":null}]')));
  expect(readPackedEvent(noRow, "q", { nullBeforeAsInsert: true }).reason).toBe("malformed_row");
});

test("bootstrap rows can be left out, an aggregate's included", () => {
  const skipping = (members) => readPackedEvent(Buffer.from(wrap(packed(members))), "q", { skipBootstrap: true });
  const { i, u } = skipping('"addedResults":[{}],"updatedResults":[{"before":null,"after":{}}]').changes;
  expect([i.length, u.length]).toEqual([0, 0]);
  expect(skipping('"addedResults":[{}],"sourceTimeMs":1').changes.i.length).toBe(1);
});

test("a damaged event is refused without being quoted, or has the rows that JSON.parse finds", () => {
  const whole = wrap(packed('"addedResults":[{"PRIVATE":1.5},{}],"deletedResults":[{"a":["PRIVATE",null]}]'));
  const seen = new Set();
  const property = fc.property(damaged(fc.constant(whole)), (text) => {
    const event = readText(text);
    seen.add(event.kind);
    if (event.kind === "refused") {
      expect(event.detail).not.toContain("PRIVATE");
      return;
    }
    const { addedResults, deletedResults } = JSON.parse(text).data;
    const rows = (changes, side) => Array.from({ length: changes.length }, (_, at) => JSON.parse(changes[side](at)));
    expect([rows(event.changes.i, "after"), rows(event.changes.d, "before")]).toEqual([addedResults, deletedResults]);
  });
  fc.assert(property, fuzzing(3_000));
  expect(seen).toEqual(new Set(["change", "refused"]));
});

test("takes a sequence of 40 digits, and no longer", () => {
  expect(read(`"sequence":${"9".repeat(40)}`).sequence).toBe("9".repeat(40));
  expect(read(`"sequence":${"9".repeat(41)}`).reason).toBe("malformed_event");
});
