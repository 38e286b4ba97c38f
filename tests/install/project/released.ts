// This compiled against the first release, which checked neither operations nor columns.
import {
  type AgentOptions,
  type Change,
  createAgent,
  type QueryOptions,
  type SubscribeOptions,
  type Wake,
  type WakeHandler,
  wakePrompt,
} from "drasi-agent-router/consumer";
import type { Operation } from "drasi-agent-router/contracts";
import { memory } from "drasi-agent-router/runtime";
import { startTestRouter } from "drasi-agent-router/testing";
import { z } from "zod";

const subscriber = { namespace: "local", app_id: "depot", agent_name: "Dispatcher" };
const base = { routerId: "local/router", subscriber, backend: memory() };
const schema = z.object({ id: z.number(), depot: z.string() });
type Parcel = z.infer<typeof schema>;
const agent = createAgent({ ...base, onWake() {} });
const router = await startTestRouter({ queries: ["q"] });

const key = ["id"];
const operations: Operation[] = ["i"];
const typed: WakeHandler<Parcel> = () => {};
const plain = (wake: Wake): string => wake.queryId;
const take = (change: Change<Parcel>): string => change.op;
const declared: SubscribeOptions<Parcel> = { schema, key: ["any"], operations: ["i"], onWake: typed };
const defaults: QueryOptions = { key, onWake: plain };
const byQuery: Record<string, SubscribeOptions> = { q: { operations } };
const whole: AgentOptions = { ...base, subscriptions: byQuery, queries: { q: defaults } };
createAgent(whole);
createAgent({ ...whole, subscriptions: byQuery });
await router.startAgent(whole);
createAgent<{ q: Parcel }, object>({ ...base, subscriptions: { q: { schema, operations: ["i"], onWake: typed } } });
await agent.subscribe<Parcel>("q", { schema, key: ["id"], operations: ["u"] });
await agent.subscribe("q", declared);
await agent.subscribe("q", { schema, key, operations, onWake: typed });
await agent.subscribe("q", { operations: ["d"], onWake: plain });
createAgent({
  ...base,
  subscriptions: {
    declared,
    variables: { schema, key, operations, onWake: typed },
    named: { operations: ["i"], onWake: plain },
    constant: { schema, key: ["id"] as const, operations: ["i"] as const, onWake: typed },
    cautious: {
      schema,
      operations: ["i"],
      onWake(wake) {
        typed(wake);
        wakePrompt(wake);
        for (const change of wake.changes) {
          if (change.op === "d") console.log(change.before.id);
          if (change.op === "u") console.log(change.before.id, change.after.id);
          console.log(take(change), change.before?.id, change.after?.id, (change.after ?? change.before).id);
        }
      },
    },
  },
});
export function generic<R>(options: SubscribeOptions<R>): Promise<unknown> {
  createAgent({ ...base, subscriptions: { q: options } });
  return agent.subscribe("q", options);
}
export function wrapped<Fixed, Defaults>(options: AgentOptions<Fixed, Defaults>): unknown {
  return createAgent(options);
}
export function withSchema<R extends object>(rows: z.ZodType<R>, onWake: WakeHandler<unknown>): unknown {
  void agent.subscribe("q", { schema: rows, key: ["id"], operations: ["i"], onWake });
  return agent.subscribe("q", { schema: rows, onWake: ({ changes }) => changes.map(({ eventId }) => eventId) });
}
export function withAnySchema<Schema extends z.ZodType>(rows: Schema, columns: string[]): unknown {
  return agent.subscribe("q", { schema: rows, key: columns });
}
