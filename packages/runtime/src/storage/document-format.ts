import type { z } from "zod";
import { StorageError } from "../errors.ts";

export interface DocumentFormat<Content> {
  /** What the document is, for messages: "rule bucket". */
  readonly name: string;
  readonly version: number;
  readonly schema: z.ZodType<Content>;
}

/** Applies to a document as it is sent to a store: escaped once more, inside a JSON string. */
export const documentBytesMax: number = 1024 * 1024;

const notAscii = /[\u007f-\uffff]/g;

/** JSON in ASCII alone, which every store keeps as it is. */
export function asciiJson(value: unknown): string {
  return JSON.stringify(value).replace(notAscii, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** The bytes that a string takes up in a document, as measured against `documentBytesMax`. */
export function storedBytes(text: string): number {
  return JSON.stringify(asciiJson(text)).length;
}

export function encodeDocument<Content extends object>(format: DocumentFormat<Content>, content: Content): string {
  const text = asciiJson({ format_version: format.version, ...content });
  // Escaping at most doubles ASCII JSON, so most documents need no second look.
  if (text.length * 2 >= documentBytesMax && JSON.stringify(text).length >= documentBytesMax) {
    throw new StorageError("too_large", `The ${format.name} would pass the limit of ${documentBytesMax} bytes.`);
  }
  return text;
}

export function decodeDocument<Content>(format: DocumentFormat<Content>, key: string, text: string): Content {
  const what = `The ${format.name} stored at "${key}"`;
  let document: { format_version?: unknown } | null;
  try {
    document = JSON.parse(text);
  } catch {
    throw new StorageError("corrupt", `${what} is not JSON. It was left as it is.`);
  }
  const { format_version: version, ...content } = document ?? {};
  if (typeof version !== "number") {
    throw new StorageError("corrupt", `${what} has no format_version. It was left as it is.`);
  }
  if (version !== format.version) {
    throw new StorageError(
      "unknown_format",
      `${what} has format_version ${version}, and this release reads ${format.version}. ` +
        "It was left as it is: run the release that wrote it, or a later one.",
    );
  }
  const result = format.schema.safeParse(content);
  if (result.success) return result.data;
  const field = String(result.error.issues[0]?.path[0] ?? "its top level");
  throw new StorageError("corrupt", `${what} is not valid at ${field}. It was left as it is.`);
}

/** Reads a queue item that is JSON. The parser's own error would quote it. */
export function parseStoredItem<Item>(name: string, text: string): Item {
  try {
    return JSON.parse(text);
  } catch {
    throw new StorageError("corrupt", `An item of the ${name} is damaged. It was left as it is.`);
  }
}
