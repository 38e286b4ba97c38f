export type { Forecast, ForecastOutcome, ForecastSettings } from "@drasi-agent-router/consumer/forecast";
export { type ForecastOptions, forecast } from "./forecast.ts";
export type { TestWake } from "./recorder.ts";
export {
  startTestRouter,
  type TestAgentOptions,
  type TestChange,
  type TestClock,
  type TestRouter,
  type TestRouterOptions,
} from "./test-router.ts";
