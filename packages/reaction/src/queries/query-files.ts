import { isUtf8 } from "node:buffer";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { ConfigError } from "@drasi-agent-router/runtime";
import { parseDocument } from "yaml";
import type { z } from "zod";
import { blockAdvice, yamlDamageToSql } from "./sql-in-yaml.ts";

/** As much as a whole ConfigMap holds. */
export const queryFileBytesMax: number = 1024 * 1024;

/**
 * Reads a folder that has one YAML or JSON file per query, named by its whole ID, into a map sorted by ID.
 * Dot names and folders are skipped and links are followed, which is what a ConfigMap volume needs.
 * Throws a `ConfigError` that names the file.
 */
export function readQueryFiles<Schema extends z.ZodObject>(
  folder: string,
  schema: Schema,
): Map<string, z.output<Schema>> {
  const names = onDisk(`The query folder ${JSON.stringify(folder)}`, () => readdirSync(folder));
  const queries = new Map<string, z.output<Schema>>();
  for (const name of names.filter((entry) => !entry.startsWith(".")).sort()) {
    const path = join(folder, name);
    const what = `The query file ${JSON.stringify(path)}`;
    const stats = onDisk(what, () => statSync(path));
    if (!stats.isFile()) continue;
    if (stats.size > queryFileBytesMax) throw new ConfigError(`${what} is over ${queryFileBytesMax} bytes.`);
    const bytes = onDisk(what, () => readFileSync(path));
    queries.set(name, checkQueryConfig(what, parseYaml(what, bytes), schema));
  }
  return queries;
}

/** Checks one query's settings, whose names may be in any letter case. `what` begins each message. */
export function checkQueryConfig<Schema extends z.ZodObject>(
  what: string,
  config: unknown,
  schema: Schema,
): z.output<Schema> {
  const known = Object.keys(schema.shape);
  if (typeof config !== "object" || config === null || Array.isArray(config)) {
    throw new ConfigError(`${what} must hold "name: value" lines, with a space after the colon: ${known.join(", ")}.`);
  }
  const settings: Record<string, unknown> = {};
  for (const [typed, value] of Object.entries(config)) {
    const name = known.find((candidate) => candidate.toLowerCase() === typed.toLowerCase());
    if (name === undefined) {
      const shown = JSON.stringify(typed.slice(0, 60));
      throw new ConfigError(`${what} has an unknown setting, ${shown}. The settings are: ${known.join(", ")}.`);
    }
    if (name in settings) throw new ConfigError(`${what} sets ${name} twice.`);
    settings[name] = value;
  }
  const result = schema.safeParse(settings);
  if (result.success) return result.data;
  const faults = result.error.issues.map((issue) => `${issue.path.join(".")} ${issue.message}`);
  throw new ConfigError(`${what} is not valid: ${faults.join("; ")}.`);
}

function parseYaml(what: string, bytes: Buffer): unknown {
  if (!isUtf8(bytes) || bytes.includes(0)) throw new ConfigError(`${what} is not UTF-8 text. Save it as UTF-8.`);
  const text = new TextDecoder().decode(bytes).replace(/\r\n?/g, "\n");
  const document = parseDocument(text);
  let settings: unknown;
  try {
    const fault = document.errors[0] ?? document.warnings[0];
    if (fault) throw fault;
    settings = document.toJS() ?? {};
  } catch (error) {
    const cause = (error as Error).message.replace(/:?\n.*/s, "");
    throw new ConfigError(`${what} is not valid YAML: ${cause}. ${likelyFix(text)}`);
  }
  const damage = yamlDamageToSql(text, document);
  if (damage) throw new ConfigError(`${what} has sql that would not run as written: ${damage}. ${blockAdvice}`);
  return settings;
}

function likelyFix(text: string): string {
  if (/^```/m.test(text)) return "Remove the Markdown fence (```).";
  if (/:\u00a0/.test(text)) return "A colon is followed by a no-break space: type a plain one.";
  const [, block = ""] = /^sql: *[|>].*\n([^]*?)(?=^\w+:\s|(?![^]))/im.exec(text) ?? [];
  const indents = (block.match(/^ *(?=[^\s#])/gm) ?? []).map(({ length }) => length);
  if (indents.some((indent) => indent === 0 || indent < (indents[0] ?? 0))) {
    return 'Indent every line under "sql:", each at least as far as the first.';
  }
  const quoting = 'Text that holds ": " or starts with a sign needs quotes.';
  return /^sql:\s*[^|>\s]/im.test(text) ? `${quoting} For SQL there is a safer way. ${blockAdvice}` : quoting;
}

const diskFaults: Record<string, string> = {
  ENOENT: "does not exist",
  ENOTDIR: "is not a folder",
  EACCES: "may not be read by this user",
};

function onDisk<Result>(what: string, read: () => Result): Result {
  try {
    return read();
  } catch (error) {
    const { code = "" } = error as NodeJS.ErrnoException;
    throw new ConfigError(`${what} ${diskFaults[code] ?? `cannot be read (${code})`}.`);
  }
}
