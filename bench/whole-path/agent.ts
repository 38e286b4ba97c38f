// The agent at the end of the path. It is also built against the first release, so it imports only what that has.
import { createAgent } from "@drasi-agent-router/consumer";
import type { Subscriber } from "@drasi-agent-router/contracts";
import { jsonResponse, type Route } from "@drasi-agent-router/runtime";
import { dapr } from "@drasi-agent-router/runtime/backends";

export interface AgentPlan {
  readonly routerId: string;
  readonly subscriber: Subscriber;
  readonly queryId: string;
  readonly port: number;
}

const { routerId, subscriber, queryId, port } = JSON.parse(process.argv[2] ?? "") as AgentPlan;
const backend = dapr({ pubsubName: "agent-pubsub", stateStoreName: "state", port });
/** By event ID, so that a copy does not count. Times are on the machine's monotonic clock, which processes share. */
const delaysMs = new Map<string, number>();
let onHandled = (): void => {};

const agent = createAgent({
  routerId,
  subscriber,
  backend,
  pacing: { batchWaitMs: 0, wakesMax: Number.MAX_SAFE_INTEGER },
  onWake({ changes }) {
    const nowUs = Number(process.hrtime.bigint() / 1000n);
    for (const { eventId, after } of changes) delaysMs.set(eventId, (nowUs - Number(after?.sentUs)) / 1000);
    onHandled();
  },
});

/** Answers once the handler has had that many more rows, with the delay of each. */
const handled: Route = {
  method: "GET",
  path: "/handled",
  async handle({ query }) {
    while (delaysMs.size < Number(query.get("count"))) await new Promise<void>((resolve) => (onHandled = resolve));
    const answer = jsonResponse(200, [...delaysMs.values()]);
    delaysMs.clear();
    return answer;
  },
};

const controls = backend.register({ subscriptions: [], routes: [handled] });
await Promise.all([agent.start(), controls.start()]);
await agent.subscribe(queryId);
console.log("The agent is ready.");
