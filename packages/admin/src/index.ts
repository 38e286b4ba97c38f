export { activity, bucketStart } from "./activity.ts";
export * from "./browser.ts";
export { type Diagnosis, diagnose } from "./diagnosis.ts";
export { counted, laneWaitOf, letterTitleOf, meaningOf } from "./reasons.ts";
export { type Advice, adviceForAll, gapAdviceOf, remedyOf } from "./remedies.ts";
export { eventIdsOf, type Step } from "./story.ts";
export { agentRoute, routerRoute } from "./typed-routes.ts";
