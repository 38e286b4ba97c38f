import { createClient } from "@redis/client";
import { Child } from "./child.ts";
import { serverProgram } from "./programs.ts";
import { freePort, type Scope } from "./scope.ts";
import type { Broker, Store } from "./sidecar.ts";

export interface Redis extends Broker, Store {
  readonly port: number;
  readonly process: Child;
  /** One command on a connection of its own, so that it works across restarts. */
  command<Reply = unknown>(...words: string[]): Promise<Reply>;
  /** How many of a topic's messages its first consumer group has acknowledged. */
  acknowledged(topic: string): Promise<number>;
  /** Ends it cleanly. */
  stop(): Promise<void>;
  kill(): Promise<void>;
  /** Kills it if it runs, and starts it on the same port. Its data is kept only if it is persistent. */
  restart(): Promise<void>;
}

export async function startRedis(scope: Scope, { persistent = false }: { persistent?: boolean } = {}): Promise<Redis> {
  const program = await serverProgram("redis-server");
  const port = await freePort();
  const args = ["--bind", "127.0.0.1", "--port", `${port}`, "--dir", scope.directory(), "--save", ""];
  if (persistent) args.push("--appendonly", "yes", "--appendfsync", "always");

  async function command<Reply>(...words: string[]): Promise<Reply> {
    const client = createClient({ RESP: 2, socket: { host: "127.0.0.1", port, reconnectStrategy: false } });
    // The same error rejects the call.
    await client.on("error", () => {}).connect();
    return client.sendCommand<Reply>(words).finally(() => client.destroy());
  }

  async function launch(): Promise<Child> {
    const child = new Child(scope, program, { args });
    await child.waitForLine("Ready to accept connections");
    return child;
  }

  let child = await launch();
  const redisHost = `127.0.0.1:${port}`;
  return {
    port,
    get process() {
      return child;
    },
    command,
    pubsub: (name, metadata) => ({ name, type: "pubsub.redis", metadata: { redisHost, ...metadata } }),
    stateStore: (name, metadata) => ({ name, type: "state.redis", metadata: { redisHost, ...metadata } }),
    async messages(topic) {
      const entries = await command<[string, string[]][]>("XRANGE", topic, "-", "+");
      return entries.map(([, fields]) => fields[fields.indexOf("data") + 1] ?? "");
    },
    async acknowledged(topic) {
      const [group = []] = await command<unknown[][]>("XINFO", "GROUPS", topic);
      const field = (name: string): number => Number(group[group.indexOf(name) + 1]);
      return field("entries-read") - field("pending");
    },
    async stop() {
      await child.kill("SIGTERM");
    },
    async kill() {
      await child.kill();
    },
    async restart() {
      await child.kill();
      child = await launch();
    },
  };
}
