export type { QueryConfig } from "./catalog.ts";
export { createRouter, type Router, type RouterOptions } from "./router.ts";
