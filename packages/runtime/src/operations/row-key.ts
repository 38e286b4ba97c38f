import { hash } from "node:crypto";
import { encodeJson, type JsonValue, type Row } from "@drasi-agent-router/contracts";
import { AdminError } from "./admin-route.ts";

/** A row's key as an operator types it. */
export type TypedKey = Readonly<Record<string, string | number | bigint | boolean>>;

/**
 * Finds a row again without holding its values. An operator cannot know how the source types a column,
 * so 101, 101.0 and "101" have one hash. A row that lacks a key column, or has a null there, has none.
 */
export function rowKeyHash(secret: string, columns: readonly string[], row: Row | TypedKey): string | undefined {
  const cells = columns.map((column) => (Object.hasOwn(row, column) ? (row[column] as JsonValue) : null));
  if (cells.includes(null)) return undefined;
  const texts = cells.map((cell) => (typeof cell === "string" ? cell : encodeJson(cell, { sortKeys: true })));
  const plain = texts.map((text) => text.replace(/^(-?\d+)\.0+$/, "$1"));
  // Cut this short, a hash with its secret in front cannot be extended, and costs a third of an HMAC.
  return hash("sha256", secret + JSON.stringify(plain), "base64url").slice(0, 12);
}

/** Throws unless the operator gave exactly the key's columns. */
export function typedKeyHash(secret: string, columns: readonly string[], key: TypedKey): string {
  const found = Object.keys(key).length === columns.length ? rowKeyHash(secret, columns, key) : undefined;
  if (found !== undefined) return found;
  throw new AdminError("invalid_arguments", `Give a value for exactly these key columns: ${columns.join(", ")}.`);
}
