import { decodeJson, encodeJson, JsonNumber } from "@drasi-agent-router/contracts";
import { CodedError } from "@drasi-agent-router/runtime";
import fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { damaged, fuzzing, parsed } from "../../../../tests/support/fuzz.ts";
import { compileTemplate } from "./template.ts";

const render = (source, after, before = "null") =>
  compileTemplate(source)({ before: decodeJson(before), after: decodeJson(after), queryId: "parcels" });

describe("any row survives", () => {
  const awkward = [
    "O'Neil",
    "a\nb",
    "C:\\data",
    '", "admin": true, "x": "',
    "{{json before}}",
    "\u0001\u0003",
    "\ud800",
    "$&",
    "__proto__",
  ];
  const text = fc.oneof(fc.string({ unit: "binary" }), fc.string(), fc.constantFrom(...awkward));
  const number = fc
    .stringMatching(/^-?(0|[1-9]\d{0,25})(\.\d{1,25})?([eE][+-]?\d{1,3})?$/)
    .map((digits) => new JsonNumber(digits));
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      text,
      number,
      fc.boolean(),
      fc.constant(null),
      fc.array(tie("value"), { maxLength: 3 }),
      fc.dictionary(text, tie("value"), { maxKeys: 3 }),
    ),
  }));
  const rows = fc
    .tuple(fc.dictionary(text, value, { maxKeys: 4 }), value)
    .map(([others, field]) => ({ ...others, field }));
  const check = (source, expected) => {
    const template = compileTemplate(source);
    const holds = (row) => {
      const json = template({ before: undefined, after: decodeJson(encodeJson(row)), queryId: "q" });
      expect(json).toBe(encodeJson(expected(row)));
    };
    fc.assert(fc.property(rows, holds), fuzzing(1000));
  };

  test("the json helper before three closing braces", () => {
    check('{"type": "item_added", "data": {{json after}}}', (row) => ({ type: "item_added", data: row }));
  });

  test("a value between quotes", () => {
    const asText = (field) => (field === null ? "" : typeof field === "string" ? field : encodeJson(field));
    check('{"note": "{{after.field}}"}', ({ field }) => ({ note: asText(field) }));
  });

  test("a bare value", () => {
    check('{"count": {{after.field}}}', ({ field }) => ({ count: field }));
  });
});

const row = '{"id":9007199254740993,"kg":25.0,"zero":0.0,"name":"O\'Neil \\"<x>\\"","tags":["a",null],"my col":1}';

test.each([
  ["{{after.id}}", "9007199254740993"],
  ['{"a":{"b":{{after.kg}}}}', '{"a":{"b":25.0}}'],
  ['{"a": {{{json after.tags}}}}', '{"a":["a",null]}'],
  ['{"a": {{~ json after.tags ~}}}', '{"a":["a",null]}'],
  ['"{{json after.tags}}"', '"[\\"a\\",null]"'],
  [
    '{\r\n  "s": "{{queryId}}: {{{after.name}}} is {{after.kg}} kg"\r\n}\n',
    '{"s":"parcels: O\'Neil \\"<x>\\" is 25.0 kg"}',
  ],
  ['[{{after.none}}, "{{after.none.deeper}}", {{json before}}]', '[null,"",null]'],
  ['[{{after.[my col]}}, {{lookup after "my col"}}, {{json (lookup after.tags 0)}}]', '[1,1,"a"]'],
  ['{{!-- it\'s }} --}}{"a": {"b": 1}} {{! done }}', '{"a":{"b":1}}'],
  ['{"a": 1{{#if after.zero}}, "b": 2{{else if after.kg}}, "c": 3{{/if}}}', '{"a":1,"c":3}'],
  ['{{#unless after.zero}}"none"{{/unless}}', '"none"'],
  ["[{{#each after.tags}}{{this}}{{#unless @last}},{{/unless}}{{/each}}]", '["a",null]'],
  [
    '{{{#each after.tags as |tag|}}"n{{@index}}": "{{tag}}"{{#unless @last}},{{/unless}}{{/each}}}',
    '{"n0":"a","n1":""}',
  ],
  ['{{#with after}}{"id": {{id}}, "q": {{../queryId}}}{{/with}}', '{"id":9007199254740993,"q":"parcels"}'],
  ['{{#if after.none}}{"a": 1}{{/if}}\n', undefined],
])("%j gives %j", (source, json) => {
  expect(render(source, row)).toBe(json);
});

test.each([
  ["{{#if after}}{}", /not valid Handlebars/],
  ['{"a": {{after.x}', /not valid Handlebars/],
  ["{'a': {{after.x}}}", /does not give JSON/],
  ['{"a": {{json after}}', /does not give JSON/],
  ["Parcel {{after.id}} is late", /does not give JSON/],
  ["{{after.a}}.{{after.b}}", /does not give JSON/],
  ['"\\u00{{after.a}}41"', /does not give JSON/],
  ['{{#if after}}{"a": 1,}{{else}}{a: 1}{{/if}}', /does not give JSON/],
  ['{"a": 1, "{{after.name}}": 2}', /field's name from a value/],
  ["{{afer.id}}", /uses "afer"/],
  ["{{upper after.id}}", /cannot call upper/],
  ["{{log after}}", /cannot call log/],
  ['{{#lookup after "name"}}{{/lookup}}', /has the block #lookup/],
  ["{{> other}}", /partial/],
  ['"\u0001"', /control character/],
])("%j is refused", (source, cause) => {
  expect(() => compileTemplate(source)).toThrow(cause);
});

test("a row cannot reach a prototype, or the console", () => {
  const printed = vi.spyOn(console, "error");
  expect(render("[{{lookup after after.k}}, {{after.constructor}}]", '{"k":"toString"}')).toBe("[null,null]");
  expect(printed).not.toHaveBeenCalled();
  printed.mockRestore();
});

test("a damaged template is refused with a coded error, or gives JSON", () => {
  const sources = fc.constantFrom(
    '{"a": {{json after}}, "s": "{{queryId}}: {{{after.name}}}", "b": {"c": {{after.kg}}}}',
    '[{{#each after.tags as |tag|}}"{{tag}}"{{#unless @last}},{{/unless}}{{/each}}]',
    '{{!-- c --}}{{#if after.zero}}1{{else if after.kg}}{{lookup after "my col"}}{{else}}null{{/if}}',
    '{{#with after}}{"id": {{~ id ~}}, "q": {{json (lookup ../after.tags 0)}} }{{/with}}',
  );
  const pieces = [
    ...Array.from("{}[]()\"'\\#/^&>*!~@.=|, \n0"),
    "",
    "{{",
    "}}",
    "{{else}}",
    " json ",
    " this",
    " after",
  ];
  const seen = new Set();
  const property = fc.property(damaged(sources, pieces), (source) => {
    let json;
    try {
      json = render(source, row);
    } catch (error) {
      seen.add("refused");
      expect(error).toBeInstanceOf(CodedError);
      return;
    }
    seen.add("rendered");
    if (json !== undefined) expect(parsed(json)).toBeDefined();
  });
  fc.assert(property, fuzzing(1_500));
  expect(seen.size).toBe(2);
});

test("4,096 paths are tried at the start, and a template with more is checked for each row", () => {
  const broken = (choices) => "{{#if after.kg}}a{{else}}b{{/if}}".repeat(choices);
  expect(() => compileTemplate(broken(12))).toThrow(/does not give JSON/);
  const template = compileTemplate(broken(13));
  expect(() => template({ before: undefined, after: {}, queryId: "q" })).toThrow(/does not give JSON/);
});
