export type { Agent, AgentDeadLetter, AgentOptions, AgentStatus, SubscribeOptions, Subscription } from "./agent.ts";
export { createAgent } from "./create-agent.ts";
export { SubscriptionError } from "./subscription-error.ts";
export type { Change, Wake, WakeHandler } from "./wakes/wake.ts";
