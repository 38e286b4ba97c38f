import { agentInboxTopic, type Row, rowEventId, type Subscriber } from "@drasi-agent-router/contracts";
import { createRouter } from "@drasi-agent-router/router";
import type { Backend } from "@drasi-agent-router/runtime";
import { memory } from "@drasi-agent-router/runtime/backends";

export const routerId = "bench/router";
export const queryId = "parcels";

export const subscriberNamed = (agent_name: string): Subscriber => ({ namespace: "bench", app_id: "app", agent_name });

export interface BenchRouter {
  readonly callRouter: Backend["callRouter"];
  /** That of the latest subscribe. */
  incarnation(): string;
}

/** A router that only answers subscribes, on a backend of its own, so that an agent's figures hold none of its work. */
export async function startBenchRouter(): Promise<BenchRouter> {
  const queries = { [queryId]: { title: "T", description: "D" } };
  const router = createRouter({ routerId, backend: memory(), queries });
  await router.start();
  let incarnation = "";
  return {
    callRouter: (call) => {
      incarnation = (call.arguments.subscription_incarnation as string | undefined) ?? incarnation;
      return router.callTool(call.tool, call.arguments);
    },
    incarnation: () => incarnation,
  };
}

/** The message that a router would publish for an update of one row, which is given by its ID or by its cells. */
export function updateMessage(subscriber: Subscriber, incarnation: string, seq: number, key: number | Row): string {
  const cells = typeof key === "number" ? { id: key } : key;
  const row = (version: number): object => ({ ...cells, version, subject: "A parcel is late. ".repeat(4) });
  const payload = { source: { queryId, ts_ms: Date.now() }, before: row(seq - 1), after: row(seq) };
  return JSON.stringify({
    specversion: "1.0",
    id: `${agentInboxTopic(routerId, subscriber)}-${seq}`,
    source: `/drasi-agent-router/${routerId}`,
    type: "com.dapr.event.sent",
    data: {
      schemaVersion: 1,
      routerId,
      subscriptionIncarnation: incarnation,
      eventId: rowEventId(queryId, seq, "u", 0),
      event: { op: "u", seq, ts_ms: Date.now(), payload },
    },
  });
}
