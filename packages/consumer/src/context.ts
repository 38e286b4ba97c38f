import { agentInboxTopic, ContractError, parse, RouterId, Subscriber } from "@drasi-agent-router/contracts";
import { type Backend, ConfigError, type Logger } from "@drasi-agent-router/runtime";
import { pino } from "pino";
import type { z } from "zod";

/** Who one agent is and where it runs. Every part of the consumer is given this. */
export interface AgentContext {
  readonly routerId: string;
  readonly subscriber: Subscriber;
  readonly inbox: string;
  readonly backend: Backend;
  readonly log: Logger;
}

/** How an operator writes the agent. */
export function nameOf({ subscriber }: Pick<AgentContext, "subscriber">): string {
  return `${subscriber.namespace}/${subscriber.app_id}/${subscriber.agent_name}`;
}

type Part = "intents" | "journal" | "seen" | "dead" | "audit" | "decisions" | "decision-secret";

export function storageKey(context: Pick<AgentContext, "inbox">, part: Part): string {
  return `drasi-agent:${context.inbox}:${part}`;
}

/** Throws a `ConfigError` for a bad name. */
export function contextOf(
  options: Pick<AgentContext, "routerId" | "subscriber" | "backend"> & { log: Logger | undefined },
): AgentContext {
  const check = <Value>(name: string, model: z.ZodType<Value>, value: unknown): Value => {
    try {
      return parse(model, value);
    } catch (error) {
      throw error instanceof ContractError ? new ConfigError(`createAgent: ${name}: ${error.message}`) : error;
    }
  };
  const routerId = check("routerId", RouterId, options.routerId);
  const subscriber = check("subscriber", Subscriber, options.subscriber);
  const log = options.log ?? pino({ level: "warn", base: { agent: subscriber.agent_name } }, process.stderr);
  return { routerId, subscriber, inbox: agentInboxTopic(routerId, subscriber), backend: options.backend, log };
}
