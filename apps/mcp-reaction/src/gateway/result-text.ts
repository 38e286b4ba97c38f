import { createHash } from "node:crypto";
import type { Rows } from "../feed.ts";

/** Strings this short are collected cheaply. One of a whole result, made for each read, would outlive many reads. */
const chunkLength = 32 * 1024;

/** The rows as a JSON array, in chunks that end between rows. */
function* chunksOf({ texts }: Rows): Generator<string> {
  let chunk = "[";
  for (const [index, text] of texts.entries()) {
    chunk += index === 0 ? text : `,${text}`;
    if (chunk.length < chunkLength) continue;
    yield chunk;
    chunk = "";
  }
  yield `${chunk}]`;
}

/** The rows as a JSON array, unless that would be over about `lengthMax`. */
export function shortText(rows: Rows, lengthMax: number): string | undefined {
  let length = 0;
  return rows.texts.every((text) => (length += text.length + 1) <= lengthMax) ? `[${rows.texts.join()}]` : undefined;
}

export function digestOf(rows: Rows): string {
  const hash = createHash("sha256");
  for (const chunk of chunksOf(rows)) hash.update(chunk);
  return hash.digest("hex");
}

/** The JSON array as it stands between the quotes of a JSON string. */
export function escapedText(rows: Rows): Buffer[] {
  return Array.from(chunksOf(rows), (chunk) => Buffer.from(JSON.stringify(chunk).slice(1, -1)));
}

export function byteLengthOf(pieces: readonly Buffer[]): number {
  return pieces.reduce((total, { length }) => total + length, 0);
}
