import { type Environment, optionalVariable, wholeNumberVariable } from "@drasi-agent-router/reaction";
import { ConfigError } from "@drasi-agent-router/runtime";
import type { McpReactionOptions } from "./reaction.ts";

export type RowSettings = Pick<McpReactionOptions, "viewService" | "readBytesMax" | "readTimeoutMs">;

/** Throws a `ConfigError` that names the variable. */
export function readRowSettings(environment: Environment, { isOnDapr }: { isOnDapr: boolean }): RowSettings {
  const apiUrl = optionalVariable(environment, "DRASI_API_URL");
  const viewUrl = optionalVariable(environment, "VIEW_SERVICE_URL");
  const usual = isOnDapr || apiUrl || viewUrl ? "view-service" : "events";
  const from = optionalVariable(environment, "ROWS_FROM")?.toLowerCase() ?? usual;
  if (from !== "view-service" && from !== "events") {
    throw new ConfigError(`ROWS_FROM must be view-service or events, not ${JSON.stringify(from)}.`);
  }
  const address = { apiUrl: apiUrl ?? "http://drasi-api:8080", viewUrl: viewUrl ?? "http://{container}-view-svc" };
  return {
    viewService: from === "view-service" ? address : undefined,
    readBytesMax: wholeNumberVariable(environment, "READ_BYTES_MAX"),
    readTimeoutMs: wholeNumberVariable(environment, "READ_TIMEOUT_MS"),
  };
}
