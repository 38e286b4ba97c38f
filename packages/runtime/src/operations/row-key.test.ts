import { createHash } from "node:crypto";
import { decodeJson, type Row } from "@drasi-agent-router/contracts";
import fc from "fast-check";
import { expect, test } from "vitest";
import { fuzzing } from "../../../../tests/support/fuzz.ts";
import { rowKeyHash, writtenKeyHash } from "./row-key.ts";

test("the hash is of the secret and the cells as a list of strings, which stored records rely on", () => {
  const stored = createHash("sha256").update('secret["101","é\\"","true"]').digest("base64url").slice(0, 12);
  expect(rowKeyHash("secret", ["a", "b", "c"], { c: true, b: 'é"', a: "101.0" })).toBe(stored);
});

test("a key has one hash, parsed or as it was written", () => {
  const awkward = fc.constantFrom(
    ...'-0 -0.0 0 1.0 1.50 1e2 1E+2 9007199254740993 null "null" "1.00" "-0" "\\u0031" "\\ud800" "\u2028😀"'.split(" "),
    '{ "b": 1.0, "a": [ ] }',
  );
  const property = fc.property(fc.array(fc.oneof(awkward, fc.json({ maxDepth: 2 })), { maxLength: 3 }), (cells) => {
    const row = decodeJson(`{${cells.map((cell, at) => `"${at}":${cell}`).join(",")}}`) as Row;
    expect(writtenKeyHash("secret", cells)).toBe(rowKeyHash("secret", Object.keys(row), row));
  });
  fc.assert(property, fuzzing(2_000));
  expect(writtenKeyHash("secret", ["1", undefined])).toBeUndefined();
});
