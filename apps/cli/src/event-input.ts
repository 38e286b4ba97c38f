import { isUtf8 } from "node:buffer";
import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";
import { intakeLimits, packChanges } from "@drasi-agent-router/reaction";
import { ConfigError } from "@drasi-agent-router/runtime";

export interface RowFlags {
  readonly query?: string;
  readonly before?: string;
  readonly after?: string;
  readonly sequence?: string;
}

/** A packed event as text, so that its digits are kept. `place` says where it came from, for messages. */
export interface EventText {
  readonly place: string;
  readonly queryId: string;
  readonly json: string;
}

export interface BadLine {
  readonly place: string;
  readonly fault: string;
}

export function eventFromFlags({ query, before, after, sequence }: RowFlags, nowMs: number): EventText {
  if (!query || (before === undefined && after === undefined)) {
    throw new ConfigError("Give --query with --after, --before or both; or give --file.");
  }
  for (const [flag, row] of Object.entries({ before, after })) {
    if (row === undefined || parseObject(row)) continue;
    throw new ConfigError(`--${flag} must be a JSON object, quoted for the shell: --${flag} '{"parcelId": 104}'`);
  }
  if (sequence !== undefined && !/^\d+$/.test(sequence)) throw new ConfigError("--sequence must be a whole number.");
  const changes = [{ before, after }];
  const json = packChanges({ queryId: query, sequence: BigInt(sequence ?? nowMs), sourceTimeMs: nowMs, changes });
  return { place: before && after ? "update" : after ? "insert" : "delete", queryId: query, json };
}

/** Reads a line at a time, so a file of any length fits in memory. Blank lines are skipped. */
export async function* eventsFromFile(path: string): AsyncGenerator<EventText | BadLine> {
  // Read as bytes, so that text in another encoding is reported and never sent with characters replaced.
  const input = (path === "-" ? process.stdin : createReadStream(path)).setEncoding("latin1");
  let number = 0;
  try {
    for await (const line of createInterface({ input, crlfDelay: Number.POSITIVE_INFINITY })) {
      const event = readLine(Buffer.from(line, "latin1"), `line ${++number}`);
      if (event) yield event;
    }
  } catch (error) {
    throw new ConfigError(`Cannot read the file ${JSON.stringify(path)} (${(error as NodeJS.ErrnoException).code}).`);
  } finally {
    input.destroy();
  }
}

function readLine(bytes: Buffer, place: string): EventText | BadLine | undefined {
  const { eventBytesMax } = intakeLimits;
  if (bytes.length > eventBytesMax) return { place, fault: `it is over ${eventBytesMax} bytes.` };
  if (!isUtf8(bytes) || bytes.includes(0)) return { place, fault: "it is not UTF-8 text. Save the file as UTF-8." };
  // Trimming also takes off a byte-order mark.
  const json = bytes.toString().trim();
  if (json === "") return undefined;
  const event = parseObject(json);
  if (!event) return { place, fault: "it is not a JSON object. Put each whole packed event on one line." };
  const { queryId } = event;
  if (typeof queryId === "string" && queryId !== "" && queryId.isWellFormed()) return { place, queryId, json };
  return { place, fault: "it has no queryId, so it is not a packed event." };
}

function parseObject(text: string): Record<string, unknown> | undefined {
  try {
    const value = JSON.parse(text);
    return typeof value === "object" && value !== null && !Array.isArray(value) ? value : undefined;
  } catch {
    return undefined;
  }
}
