import {
  getDoc,
  getMaxValue,
  getMinLength,
  getMinValue,
  type Interface,
  type Model,
  type ModelProperty,
  type Namespace,
  type Operation,
  type Program,
  type Scalar,
  serializeValueAsJson,
  type Type,
  type Union,
} from "@typespec/compiler";

/**
 * A request is checked strictly. An answer may come from a later release, so it may have fields and reasons that this
 * one does not know. A `query` is a request whose numbers arrive as text.
 */
type Use = "body" | "query" | "answer";

const quote = JSON.stringify;
const lowerFirst = (name: string): string => name.replace(/^./, (letter) => letter.toLowerCase());

/** The admin contract as three modules. Only the schemas need zod, so a browser can load the other two. */
export function emitAdmin(program: Program, admin: Namespace): [file: string, text: string][] {
  const apis = [...admin.interfaces.values()].filter(({ name }) => name.endsWith("Api"));
  const named = [...admin.scalars.values(), ...admin.unions.values(), ...admin.models.values()];
  const types = [
    ...named.map((type) => `${docOf(program, type)}export type ${type.name} = ${bodyOf(program, type)};`),
    ...apis.map((api) => apiType(program, api)),
  ];
  const schemas = apis.map((api) => schemaTable(program, api));
  return [
    ["types.ts", `${types.join("\n\n")}\n`],
    ["routes.ts", `${importsOf(apis, "RouteTable")}\n\n${apis.map(routeTable).join("\n\n")}\n`],
    ["schemas.ts", `import * as z from "zod";\n${importsOf(apis, "SchemaTable")}\n\n${schemas.join("\n\n")}\n`],
  ];
}

function importsOf(apis: readonly Interface[], table: string): string {
  const names = apis.map(({ name }) => name).join(", ");
  return `import type { ${table} } from "../contract.ts";\nimport type { ${names} } from "./types.ts";`;
}

function routeOf({ name, decorators }: Operation): { method: string; path: unknown; access: unknown } {
  const route = decorators.find(({ definition }) => definition?.name === "@get" || definition?.name === "@post");
  if (!route?.definition) throw new Error(`The operation ${name} needs @get or @post.`);
  const [path, access] = route.args.map(({ jsValue }) => jsValue);
  return { method: route.definition.name.slice(1).toUpperCase(), path, access };
}

function routeTable({ name, operations }: Interface): string {
  const routes = [...operations.values()].map((each) => `${each.name}: ${quote(routeOf(each))},`);
  return `export const ${lowerFirst(name).replace(/Api$/, "Routes")}: RouteTable<${name}> = ${block(routes)};`;
}

function apiType(program: Program, api: Interface): string {
  const members = [...api.operations.values()].map((each) => {
    const sides = [`request: ${bodyOf(program, each.parameters)};`, `answer: ${typeOf(program, each.returnType)};`];
    return `${docOf(program, each)}${each.name}: ${block(sides)};`;
  });
  return `${docOf(program, api)}export type ${api.name} = ${block(members)};`;
}

/** The console checks what browsers send it, and what routers and agents answer. */
function schemaTable(program: Program, { name, operations }: Interface): string {
  const side = name === "ConsoleApi" ? "Requests" : "Answers";
  const members = [...operations.values()].map((each) => {
    const use = side === "Answers" ? "answer" : routeOf(each).method === "GET" ? "query" : "body";
    return `${each.name}: ${zodOf(program, use === "answer" ? each.returnType : each.parameters, use)},`;
  });
  return `export const ${lowerFirst(name).replace(/Api$/, side)}: SchemaTable<${name}> = ${block(members)};`;
}

function typeOf(program: Program, type: Type): string {
  if (type.kind === "ModelProperty") return typeOf(program, type.type);
  if (type.kind === "String" || type.kind === "Boolean") return quote(type.value);
  if (type.kind === "Intrinsic") return type.name;
  if (type.kind !== "Model" && type.kind !== "Union" && type.kind !== "Scalar") throw unknownKind(type);
  return type.name && type.namespace?.name === "Admin" ? type.name : bodyOf(program, type);
}

