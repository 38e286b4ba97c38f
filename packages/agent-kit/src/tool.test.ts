import { expect, test } from "vitest";
import { z } from "zod";
import { adaptByName, defineTool, executeToText } from "./tool.ts";

const define = (parameters) =>
  defineTool({ name: "count", description: "Counts.", parameters, run: async () => ({ ok: true, n: 2n ** 64n }) });

test("a result's text keeps its digits", async () => {
  expect(await executeToText(define({}), undefined)).toBe('{"ok":true,"n":18446744073709551616}');
});

test("a tool that strict function calling would refuse cannot be defined", () => {
  expect(() => define({ depot: z.string().optional() })).toThrow("count has an optional parameter.");
});

test("two tools of one name are refused", () => {
  expect(() => adaptByName([define({}), define({})], (tool) => tool)).toThrow("Two tools are named count.");
});
