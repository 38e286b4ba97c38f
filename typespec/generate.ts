import { mkdir, rm, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { compile, formatDiagnostic, type Namespace, NodeHost, type Program } from "@typespec/compiler";
import { emitAdmin } from "./admin-emitter.ts";
import { emitZod, type Schema } from "./zod-emitter.ts";

const contracts = join(import.meta.dirname, "../packages/contracts");
const banner = "// Generated from typespec/ by `npm run generate`. Do not edit.\n";

function expectNoDiagnostics({ diagnostics }: Program): void {
  if (diagnostics.length > 0) throw new Error(diagnostics.map((found) => formatDiagnostic(found)).join("\n"));
}

async function compileSchemas(): Promise<Record<string, Schema>> {
  const emitted = new Map<string, Schema>();
  const host: typeof NodeHost = {
    ...NodeHost,
    mkdirp: async () => undefined,
    writeFile: async (path, text) => void emitted.set(basename(path, ".json"), JSON.parse(text)),
  };
  const program = await compile(host, join(import.meta.dirname, "main.tsp"), {
    emit: ["@typespec/json-schema"],
    options: { "@typespec/json-schema": { "file-type": "json", "seal-object-schemas": true } },
  });
  expectNoDiagnostics(program);
  return Object.fromEntries([...emitted].sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** No protocol object is composed of others, so the older keyword means the same, and more validators know it. */
function withAdditionalProperties({ unevaluatedProperties, ...schema }: Schema): Schema {
  if (unevaluatedProperties === undefined) return schema;
  return { ...schema, additionalProperties: !("not" in unevaluatedProperties) };
}

async function replaceFolder(folder: string, files: [name: string, text: string][]): Promise<void> {
  await rm(folder, { recursive: true, force: true });
  await mkdir(folder, { recursive: true });
  for (const [name, text] of files) await writeFile(join(folder, name), text);
}

const entries = Object.entries(await compileSchemas()).map(
  ([name, schema]) => [name, withAdditionalProperties(schema)] as const,
);
const schemas = Object.fromEntries(entries);
const schemasModule = `
export type SchemaName =${entries.map(([name]) => `\n  | "${name}"`).join("")};

export type JsonSchema = { readonly [keyword: string]: unknown };

/** JSON Schemas (2020-12) by model name. They refer to each other as \`<name>.json\`. */
export const schemas: Readonly<Record<SchemaName, JsonSchema>> = ${JSON.stringify(schemas, null, 2)};
`;

await replaceFolder(join(contracts, "src/generated"), [
  ["models.ts", banner + emitZod(schemas)],
  ["schemas.ts", banner + schemasModule],
]);
await replaceFolder(
  join(contracts, "schemas"),
  entries.map(([name, schema]) => [`${name}.json`, `${JSON.stringify(schema, null, 2)}\n`]),
);

const admin = await compile(NodeHost, join(import.meta.dirname, "admin/main.tsp"), { noEmit: true });
expectNoDiagnostics(admin);
await replaceFolder(
  join(import.meta.dirname, "../packages/admin/src/generated"),
  emitAdmin(admin, admin.getGlobalNamespaceType().namespaces.get("Admin") as Namespace).map(([name, text]) => [
    name,
    banner + text,
  ]),
);
