import type { z } from "zod";
import { StorageError } from "../errors.ts";

export interface DocumentFormat<Content> {
  /** What the document is, for messages: "rule bucket". */
  readonly name: string;
  readonly version: number;
  readonly schema: z.ZodType<Content>;
  /**
   * For each earlier version, the step to the one after it. A document is upgraded as it is read, and is stored in the
   * new version at its next change. A release that knows only the old version then stops, and strips nothing.
   */
  readonly upgrades?: Readonly<Record<number, Upgrade>> | undefined;
}

/** It is given content that has not been checked. It may throw if that is damaged. */
export type Upgrade = (content: Record<string, unknown>) => Record<string, unknown>;

/** The same upgrades, for content that is stored in one field of a larger document. */
export function upgradesWithin(
  field: string,
  upgrades: DocumentFormat<unknown>["upgrades"] = {},
): Record<number, Upgrade> {
  const within =
    (upgrade: Upgrade): Upgrade =>
    (document) => ({ ...document, [field]: upgrade(document[field] as Record<string, unknown>) });
  return Object.fromEntries(Object.entries(upgrades).map(([version, upgrade]) => [version, within(upgrade)]));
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

/** By schema, the text that was encoded last. A busy document is mostly read back as it was written, and needs no check. */
const lastEncoded = new WeakMap<z.ZodType, string>();

export function encodeDocument<Content extends object>(format: DocumentFormat<Content>, content: Content): string {
  return checkEncoded(format, asciiJson({ format_version: format.version, ...content }));
}

/** Takes the text of a document that is about to be stored, and refuses one that is too long. */
export function checkEncoded(format: DocumentFormat<unknown>, text: string): string {
  // Escaping at most doubles ASCII JSON, so most documents need no second look.
  if (text.length * 2 >= documentBytesMax && JSON.stringify(text).length >= documentBytesMax) {
    throw new StorageError("too_large", `The ${format.name} would pass the limit of ${documentBytesMax} bytes.`);
  }
  lastEncoded.set(format.schema, text);
  return text;
}

export function wasEncodedLast(format: DocumentFormat<unknown>, text: string): boolean {
  return text === lastEncoded.get(format.schema);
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
  if (version !== format.version && !format.upgrades?.[version]) {
    throw new StorageError(
      "unknown_format",
      `${what} has format_version ${version}, and this release reads ${format.version}. ` +
        "It was left as it is: run the release that wrote it, or a later one.",
    );
  }
  if (version === format.version && wasEncodedLast(format, text)) return content as Content;
  const result = format.schema.safeParse(upgraded(format, content, version));
  if (result.success) return result.data;
  const field = String(result.error.issues[0]?.path[0] ?? "its top level");
  throw new StorageError("corrupt", `${what} is not valid at ${field}. It was left as it is.`);
}

/** Returns undefined if the content is too damaged to upgrade, so that the schema check fails. */
function upgraded(format: DocumentFormat<unknown>, content: Record<string, unknown>, from: number): unknown {
  if (from === format.version) return content;
  const upgrade = format.upgrades?.[from];
  try {
    return upgrade && upgraded(format, upgrade(content), from + 1);
  } catch {
    return undefined;
  }
}

/** Reads a queue item that is JSON. The parser's own error would quote it. */
export function parseStoredItem<Item>(name: string, text: string): Item {
  try {
    return JSON.parse(text);
  } catch {
    throw new StorageError("corrupt", `An item of the ${name} is damaged. It was left as it is.`);
  }
}
