import { type JsonSchema, type SchemaName, schemas } from "./generated/schemas.ts";
import { isPlainObject } from "./json-value.ts";

/** A new copy of a model's schema that needs no other, as an MCP tool advertises it. */
export function resolvedSchema(name: SchemaName): JsonSchema {
  return inline({ $ref: `${name}.json` }) as JsonSchema;
}

function inline(node: unknown): unknown {
  if (Array.isArray(node)) return node.map(inline);
  if (!isPlainObject(node)) return node;
  const { $ref, $id: _id, $schema: _dialect, ...keywords } = node;
  const target = typeof $ref === "string" ? inline(schemas[$ref.replace(/\.json$/, "") as SchemaName]) : {};
  const own = Object.entries(keywords).map(([keyword, value]) => [keyword, inline(value)]);
  return { ...(target as JsonSchema), ...Object.fromEntries(own) };
}
