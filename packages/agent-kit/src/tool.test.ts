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

test("a description is cut to 1,024 characters, between whole ones", () => {
  const cut = (description: string): string =>
    defineTool({ name: "count", description, parameters: {}, run: async () => ({ ok: true }) }).description;
  expect(cut("x".repeat(1024))).toBe("x".repeat(1024));
  expect(cut("x".repeat(1025))).toBe(`${"x".repeat(1023)}…`);
  expect(cut("😀".repeat(513))).toBe(`${"😀".repeat(511)}…`);
});

test("two tools of one name are refused", () => {
  expect(() => adaptByName([define({}), define({})], (tool) => tool)).toThrow("Two tools are named count.");
});
