import { hash } from "node:crypto";
import { decodeJson, encodeJson, type JsonValue, type Row } from "@drasi-agent-router/contracts";
import { AdminError } from "../errors.ts";

/** A row's key as an operator types it. */
export type TypedKey = Readonly<Record<string, string | number | bigint | boolean>>;

/**
 * Finds a row again without holding its values. An operator cannot know how the source types a column,
 * so 101, 101.0 and "101" have one hash. A row that lacks a key column, or has a null there, has none.
 */
export function rowKeyHash(secret: string, columns: readonly string[], row: Row | TypedKey): string | undefined {
  const cells = columns.map((column) => (Object.hasOwn(row, column) ? (row[column] as JsonValue) : null));
  if (cells.includes(null)) return undefined;
  return hashOf(secret, cells.map(quotedValue));
}

/** The same hash from the JSON of each key cell, for a row that has been checked and not parsed. */
export function writtenKeyHash(secret: string, cells: readonly (string | undefined)[]): string | undefined {
  if (cells.includes(undefined) || cells.includes("null")) return undefined;
  return hashOf(secret, (cells as readonly string[]).map(quotedJson));
}

function quotedValue(cell: JsonValue): string {
  const text = typeof cell === "string" ? cell : encodeJson(cell, { sortKeys: true });
  return JSON.stringify(text.replace(/^(-?\d+)\.0+$/, "$1"));
}

/** Most keys are whole numbers or plain strings, which need no parsing. */
function quotedJson(json: string): string {
  if (/^-?\d+$/.test(json)) return `"${json}"`;
  return json.startsWith('"') && !/\\|\.0/.test(json) ? json : quotedValue(decodeJson(json));
}

/** Cut this short, a hash with its secret in front cannot be extended, and costs a third of an HMAC. */
function hashOf(secret: string, quoted: readonly string[]): string {
  return hash("sha256", `${secret}[${quoted.join(",")}]`, "base64url").slice(0, 12);
}

/** Throws unless the operator gave exactly the key's columns. */
export function typedKeyHash(secret: string, columns: readonly string[], key: TypedKey): string {
  const found = Object.keys(key).length === columns.length ? rowKeyHash(secret, columns, key) : undefined;
  if (found !== undefined) return found;
  throw new AdminError("invalid_arguments", `Give a value for exactly these key columns: ${columns.join(", ")}.`);
}
