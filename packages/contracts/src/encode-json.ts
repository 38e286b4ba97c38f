import { isPlainObject, JsonNumber, nestingLevelsMax, notJson, tooDeep } from "./json-value.ts";

export interface EncodeOptions {
  /** Writes each object's keys in order of UTF-16 code units, so that equal documents give equal text. */
  sortKeys?: boolean;
}

/**
 * Writes JSON with every digit of a `bigint` or `JsonNumber`. A field that is `undefined` is left out. Anything
 * else that JSON cannot hold, such as `NaN` or a `Date`, is refused rather than changed.
 */
export function encodeJson(value: unknown, options: EncodeOptions = {}): string {
  return encode(value, options.sortKeys ?? false, 1);
}

function encode(value: unknown, sortKeys: boolean, level: number): string {
  if (typeof value === "string") return JSON.stringify(value);
  if (value === null || typeof value === "boolean" || typeof value === "bigint") return String(value);
  if (typeof value === "number" && Number.isFinite(value)) return String(value);
  if (value instanceof JsonNumber) return value.text;
  if (level > nestingLevelsMax) throw tooDeep();
  if (Array.isArray(value)) return `[${Array.from(value, (item) => encode(item, sortKeys, level + 1)).join(",")}]`;
  if (!isPlainObject(value)) throw notJson();
  const keys = Object.keys(value);
  if (sortKeys) keys.sort();
  let fields = "";
  for (const key of keys) {
    if (value[key] === undefined) continue;
    fields += `${fields === "" ? "" : ","}${JSON.stringify(key)}:${encode(value[key], sortKeys, level + 1)}`;
  }
  return `{${fields}}`;
}
