export { readRowSettings } from "./environment.ts";
export { type GatewaySettings, readGatewaySettings } from "./gateway/settings.ts";
export type { QueryConfig } from "./query-config.ts";
export { createMcpReaction, type McpReaction, type McpReactionOptions } from "./reaction.ts";
