import fc from "fast-check";
import { expect, test } from "vitest";
import { fuzzing } from "../../../../tests/support/fuzz.ts";
import { identifyMessage } from "./identify-message.ts";

const deep = `${'["]\\"",'.repeat(100_000)}1${"]".repeat(100_000)}`;

test.each([
  ['{"id":"e","topic":"a-results-results","data":{"queryId":"b"}}', "e", "a-results"],
  ['{"id":"e","topic":"dead-letters","data":{"id":"row","queryId":"b"}}', "e", "b"],
  [`{"data":{"addedResults":${deep},"queryId":"b"},"id":"e"}`, "e", "b"],
  ['{"id":"e","data":{"addedResults":[{', "e", undefined],
  ['{"id":7,"topic":"-results","data":"text"}', undefined, undefined],
  ["not JSON", undefined, undefined],
])("finds the ID and the query (case %#)", (text, id, queryId) => {
  expect(identifyMessage(Buffer.from(text))).toEqual({ id, queryId });
});

test("never throws, whatever follows a good ID", () => {
  const piece = fc.constantFrom(...'{}[]:,"\\ \xff1'.split(""), '"data":', '"topic":', '"queryId":', "null");
  const property = fc.property(fc.array(piece), (pieces) => {
    expect(identifyMessage(Buffer.from(`{"id":"e",${pieces.join("")}`, "latin1")).id).toBe("e");
  });
  fc.assert(property, fuzzing(2_000));
});
