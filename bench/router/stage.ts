import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Subscriber } from "@drasi-agent-router/contracts";
import { createRouter } from "@drasi-agent-router/router";
import { dapr } from "@drasi-agent-router/runtime/backends";
import { bucketOf, newBucketCount } from "../../apps/router/src/rules/rule-format.ts";
import { Child } from "../../tests/support/child.ts";
import { withShippedSettings } from "../../tests/support/deployed.ts";
import { type Redis, startRedis } from "../../tests/support/redis.ts";
import { freePort, type Scope } from "../../tests/support/scope.ts";
import { type Sidecar, startSidecar } from "../../tests/support/sidecar.ts";
import { bundle } from "../../tests/support/bundle.ts";
import { Wire } from "./wire.ts";

export const broker = "agent-pubsub";

export interface WantedRule {
  readonly queryId: string;
  readonly subscriber: Subscriber;
}

/** A process that takes packed events as it would from its sidecar. */
export interface Sender {
  readonly process: Child;
  readonly wire: Wire;
  /** Rejects unless the answer has that status. */
  post(request: Buffer, status?: "SUCCESS" | "DROP"): Promise<void>;
}

export function agent(index: number): Subscriber {
  return { namespace: "applications", app_id: `team-${index % 100}`, agent_name: `Agent${index}` };
}

export function subscribeArguments({ queryId, subscriber }: WantedRule): Record<string, unknown> {
  return { query_id: queryId, subscriber, operations: ["i", "u"], subscription_incarnation: randomUUID() };
}

const emptyInboxes = `local count = 0
for _, key in ipairs(KEYS) do count = count + redis.call("XLEN", key); redis.call("DEL", key) end
return count`;

/** Redis on disk, one sidecar with the shipped settings that every sender shares, and the bundled command. */
export class Stage {
  readonly redis: Redis;
  readonly sidecar: Sidecar;
  readonly #scope: Scope;
  readonly #command: string;
  readonly #queryConfigPath: string;

  static async open(scope: Scope, queryIds: readonly string[]): Promise<Stage> {
    const redis = await startRedis(scope, { persistent: true });
    const components = [
      withShippedSettings("dapr/router-pubsub.yaml", redis.pubsub(broker)),
      redis.stateStore("state"),
    ];
    const sidecar = await startSidecar(scope, { appId: "router", components });
    return new Stage(scope, { redis, sidecar, command: await bundle(scope, "apps/cli/src/main.ts"), queryIds });
  }

  private constructor(
    scope: Scope,
    parts: { redis: Redis; sidecar: Sidecar; command: string; queryIds: readonly string[] },
  ) {
    this.#scope = scope;
    this.redis = parts.redis;
    this.sidecar = parts.sidecar;
    this.#command = parts.command;
    this.#queryConfigPath = scope.directory();
    for (const id of parts.queryIds)
      writeFileSync(join(this.#queryConfigPath, id), "title: T\ndescription: D\nkey: [parcelId]\n");
  }

  /** Subscribes through a router in this process, a few buckets at a time, so that a bucket's rules share a write. */
  async storeRules(routerId: string, rules: readonly WantedRule[]): Promise<void> {
    const backend = dapr({ pubsubName: broker, stateStoreName: "state", port: 0, daprPort: this.sidecar.httpPort });
    const router = createRouter({ routerId, backend, queryConfigPath: this.#queryConfigPath });
    await router.start();
    const waiting = rules
      .map((rule) => ({ rule, bucket: bucketOf(rule.subscriber, newBucketCount) }))
      .sort((a, b) => a.bucket - b.bucket);
    try {
      while (waiting.length > 0) {
        const calls = waiting
          .splice(0, 2_000)
          .map(({ rule }) => router.callTool("subscribe", subscribeArguments(rule)));
        const failure = (await Promise.all(calls)).find(({ isError }) => isError);
        if (failure) throw new Error(JSON.stringify(failure));
      }
    } finally {
      await router.stop();
    }
  }

  startRouter(routerId: string, env: Readonly<Record<string, string>> = {}): Promise<Sender> {
    return this.startSender([this.#command, "serve", "--port"], {
      routerId,
      PubsubName: "inbound",
      egressPubsubName: broker,
      StateStoreName: "state",
      QueryConfigPath: this.#queryConfigPath,
      DAPR_HTTP_PORT: `${this.sidecar.httpPort}`,
      DAPR_GRPC_PORT: `${this.sidecar.grpcPort}`,
      ...env,
    });
  }

  /** The program gets its port as a last argument. */
  async startSender(args: readonly string[], env: Readonly<Record<string, string>> = {}): Promise<Sender> {
    const port = await freePort();
    const child = new Child(this.#scope, process.execPath, { args: [...args, `${port}`], env });
    await child.waitForLine(" is ready.");
    // A server hangs up on a connection that has sent nothing for its first minute.
    let wire: Wire | undefined;
    const connected = (): Wire => (wire ??= new Wire(port));
    this.#scope.defer(() => wire?.close());
    return {
      process: child,
      get wire() {
        return connected();
      },
      async post(request, status = "SUCCESS") {
        const answer = await connected().send(request);
        if (!answer.includes(status)) throw new Error(`Wanted ${status}, got ${answer}\n${child.output.slice(-2000)}`);
      },
    };
  }

  /** Empties the inboxes, and throws unless they held that many deliveries: no sender gains by losing some. */
  async collect(inboxes: readonly string[], expected: number): Promise<void> {
    const count = await this.redis.command<number>("EVAL", emptyInboxes, `${inboxes.length}`, ...inboxes);
    if (count !== expected) throw new Error(`The inboxes held ${count} deliveries, not ${expected}.`);
  }
}
