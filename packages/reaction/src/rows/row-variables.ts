import { ConfigError } from "@drasi-agent-router/runtime";
import { type Environment, optionalVariable, wholeNumberVariable } from "../environment.ts";
import type { ViewServiceAddress } from "./view-service.ts";

type RowsFrom = "view-service" | "events";

export interface RowVariables {
  readonly from: RowsFrom | undefined;
  readonly viewService: ViewServiceAddress | undefined;
  readonly readBytesMax: number | undefined;
  readonly readTimeoutMs: number | undefined;
}

/** `usual` holds if nothing names a source or an address. Throws a `ConfigError` that names the variable. */
export function readRowVariables(environment: Environment, usual: RowsFrom | undefined): RowVariables {
  const apiUrl = optionalVariable(environment, "DRASI_API_URL");
  const viewUrl = optionalVariable(environment, "VIEW_SERVICE_URL");
  const from =
    optionalVariable(environment, "ROWS_FROM")?.toLowerCase() ?? (apiUrl || viewUrl ? "view-service" : usual);
  if (from !== undefined && from !== "view-service" && from !== "events") {
    throw new ConfigError(`ROWS_FROM must be view-service or events, not ${JSON.stringify(from)}.`);
  }
  const address = { apiUrl: apiUrl ?? "http://drasi-api:8080", viewUrl: viewUrl ?? "http://{container}-view-svc" };
  return {
    from,
    viewService: from === "view-service" ? address : undefined,
    readBytesMax: wholeNumberVariable(environment, "READ_BYTES_MAX"),
    readTimeoutMs: wholeNumberVariable(environment, "READ_TIMEOUT_MS"),
  };
}
