// One agent with `key` and `coalesce` on the embedded backend, whose store is quick and is outside the heap.
import { setTimeout } from "node:timers/promises";
import { type Agent, createAgent } from "@drasi-agent-router/consumer";
import { embedded } from "@drasi-agent-router/runtime/backends";
import { serveCommands } from "../measure/commands.ts";
import { type Cost, costOf, liveBytes } from "../measure/usage.ts";
import { queryId, routerId, startBenchRouter, subscriberNamed, updateMessage } from "./bench-router.ts";

export interface Plan {
  readonly path: string;
  /** Changes go round this many rows. Without it, each change has a row of its own. */
  readonly keys: number | undefined;
  readonly quietMs: number;
  readonly duplicates?: { readonly countMax?: number };
}

export type CoalescingAgent = {
  start(plan: Plan): Promise<void>;
  /** Admits that many changes while the handler is held. */
  fill(count: number): Promise<void>;
  /** Admits that many changes, and lets the handler finish as many. */
  admitAndFinish(count: number): Promise<Cost>;
  /** Admits that many changes while the handler is held, and then lets it finish all that wait. */
  fillAndDrain(count: number): Promise<Cost>;
  /** Once the agent has stopped reading its journal. */
  memory(): Promise<{ bytes: number; waiting: number }>;
};

const messagesPerPublish = 500;
const subscriber = subscriberNamed("Coalescing");
let agent: Agent;
let publish: (count: number) => Promise<unknown>;
let [sent, reads, allowed] = [0, 0, 0];
const held: (() => void)[] = [];

async function start({ path, keys, quietMs, duplicates = {} }: Plan): Promise<void> {
  const [router, backend] = [await startBenchRouter(), embedded({ path })];
  const state = { ...backend.state, get: (key: string) => (reads++, backend.state.get(key)) };
  const unlimited = { wakesMax: Number.MAX_SAFE_INTEGER };
  agent = createAgent({
    routerId,
    subscriber,
    backend: { ...backend, state, callRouter: router.callRouter },
    pacing: { ...unlimited, batchWaitMs: 0 },
    timeoutMs: 3_600_000,
    duplicates,
    subscriptions: { [queryId]: { key: ["id"], coalesce: { quietMs, waitMsMax: 3_600_000 }, keyCap: unlimited } },
    async onWake({ changes }) {
      while (allowed <= 0) await new Promise<void>((resolve) => held.push(resolve));
      allowed -= changes.length;
    },
  });
  await agent.start();
  const next = (): string => updateMessage(subscriber, router.incarnation(), ++sent, keys ? sent % keys : sent);
  publish = (count) => backend.publisher.publishAll(agent.inbox, Array.from({ length: count }, next), { timeoutMs: 1 });
}

function allow(count: number): void {
  allowed += count;
  for (const release of held.splice(0)) release();
}

async function until(isDone: () => boolean | Promise<boolean>, pauseMs: number): Promise<void> {
  while (!(await isDone())) await setTimeout(pauseMs);
}

async function fill(count: number): Promise<void> {
  for (let left = count; left > 0; left -= messagesPerPublish) {
    await publish(Math.min(left, messagesPerPublish));
    await until(async () => (await agent.status()).admitted === sent, 20);
  }
}

const commands: CoalescingAgent = {
  start,
  fill,
  admitAndFinish: (count) =>
    costOf(async () => {
      await fill(count);
      allow(count);
      await until(() => allowed <= 0, 1);
    }),
  fillAndDrain: (count) =>
    costOf(async () => {
      await fill(count);
      allow(Number.POSITIVE_INFINITY);
      await until(async () => (await agent.status()).waiting === 0, 50);
      allowed = 0;
    }),
  async memory() {
    // Longer than the decision record waits before it writes.
    for (let before = -Infinity; reads - before > 10; await setTimeout(1_500)) before = reads;
    return { waiting: (await agent.status()).waiting, bytes: liveBytes() };
  },
};
serveCommands(commands);
