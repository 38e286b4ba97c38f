// Many agents in one process on the embedded backend, each with one subscription and nothing to do.
import { setTimeout } from "node:timers/promises";
import { type Agent, createAgent } from "@drasi-agent-router/consumer";
import type { StateStore } from "@drasi-agent-router/runtime";
import { embedded } from "@drasi-agent-router/runtime/backends";
import { serveCommands } from "../measure/commands.ts";
import { type Cost, costOf, liveBytes } from "../measure/usage.ts";
import { queryId, routerId, startBenchRouter, subscriberNamed } from "./bench-router.ts";

export type IdleAgents = {
  /** On a backend and a router of their own. */
  add(plan: { path: string; count: number }): Promise<{ create: Cost; start: Cost }>;
  stopAll(): Promise<void>;
  rest(durationMs: number): Promise<Cost & { storeCalls: number; routerCalls: number; liveBytes: number }>;
};

let agents: Agent[] = [];
let [storeCalls, routerCalls] = [0, 0];

function counted(state: StateStore): StateStore {
  return {
    get: (key) => (storeCalls++, state.get(key)),
    put: (key, value, ifVersion) => (storeCalls++, state.put(key, value, ifVersion)),
    delete: (key) => (storeCalls++, state.delete(key)),
  };
}

const commands: IdleAgents = {
  async add({ path, count }) {
    const [router, store] = [await startBenchRouter(), embedded({ path })];
    const callRouter: typeof router.callRouter = (call) => (routerCalls++, router.callRouter(call));
    const shared = { routerId, backend: { ...store, state: counted(store.state), callRouter }, onWake() {} };
    const create = await costOf(() => {
      agents = Array.from({ length: count }, (_, index) =>
        createAgent({ ...shared, subscriber: subscriberNamed(`Agent${index}`), subscriptions: { [queryId]: {} } }),
      );
    });
    return { create, start: await costOf(() => Promise.all(agents.map((agent) => agent.start()))) };
  },
  async stopAll() {
    await Promise.all(agents.splice(0).map((agent) => agent.stop()));
  },
  async rest(durationMs) {
    [storeCalls, routerCalls] = [0, 0];
    const cost = await costOf(() => setTimeout(durationMs));
    return { ...cost, storeCalls, routerCalls, liveBytes: liveBytes() };
  },
};
serveCommands(commands);
