// What a browser may import. Nothing here loads zod or a Node module.
export {
  type Call,
  CallError,
  type CallOptions,
  type Client,
  createClient,
  createConsoleClient,
  readAnswer,
} from "./client.ts";
export type { Api, RouteSpec, RouteTable, SchemaTable } from "./contract.ts";
export { agentRoutes, consoleRoutes, routerRoutes } from "./generated/routes.ts";
export type * from "./generated/types.ts";
