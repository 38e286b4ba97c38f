import { startMongodb } from "./mongodb.ts";
import { startNats } from "./nats.ts";
import { startRedis } from "./redis.ts";
import type { Scope } from "./scope.ts";
import type { Broker, Store } from "./sidecar.ts";

export interface Platform {
  readonly name: string;
  /** `topics` are all that will be used, for a broker that must be told. */
  start(scope: Scope, topics: readonly string[]): Promise<{ broker: Broker; store: Store }>;
}

/** Set up as docs/reference/dapr.md tells an operator to. */
export const platforms: readonly Platform[] = [
  {
    name: "Redis",
    async start(scope) {
      const redis = await startRedis(scope);
      return { broker: redis, store: redis };
    },
  },
  {
    name: "JetStream and MongoDB",
    async start(scope, topics) {
      const [broker, store] = await Promise.all([startNats(scope, { maxPayload: "5MB" }), startMongodb(scope)]);
      for (const topic of topics) await broker.addStream(topic);
      return { broker, store };
    },
  },
];
