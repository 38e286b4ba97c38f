import { setTimeout } from "node:timers/promises";
import { type Agent, type AgentOptions, createAgent } from "@drasi-agent-router/consumer";
import type { Row } from "@drasi-agent-router/contracts";
import type { Backend } from "@drasi-agent-router/runtime";
import { embedded } from "@drasi-agent-router/runtime/backends";
import type { Cost } from "../measure/usage.ts";
import { routerId, startBenchRouter, subscriberNamed, updateMessage } from "./bench-router.ts";

export interface FedAgent {
  readonly agent: Agent;
  /** Sends an update for each of `count` rows, and resolves once all are in the journal. */
  feed(count: number, rowAt: (index: number) => Row): Promise<void>;
}

const messagesPerPublish = 500;

/** An agent on the embedded backend, whose router has no rows. Arrivals are counted here, since `status` has a cost too. */
export async function startFedAgent(
  path: string,
  options: Omit<AgentOptions, "routerId" | "subscriber" | "backend">,
): Promise<FedAgent> {
  const [router, onFile, subscriber] = [await startBenchRouter(), embedded({ path }), subscriberNamed("Fed")];
  let [sent, admitted] = [0, 0];
  const backend: Backend = {
    ...onFile,
    callRouter: router.callRouter,
    postToRouter: async () => ({ status: 404, body: "" }),
    register: (spec) =>
      onFile.register({
        ...spec,
        subscriptions: (spec.subscriptions ?? []).map((each) => ({
          ...each,
          handle: (message) => each.handle(message).finally(() => admitted++),
        })),
      }),
  };
  const agent = createAgent({ ...options, routerId, subscriber, backend, timeoutMs: 3_600_000 });
  await agent.start();
  async function feed(count: number, rowAt: (index: number) => Row): Promise<void> {
    for (let from = 0; from < count; from += messagesPerPublish) {
      const messages = Array.from({ length: Math.min(count - from, messagesPerPublish) }, (_, index) =>
        updateMessage(subscriber, router.incarnation(), ++sent, rowAt(from + index)),
      );
      await onFile.publisher.publishAll(agent.inbox, messages, { timeoutMs: 1 });
      await until(() => admitted >= sent);
    }
  }
  return { agent, feed };
}

export async function until(isDone: () => boolean): Promise<void> {
  while (!isDone()) await setTimeout(2);
}

let counted = process.cpuUsage();

/** The CPU time runs from the end of the turn before, so that what an agent puts off until it is idle counts too. */
export async function costOfEach(changes: number, turn: () => Promise<void>): Promise<Cost> {
  const startMs = performance.now();
  await turn();
  const { user, system } = process.cpuUsage(counted);
  counted = process.cpuUsage();
  return { ms: (performance.now() - startMs) / changes, cpuMs: (user + system) / 1000 / changes };
}
