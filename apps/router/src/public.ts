export type { QueryConfig } from "./catalog.ts";
export type { QueryResult } from "./result-feed.ts";
export { createRouter, type Router } from "./router.ts";
export type { RouterOptions } from "./router-options.ts";
