export type { Agent, AgentDeadLetter, AgentOptions, AgentStatus, Subscription } from "./agent.ts";
export { createAgent } from "./create-agent.ts";
export type { QueryOptions, SubscribeOptions } from "./policies/subscription-options.ts";
export type { Pacing } from "./settings.ts";
export type { AuditRecord } from "./wakes/audit.ts";
export { GiveUp, RetryAfter } from "./wakes/verdicts.ts";
export { SubscriptionError } from "./subscription-error.ts";
export type { Change, Wake, WakeHandler } from "./wakes/wake.ts";
