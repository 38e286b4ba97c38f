import { type Environment, readRowVariables } from "@drasi-agent-router/reaction";
import type { McpReactionOptions } from "./reaction.ts";

export type RowSettings = Pick<McpReactionOptions, "viewService" | "readBytesMax" | "readTimeoutMs">;

/** Throws a `ConfigError` that names the variable. */
export function readRowSettings(environment: Environment, { isOnDapr }: { isOnDapr: boolean }): RowSettings {
  const { viewService, readBytesMax, readTimeoutMs } = readRowVariables(
    environment,
    isOnDapr ? "view-service" : "events",
  );
  return { viewService, readBytesMax, readTimeoutMs };
}