function bodyOf(program: Program, type: Model | Union | Scalar): string {
  if (type.kind === "Scalar") return primitiveOf(type);
  if (type.kind === "Union") return [...type.variants.values()].map((each) => typeOf(program, each.type)).join(" | ");
  if (type.indexer) {
    const value = typeOf(program, type.indexer.value);
    return type.indexer.key.name === "integer" ? `ReadonlyArray<${value}>` : `Readonly<Record<string, ${value}>>`;
  }
  if (type.properties.size === 0) return "Record<string, never>";
  const fields = [...type.properties.values()].map((each) => {
    const value = typeOf(program, each.type);
    return `${docOf(program, each)}readonly ${each.name}${each.optional ? `?: ${value} | undefined` : `: ${value}`};`;
  });
  return block(fields);
}

/** `bounded` is the property, which may have bounds of its own. */
function zodOf(program: Program, type: Type, use: Use, bounded: Type = type): string {
  if (type.kind === "ModelProperty") return zodOf(program, type.type, use, type);
  if (type.kind === "String") return use === "answer" ? "z.string()" : `z.literal(${quote(type.value)})`;
  if (type.kind === "Boolean") return `z.literal(${type.value})`;
  if (type.kind === "Intrinsic") return `z.${type.name}()`;
  if (type.kind === "Scalar") return scalarZod(program, { type, bounded }, use);
  if (type.kind === "Union") {
    const options = [...new Set([...type.variants.values()].map((each) => zodOf(program, each.type, use)))];
    return options.length === 1 ? options.join() : `z.union([${options.join(", ")}])`;
  }
  if (type.kind !== "Model") throw unknownKind(type);
  if (type.indexer) {
    const value = zodOf(program, type.indexer.value, use);
    return type.indexer.key.name === "integer" ? `z.array(${value})` : `z.record(z.string(), ${value})`;
  }
  const fields = [...type.properties.values()].map(
    (each) => `${each.name}: ${zodOf(program, each, use)}${absenceOf(program, each)},`,
  );
  return `z.${use === "answer" ? "looseObject" : "strictObject"}(${block(fields)})`;
}

function absenceOf(program: Program, { optional, defaultValue, type }: ModelProperty): string {
  if (defaultValue) return `.default(${quote(serializeValueAsJson(program, defaultValue, type))})`;
  return optional ? ".optional()" : "";
}

function scalarZod(program: Program, { type, bounded }: { type: Scalar; bounded: Type }, use: Use): string {
  const primitive = primitiveOf(type);
  if (use === "answer" || primitive === "boolean") return `z.${primitive}()`;
  const min = getMinValue(program, bounded) ?? getMinValue(program, type) ?? getMinLength(program, type);
  const max = getMaxValue(program, bounded);
  return [
    use === "query" && primitive === "number" ? "z.coerce.number()" : `z.${primitive}()`,
    basesOf(type).includes("integer") ? ".int()" : "",
    min === undefined ? "" : `.min(${min})`,
    max === undefined ? "" : `.max(${max})`,
  ].join("");
}

function basesOf({ name, baseScalar }: Scalar): string[] {
  return baseScalar ? [name, ...basesOf(baseScalar)] : [name];
}

function primitiveOf(scalar: Scalar): string {
  const root = basesOf(scalar).at(-1);
  if (root === "string" || root === "boolean") return root;
  if (root === "numeric") return "number";
  throw new Error(`The admin emitter cannot express the scalar ${scalar.name}.`);
}

function unknownKind({ kind }: Type): Error {
  return new Error(`The admin emitter cannot express a type of kind ${kind}.`);
}

function block(members: readonly string[]): string {
  return members.length === 0 ? "{}" : `{\n${members.join("\n").replace(/^/gm, "  ")}\n}`;
}

function docOf(program: Program, type: Type): string {
  const doc = getDoc(program, type);
  if (doc === undefined) return "";
  return doc.includes("\n") ? `/**\n${doc.replace(/^/gm, " * ")}\n */\n` : `/** ${doc} */\n`;
}
