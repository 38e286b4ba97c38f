export type { AgentSettings } from "../admin/agent-settings.ts";
export { runForecast } from "./forecast.ts";
export type { PastChange, PastEvent } from "./past-event.ts";
export { checkRequest, ForecastError, type ForecastRequest, type ForecastSettings } from "./request.ts";
export type { Forecast, ForecastOutcome } from "./result.ts";
