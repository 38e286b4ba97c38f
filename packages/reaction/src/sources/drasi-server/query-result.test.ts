import fc from "fast-check";
import { expect, test } from "vitest";
import { damaged, fuzzing } from "../../../../../tests/support/fuzz.ts";
import { readPackedEvent } from "../../intake/intake.ts";
import { intakeLimits } from "../../intake/refusal.ts";
import { repackQueryResult } from "./query-result.ts";
import { serverAddress } from "./server-address.ts";

const head = '"query_id":"q","sequence":18446744073709551615,"timestamp":"2026-01-01T01:00:00.123456789+01:00"';
const result = (diffs, more = "") => `{"metadata":{},"results":[${diffs}],${head}${more}}`;
const repack = (text) => repackQueryResult(Buffer.from(text), "q");
const add = (row) => `{"type":"ADD","data":${row}}`;

test("each type of result becomes its change, with every digit", () => {
  const { body } = repack(
    result([
      '{"data":{"n":9007199254740993,"é":25.0},"row_signature":11358715365105381226,"type":"ADD"}',
      '{"type":"noop"}',
      '{"type":"DELETE","data":{"n":1e2}}',
      '{"type":"UPDATE","data":{"n":2},"before":{"n":1},"after":{"n":2}}',
      '{"type":"aggregation","before":null,"after":{"n":3}}',
      '{"type":"aggregation","before":{"n":3},"after":{"n":4}}',
    ]),
  );
  expect(readPackedEvent(body, "q", { allowNullBefore: true }).content.toString()).toBe(
    '{"kind":"change","queryId":"q","sequence":18446744073709551615,"sourceTimeMs":1767225600123,' +
      '"addedResults":[{"n":9007199254740993,"é":25.0}],"updatedResults":[{"before":{"n":1},"after":{"n":2}},' +
      '{"before":null,"after":{"n":3}},{"before":{"n":3},"after":{"n":4}}],"deletedResults":[{"n":1e2}],"metadata":null}',
  );
});

test.each([
  ["not_json", '{"PRIVATE'],
  ["not_json", Buffer.from(result(add('{"n":"\xff"}')), "latin1")],
  ["wrong_query", '["PRIVATE"]'],
  ["wrong_query", result("", ',"query_id":"PRIVATE"')],
  ["malformed_event", result("", ',"sequence":-1')],
  ["malformed_event", result("", ',"timestamp":"PRIVATE 1"')],
  ["malformed_event", result("", ',"results":null')],
  ["unknown_kind", result([add("{}"), '{"type":"PRIVATE"}'])],
  ["unknown_kind", result("7")],
  ["malformed_row", result(add('"PRIVATE"'))],
  ["malformed_row", result('{"type":"DELETE"}')],
  ["malformed_row", result('{"type":"UPDATE","before":[],"after":{}}')],
  ["malformed_row", result('{"type":"aggregation","before":{}}')],
])("refuses as %s, and quotes nothing (%#)", (reason, text) => {
  expect(repack(text)).toMatchObject({ kind: "refused", reason, detail: expect.not.stringContaining("PRIVATE") });
});

test.each([
  ["too_deep", intakeLimits.rowLevelsMax, (n) => add(`${'{"a":'.repeat(n)}1${"}".repeat(n)}`)],
  ["too_many_rows", intakeLimits.rowsPerEventMax, (n) => Array(n).fill(add("{}"))],
  ["too_large", intakeLimits.eventBytesMax, (n) => " ".repeat(n - result("").length)],
])("%s begins just past a packed event's limit", (reason, limit, diffs) => {
  expect(readPackedEvent(repack(result(diffs(limit))).body, "q").kind).toBe("change");
  expect(repack(result(diffs(limit + 1))).reason).toBe(reason);
});

test("an address is taken as people write it, and a query's ID stays one part of the path", () => {
  for (const address of ["http://h:1/d", " http://h:1/d/ ", "http://h:1/d/api/v1/"]) {
    expect(serverAddress(address).urlOf("a/b?", "attach")).toBe("http://h:1/d/api/v1/queries/a%2Fb%3F/attach");
  }
  for (const address of ["http://h/api/v1/instances/b%20c", "http://h/api/v1/instances/b%20c/"]) {
    expect(serverAddress(address).urlOf("q", "results")).toBe("http://h/api/v1/instances/b%20c/queries/q/results");
  }
  for (const address of [
    "",
    "h:1",
    "http://me:PRIVATE@h",
    "http://h?x",
    "http://h/api/v1/instances/",
    "http://h/api/v1/queries/q",
  ]) {
    expect(() => serverAddress(address)).toThrow(/^--drasi-server (?!.*PRIVATE)/);
  }
});

test("a damaged result is refused without being quoted, or becomes an event with the rows that JSON.parse finds", () => {
  const whole = result([add('{"PRIVATE":[1.5]}'), '{"type":"UPDATE","before":{"n":1},"after":{"n":"PRIVATE"}}']);
  const seen = new Set();
  const property = fc.property(damaged(fc.constant(whole)), (text) => {
    const repacked = repack(text);
    seen.add(repacked.kind);
    if (repacked.kind === "refused") {
      expect(repacked.detail).not.toContain("PRIVATE");
      return;
    }
    const { content } = readPackedEvent(repacked.body, "q", { allowNullBefore: true });
    const { addedResults, updatedResults } = JSON.parse(content);
    const given = (wanted) => JSON.parse(text).results.filter(({ type }) => type === wanted);
    expect(addedResults).toEqual(given("ADD").map(({ data }) => data));
    expect(updatedResults).toEqual(given("UPDATE").map(({ before = null, after }) => ({ before, after })));
  });
  fc.assert(property, fuzzing(3_000));
  expect(seen).toEqual(new Set(["repacked", "refused"]));
});
