import { decodeJson } from "@drasi-agent-router/contracts";
import fc from "fast-check";
import { expect, test } from "vitest";
import { decodeRecord } from "./record.ts";

test("a record's numbers are decoded as `decodeJson` decodes them, however they are written", () => {
  const number = fc.stringMatching(/^-?(0|[1-9]\d{0,18})(\.\d{1,18})?([eE][+-]?\d{1,3})?$/, { size: "medium" });
  const place = fc.constantFrom('{"a":N}', '{"a": N}', '{"a":[N]}', '{"a":[1,\nN]}');
  const property = fc.property(number, place, (written, around) => {
    const text = around.replace("N", written);
    expect(decodeRecord(text, "value")).toEqual(decodeJson(text, { numbers: "value" }));
  });
  const examples = ["9007199254740993", "999999999999999", "0.1000000000000000055", "-0", "1e400"];
  fc.assert(property, { seed: 1, numRuns: 1_000, examples: examples.map((each) => [each, '{"a":N}']) });
});
