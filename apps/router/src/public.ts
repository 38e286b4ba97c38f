export type { QueryConfig } from "./catalog.ts";
export type { QueryResult } from "./result-feed.ts";
export { createRouter, type Router, type RouterOptions } from "./router.ts";
