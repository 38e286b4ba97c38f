import { createHmac } from "node:crypto";
import { encodeJson, JsonNumber } from "@drasi-agent-router/contracts";
import { z } from "zod";
import { PromptError } from "./prompt-error.ts";

/** Names match a row's own columns in any letter case. Of two options that name a column, the first here applies. */
export interface ColumnOptions {
  /** Left out, name and all. */
  readonly redact?: readonly string[] | undefined;
  /** Shown as an HMAC, so that equal values still look equal. Whoever has the `key` can test guesses. */
  readonly hash?: { readonly columns: readonly string[]; readonly key: string } | undefined;
  /** The most characters to show of each column. A list or object is cut as JSON text; a number is never cut. */
  readonly truncate?: Readonly<Record<string, number>> | undefined;
}

const names = z.array(z.string());
const optionsSchema = z.strictObject({
  redact: names.default([]),
  hash: z.strictObject({ columns: names, key: z.string().min(16) }).optional(),
  truncate: z.record(z.string(), z.int().min(1)).default({}),
});

const folded = (column: string): string => column.toLowerCase();

/** Checks the options, and gives the function that makes what a model may see of a row. */
export function rowViewer(options: unknown): (row: unknown) => Record<string, unknown> {
  const { data, error } = optionsSchema.safeParse(options);
  if (!data) throw new PromptError(`${error.issues[0]?.path.join(".") || "options"}: ${error.issues[0]?.message}.`);
  const { redact, hash, truncate } = data;
  const redacted = new Set(redact.map(folded));
  const hashed = new Set(hash?.columns.map(folded));
  const lengthsMax = new Map(Object.entries(truncate).map(([column, length]) => [folded(column), length]));

  const shown = (column: string, value: unknown): unknown => {
    if (hash && value !== null && hashed.has(column)) return hmac(hash.key, value);
    const lengthMax = lengthsMax.get(column);
    return lengthMax === undefined ? value : truncated(value, lengthMax);
  };
  return (row) => {
    if (typeof row !== "object" || row === null || Array.isArray(row))
      throw new PromptError("A row must be an object.");
    const kept = Object.entries(row).filter(([column, value]) => value !== undefined && !redacted.has(folded(column)));
    return Object.fromEntries(kept.map(([column, value]) => [column, shown(folded(column), jsonOf(value))]));
  };
}

/** A row schema may have put a `Date` or the like into a row. */
function jsonOf(value: unknown): unknown {
  if (typeof value !== "object" || value === null || value instanceof JsonNumber) return value;
  if (Array.isArray(value)) return value.map(jsonOf);
  if ("toJSON" in value && typeof value.toJSON === "function") return value.toJSON();
  if (Object.getPrototypeOf(value) !== Object.prototype) return value;
  return Object.fromEntries(Object.entries(value).map(([name, field]) => [name, jsonOf(field)]));
}

function hmac(key: string, value: unknown): string {
  const text = encodeJson(value, { sortKeys: true });
  return `hash:${createHmac("sha256", key).update(text).digest("hex").slice(0, 16)}`;
}

function truncated(value: unknown, lengthMax: number): unknown {
  const isCompound = typeof value === "object" && value !== null && !(value instanceof JsonNumber);
  const text = isCompound ? encodeJson(value) : value;
  if (typeof text !== "string") return value;
  // A character takes at most two code units.
  const head = Array.from(text.slice(0, 2 * lengthMax))
    .slice(0, lengthMax)
    .join("");
  return head.length === text.length ? value : `${head}[truncated]`;
}
