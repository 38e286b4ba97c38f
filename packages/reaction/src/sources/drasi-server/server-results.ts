import { isUtf8 } from "node:buffer";
import { intakeLimits } from "../../intake/refusal.ts";
import { JsonScanner } from "../../intake/json-scanner.ts";
import { ScanError } from "../../intake/json-syntax.ts";
import { serverAddress } from "./server-address.ts";
import type { Clock } from "@drasi-agent-router/runtime";
import { fetchBody, unavailable, withDeadline } from "../../rows/fetch-body.ts";
import type { ReadLimits, RowSource } from "../../rows/row-source.ts";

/** Reads rows from a Drasi Server, which does not say what sequence they reflect. Throws a `ConfigError` for a bad URL. */
export function serverResults(address: string, limits: ReadLimits, clock: Clock): RowSource {
  const server = serverAddress(address);
  return {
    read: (queryId) =>
      withDeadline(clock, limits.timeoutMs, async (signal) => {
        const body = await fetchBody("Drasi Server", server.urlOf(queryId, "results"), limits.bytesMax, signal);
        return { rows: rowsOf(body), sequence: undefined };
      }),
  };
}

function rowsOf(body: Buffer): string[] {
  const malformed = unavailable("the answer of Drasi Server was cut off or is not a list of rows");
  const scanner = new JsonScanner(body);
  const answer: { success?: string; rows?: string[] } = {};
  const takeText = (): string => scanner.text(intakeLimits.rowLevelsMax);
  try {
    if (!isUtf8(body) || scanner.kind() !== "object") throw malformed;
    scanner.members((name) => {
      if (name === "success") answer.success = takeText();
      else if (name === "data" && scanner.kind() === "array") {
        const rows: string[] = (answer.rows = []);
        scanner.items(() => rows.push(takeText()));
      } else scanner.skip(intakeLimits.rowLevelsMax);
    });
    scanner.end();
  } catch (error) {
    throw error instanceof ScanError ? malformed : error;
  }
  // Its own words may quote a row, so they are not passed on.
  if (answer.success === "false") throw unavailable("Drasi Server reported a failure. Is the query running?");
  if (answer.success !== "true" || !answer.rows?.every((row) => row.startsWith("{"))) throw malformed;
  return answer.rows;
}
