export type { TestWake } from "./recorder.ts";
export {
  startTestRouter,
  type TestAgentOptions,
  type TestChange,
  type TestClock,
  type TestRouter,
  type TestRouterOptions,
} from "./test-router.ts";
