export { readRowSettings } from "./environment.ts";
export { readGatewaySettings } from "./gateway/environment.ts";
export type { GatewaySettings } from "./gateway/settings.ts";
export type { QueryConfig } from "./query-config.ts";
export { createMcpReaction, type McpReaction, type McpReactionOptions } from "./reaction.ts";
export { hasSqlQueries } from "./query-config.ts";
