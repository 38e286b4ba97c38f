// The program that holds a baseline sender behind the router's own HTTP intake.
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import {
  AgentDelivery,
  agentInboxTopic,
  decodeJson,
  encodeJson,
  parse,
  rowEventId,
  type Subscriber,
} from "@drasi-agent-router/contracts";
import { eventRoute } from "@drasi-agent-router/reaction";
import { dapr } from "@drasi-agent-router/runtime/backends";
import { ceiling, type Load, type Way } from "./ceiling.ts";
import { httpPost, Wire } from "./wire.ts";

export interface SequentialPlan {
  readonly sender: "sequential";
  readonly httpPort: number;
  readonly broker: string;
  readonly routerId: string;
  /** By query. */
  readonly subscribers: Readonly<Record<string, readonly Subscriber[]>>;
}

export type Plan = SequentialPlan | { sender: "ceiling"; httpPort: number; queryId: string; load: Load; way: Way };

interface Packed {
  data: { sequence: number; sourceTimeMs: number; addedResults: unknown[] };
}

type Send = (body: Buffer) => Promise<unknown>;

/** Parses the event, then builds, validates and publishes one delivery at a time, for the sidecar to wrap. */
function sequential({ httpPort, broker, routerId, subscribers }: SequentialPlan, queryId: string): Send {
  const topics = (subscribers[queryId] ?? []).map((subscriber) => agentInboxTopic(routerId, subscriber));
  const rules = topics.map((topic) => ({ topic, incarnation: randomUUID() }));
  let wire: Wire | undefined;
  return async (body) => {
    wire ??= new Wire(httpPort);
    const { sequence, sourceTimeMs, addedResults } = (decodeJson(body.toString()) as unknown as Packed).data;
    const source = { queryId, ts_ms: sourceTimeMs };
    for (const [position, after] of addedResults.entries()) {
      const eventId = rowEventId(queryId, BigInt(sequence), "i", position);
      const event = { op: "i", seq: sequence, ts_ms: Date.now(), payload: { source, after } };
      for (const { topic, incarnation } of rules) {
        const delivery = { schemaVersion: 1, routerId, subscriptionIncarnation: incarnation, eventId, event };
        await wire.send(httpPost(`/v1.0/publish/${broker}/${topic}`, encodeJson(parse(AgentDelivery, delivery))));
      }
    }
  };
}

const [planPath = "", port] = process.argv.slice(2);
const plan = JSON.parse(readFileSync(planPath, "utf8")) as Plan;
const senders: [queryId: string, send: Send][] =
  plan.sender === "ceiling"
    ? [[plan.queryId, ceiling(plan.load, plan.way).send]]
    : Object.keys(plan.subscribers).map((queryId) => [queryId, sequential(plan, queryId)]);
const backend = dapr({ pubsubName: "unused", stateStoreName: "unused", port: Number(port), daprPort: plan.httpPort });
await backend
  .register({
    subscriptions: senders.map(([queryId, send]) => ({
      topic: queryId,
      route: eventRoute(queryId),
      bodyBytesMax: Number.MAX_SAFE_INTEGER,
      async handle({ body }) {
        await send(body);
        return "accept";
      },
    })),
  })
  .start();
console.log("The baseline is ready.");
