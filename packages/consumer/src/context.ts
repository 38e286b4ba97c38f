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

/** How an operator writes the agent. */
export function nameOf({ subscriber }: AgentContext): string {
  return `${subscriber.namespace}/${subscriber.app_id}/${subscriber.agent_name}`;
}

type Part = "intents" | "journal" | "seen" | "dead" | "audit" | "decisions" | "decision-secret";

export function storageKey(context: AgentContext, part: Part): string {
  return `drasi-agent:${context.inbox}:${part}`;
}
