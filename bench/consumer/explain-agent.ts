// A paused agent with a backlog, a spend record and an open approval, asked over HTTP as an operator would ask it.
import { strictEqual } from "node:assert";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { setTimeout } from "node:timers/promises";
import { type Agent, type AgentOptions, createAgent } from "@drasi-agent-router/consumer";
import { embedded } from "@drasi-agent-router/runtime/backends";
import { serveCommands } from "../measure/commands.ts";
import { timeMs } from "../measure/rounds.ts";
import { queryId, routerId, subscriberNamed } from "./bench-router.ts";
import { startFedAgent, until } from "./fed-agent.ts";

export type Route = "explain" | "status" | "approvals";

export type ExplainedAgent = {
  start(plan: { path: string; waiting: number }): Promise<void>;
  /** How long one request takes. Each `explain` is of another row. */
  ask(route: Route): Promise<number>;
  /** The first `explain` at a replica that has indexed nothing, and the longest that it kept the event loop. */
  askCold(): Promise<{ ms: number; stallMs: number }>;
};

const token = "bench";
let [url, file, rows, asked] = ["", "", 0, 0];
let isAsked = false;

const options: Omit<AgentOptions, "routerId" | "subscriber" | "backend"> = {
  subscriptions: { [queryId]: { key: ["id"], groupBy: ["depot"], perGroup: { wakesMax: 10 } } },
  async onWake({ changes: [change], askApproval }) {
    if (change) await askApproval({ change, action: "refund", timeoutMs: 3_600_000 });
    isAsked = true;
  },
  onResume() {},
};

async function serve(agent: Agent): Promise<string> {
  const server = createServer(agent.adminHandler({ token })).listen(0, "127.0.0.1");
  await once(server, "listening");
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

const nextKey = (): { id: number } => ({ id: (++asked * 7_919) % rows });

async function ask(route: Route): Promise<void> {
  const posted = route === "explain" && { method: "POST", body: JSON.stringify({ query_id: queryId, key: nextKey() }) };
  const response = await fetch(`${url}/admin/${route}`, { headers: { authorization: `Bearer ${token}` }, ...posted });
  const answer = (await response.json()) as { reason: string; waiting: number; approvals: unknown[] };
  if (route === "explain") strictEqual(answer.reason, "paused");
  else if (route === "status") strictEqual(answer.waiting, rows);
  else strictEqual(answer.approvals.length, 1);
}

const commands: ExplainedAgent = {
  async start({ path, waiting }) {
    [file, rows] = [path, waiting];
    const fed = await startFedAgent(path, options);
    url = await serve(fed.agent);
    // Loads the HTTP client, which would otherwise count towards the first request.
    await (await fetch(`${url}/metrics`)).text();
    await fed.feed(1, () => ({ id: -1, depot: "York" }));
    await until(() => isAsked);
    await fed.agent.pause();
    await fed.feed(waiting, (id) => ({ id, depot: "York" }));
    // For the holder to read the last of them.
    await setTimeout(1_000);
  },
  ask: (route) => timeMs(() => ask(route)),
  async askCold() {
    const replica = createAgent({
      ...options,
      routerId,
      subscriber: subscriberNamed("Fed"),
      backend: embedded({ path: file }),
    });
    const delay = monitorEventLoopDelay({ resolution: 1 });
    delay.enable();
    await setTimeout(10);
    const ms = await timeMs(async () =>
      strictEqual((await replica.explain({ queryId, key: nextKey() })).reason, "paused"),
    );
    await setTimeout(10);
    delay.disable();
    return { ms, stallMs: delay.max / 1e6 };
  },
};
serveCommands(commands);
