import { expect, test } from "vitest";
import { emitZod, type Schema } from "./zod-emitter.ts";

test.each([
  [{ type: "string", maxLength: 3 }, "cannot enforce: maxLength"],
  [{ type: "integer", minimum: 1 }, "cannot express"],
  [{ type: "object", properties: { a: { type: "boolean" } } }, "must refuse fields"],
  [{ anyOf: [{ type: "boolean" }, { type: "string" }] }, "A union must"],
  [{ $ref: "Absent.json" }, "no schema for Absent.json"],
])("a schema that zod would not enforce stops generation: %j", (schema, message) => {
  expect(() => emitZod({ Model: schema as Schema })).toThrow(message);
});
