/** The part of JSON Schema that the protocol uses. */
export interface Schema {
  $ref?: string;
  description?: string;
  type?: string;
  const?: string | number;
  enum?: string[];
  anyOf?: Schema[];
  minLength?: number;
  pattern?: string;
  not?: { pattern: string };
  minimum?: number;
  items?: Schema;
  minItems?: number;
  maxItems?: number;
  uniqueItems?: boolean;
  properties?: Record<string, Schema>;
  required?: string[];
  additionalProperties?: boolean;
  unevaluatedProperties?: object;
}

/** Source text for one schema: its TypeScript type and its zod expression. */
interface Code {
  type: string;
  zod: string;
}

type Resolve = (reference: string) => { name: string; schema: Schema };

const annotations = new Set(["$schema", "$id", "description"]);
const quote = JSON.stringify;

/** Makes a module with a type and a zod value for each schema. Throws on any keyword that it would not enforce. */
export function emitZod(schemas: Record<string, Schema>): string {
  // A model is declared when first referred to, which puts it ahead of its users.
  const declarations = new Map<string, string>();
  const resolve: Resolve = (reference) => {
    const name = reference.replace(/\.json$/, "");
    const schema = schemas[name];
    if (schema === undefined) throw new Error(`There is no schema for ${reference}.`);
    if (!declarations.has(name)) {
      const { type, zod } = emit(schema, resolve);
      const doc = comment(schema, "");
      declarations.set(
        name,
        `${doc}export type ${name} = ${type};\n${doc}export const ${name}: z.ZodType<${name}> = ${zod};\n`,
      );
    }
    return { name, schema };
  };
  for (const name of Object.keys(schemas)) resolve(name);
  const imports = [
    "// oxlint-disable no-control-regex -- Some control characters are whitespace to the protocol.",
    'import * as z from "zod";',
    'import type { JsonValue } from "../json-value.ts";',
    'import * as wire from "../wire-values.ts";\n',
  ];
  return [...imports, ...declarations.values()].join("\n");
}

function emit(schema: Schema, resolve: Resolve): Code {
  const unread = new Set(Object.keys(schema).filter((keyword) => !annotations.has(keyword)));
  const watched = new Proxy(schema, {
    get(target, keyword: keyof Schema) {
      unread.delete(keyword);
      return target[keyword];
    },
  });
  const code = emitByType(watched, resolve);
  if (unread.size > 0) throw new Error(`The zod emitter cannot enforce: ${[...unread].join(", ")}.`);
  return code;
}

function emitByType(schema: Schema, resolve: Resolve): Code {
  if (schema.$ref !== undefined) {
    const { name } = resolve(schema.$ref);
    return { type: name, zod: name };
  }
  if (schema.anyOf !== undefined) return emitUnion(schema.anyOf, resolve);
  switch (schema.type ?? "") {
    case "object":
      return emitObject(schema, resolve);
    case "array":
      return emitArray(schema, resolve);
    case "string":
      return emitString(schema);
    case "boolean":
      return { type: "boolean", zod: "z.boolean()" };
    case "integer":
      if (schema.minimum === 0) return { type: "number | bigint", zod: "wire.wholeNumber" };
      break;
    case "number":
      if (schema.const !== undefined) return { type: `${schema.const}`, zod: `wire.constant(${schema.const})` };
  }
  throw new Error(`The zod emitter cannot express ${quote(schema)}.`);
}

function emitString(schema: Schema): Code {
  if (schema.const !== undefined) return { type: quote(schema.const), zod: `z.literal(${quote(schema.const)})` };
  if (schema.enum !== undefined) return emitEnum(schema.enum.map((member) => quote(member)));
  let zod = "wire.text";
  if (schema.minLength !== undefined) zod += `.min(${schema.minLength})`;
  // No `u` flag: it changes nothing for these patterns, and overflows the stack on a long string.
  if (schema.pattern !== undefined) zod += `.regex(new RegExp(${quote(schema.pattern)}))`;
  if (schema.not !== undefined) zod += `.check(wire.without(new RegExp(${quote(schema.not.pattern)})))`;
  return { type: "string", zod };
}

function emitEnum(members: string[]): Code {
  return { type: members.join(" | "), zod: `z.enum([${members.join(", ")}])` };
}

function emitUnion(options: Schema[], resolve: Resolve): Code {
  const types = options.map((option) => emit(option, resolve).type);
  if (options.every((option) => typeof option.const === "string")) return emitEnum(types);
  const shapes = options.map((option) => (option.$ref === undefined ? {} : resolve(option.$ref).schema.properties));
  const tag = Object.keys(shapes[0] ?? {}).find((key) => shapes.every((shape) => shape?.[key]?.const !== undefined));
  if (tag === undefined) throw new Error("A union must be of strings, or of models told apart by one constant.");
  return { type: types.join(" | "), zod: `wire.oneOf<${types.join(" | ")}>(${quote(tag)}, [${types.join(", ")}])` };
}

function emitArray(schema: Schema, resolve: Resolve): Code {
  const item = emit(schema.items ?? {}, resolve);
  let zod = `z.array(${item.zod})`;
  if (schema.minItems !== undefined) zod += `.min(${schema.minItems})`;
  if (schema.maxItems !== undefined) zod += `.max(${schema.maxItems})`;
  if (schema.uniqueItems) zod += ".check(wire.uniqueStrings)";
  return { type: `Array<${item.type}>`, zod };
}

function emitObject(schema: Schema, resolve: Resolve): Code {
  const properties = Object.entries(schema.properties ?? {});
  if (schema.additionalProperties !== false) {
    if (properties.length > 0) throw new Error("A protocol object must refuse fields that it does not declare.");
    return { type: "{ [column: string]: JsonValue }", zod: "wire.row" };
  }
  if (properties.length === 0) return { type: "Record<string, never>", zod: "z.strictObject({})" };
  let types = "";
  let zods = "";
  for (const [key, property] of properties) {
    const { type, zod } = emit(property, resolve);
    const required = schema.required?.includes(key);
    types += `${comment(property, "  ")}  ${key}${required ? "" : "?"}: ${type};\n`;
    zods += `  ${key}: ${zod}${required ? "" : ".optional()"},\n`;
  }
  return { type: `{\n${types}}`, zod: `z.strictObject({\n${zods}})` };
}

function comment({ description }: Schema, indent: string): string {
  return description === undefined ? "" : `${indent}/** ${description} */\n`;
}
