import { isUtf8 } from "node:buffer";
import { intakeLimits } from "../intake/refusal.ts";
import { JsonScanner } from "../intake/json-scanner.ts";
import { ScanError } from "../intake/json-syntax.ts";
import { type Clock, ConfigError } from "@drasi-agent-router/runtime";
import { z } from "zod";
import { ReadError } from "./read-error.ts";
import { fetchBody, unavailable, withDeadline } from "./fetch-body.ts";
import type { ReadLimits, RowSource, SourceRows } from "./row-source.ts";

export interface ViewServiceAddress {
  /** Drasi's management API, which says which container runs a query. */
  readonly apiUrl: string;
  /** `{container}` stands for that container's name. */
  readonly viewUrl: string;
}

const descriptionBytesMax = 1024 * 1024;
/** The name becomes part of a host name, so it must be one label of one. */
const description = z.object({ spec: z.object({ container: z.string().regex(/^[a-z0-9][a-z0-9-]{0,62}$/i) }) });
const [api, view] = ["Drasi's API", "Drasi's view service"];

/** Reads rows from Drasi's view service. Throws a `ConfigError` for a bad address. */
export function viewService(address: ViewServiceAddress, limits: ReadLimits, clock: Clock): RowSource {
  const apiUrl = baseUrl("DRASI_API_URL", address.apiUrl);
  const viewUrl = baseUrl("VIEW_SERVICE_URL", address.viewUrl);
  return {
    read: (queryId) =>
      withDeadline(clock, limits.timeoutMs, async (signal) => {
        const id = encodeURIComponent(queryId);
        const described = await fetchBody(api, `${apiUrl}/v1/continuousQueries/${id}`, descriptionBytesMax, signal);
        const url = `${viewUrl.replaceAll("{container}", containerOf(described))}/${id}`;
        return rowsOf(await fetchBody(view, url, limits.bytesMax, signal));
      }),
  };
}

function baseUrl(name: string, text: string): string {
  const specimen = text.replaceAll("{container}", "default");
  if (/^https?:\/\/[^\s?#@]+$/i.test(specimen) && URL.canParse(specimen)) return text.replace(/\/+$/, "");
  throw new ConfigError(`${name} must be a plain http or https URL.`);
}

function containerOf(body: Buffer): string {
  try {
    return description.parse(JSON.parse(body.toString())).spec.container;
  } catch {
    throw unavailable(`${api} did not name the query's container`);
  }
}

function rowsOf(body: Buffer): SourceRows {
  const malformed = unavailable(`the answer of ${view} was cut off or is not a view`);
  const scanner = new JsonScanner(body);
  const rows: string[] = [];
  let header: Map<string, string> | undefined;
  const takeText = (): string => scanner.text(intakeLimits.rowLevelsMax);
  const takeItem = (): void => {
    let isKnown = false;
    if (scanner.kind() !== "object") throw malformed;
    scanner.members((name) => {
      if (scanner.kind() !== "object" || (name !== "data" && name !== "header")) return void takeText();
      isKnown = true;
      if (name === "data") return void rows.push(takeText());
      header = new Map();
      scanner.members((field) => header?.set(field, takeText()));
    });
    if (!isKnown) throw malformed;
  };
  try {
    if (!isUtf8(body) || scanner.kind() !== "array") throw malformed;
    scanner.items(takeItem);
    scanner.end();
  } catch (error) {
    throw error instanceof ScanError ? malformed : error;
  }
  if (!header) throw malformed;
  // A bootstrap empties the view, its state included, and the state stays null until that bootstrap ends.
  if (/^(null|"(bootstrapping|bootstrapStarted|deleted)")$/i.test(header.get("state") ?? "")) {
    throw new ReadError("incomplete", "The rows are not whole: Drasi is bootstrapping the query, or has deleted it.");
  }
  return { rows, sequence: /^\d+$/.exec(header.get("sequence") ?? "")?.[0] };
}
