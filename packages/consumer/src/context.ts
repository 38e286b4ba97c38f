import type { Subscriber } from "@drasi-agent-router/contracts";
import type { Backend, Logger } from "@drasi-agent-router/runtime";

/** Who one agent is and where it runs. Every part of the consumer is given this. */
export interface AgentContext {
  readonly routerId: string;
  readonly subscriber: Subscriber;
  readonly inbox: string;
  readonly backend: Backend;
  readonly log: Logger;
}

export function storageKey(context: AgentContext, part: "intents" | "journal" | "seen" | "dead" | "audit"): string {
  return `drasi-agent:${context.inbox}:${part}`;
}
