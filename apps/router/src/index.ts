export { loadCatalog, type QueryConfig } from "./catalog.ts";
export { readDaprSettings, readRowOptions, readServeSettings, type ServeSettings } from "./environment.ts";
export { createRouter, type Router } from "./router.ts";
export type { RouterOptions } from "./router-options.ts";
export { examine } from "./doctor/doctor.ts";
export type { Finding } from "./doctor/finding.ts";
