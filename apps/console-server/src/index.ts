export { type ConsoleOptions, type ConsoleServer, embeddedConsole, remoteConsole } from "./console.ts";
export type { Forecaster } from "./screens/what-if.ts";
