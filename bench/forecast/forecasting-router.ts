// An embedded router with a day of history, and a forecast pool on the same thread, as the console has.
import { setTimeout } from "node:timers/promises";
import type { Forecast } from "@drasi-agent-router/consumer/forecast";
import { createRouter, type Router } from "@drasi-agent-router/router";
import { systemClock } from "@drasi-agent-router/runtime";
import { embedded } from "@drasi-agent-router/runtime/backends";
import { ForecastPool } from "../../apps/cli/src/forecast/forecast-pool.ts";
import { serveCommands } from "../measure/commands.ts";
import { cpuMs, peakMiB } from "../measure/usage.ts";

export type ForecastingRouter = {
  start(place: { path: string; port: number }): Promise<void>;
  routeAlone(durationMs: number): Promise<number[]>;
  routeBesideForecast(
    request: object,
  ): Promise<{ latenciesMs: number[]; seconds: number; cpuSeconds: number; peakMiB: number; result: Forecast }>;
};

const [events, rowsPerEvent, dayMs, routeEveryMs] = [20_000, 5, 86_400_000, 10];
// A slow machine should give its figures, and not a timeout.
const pool = new ForecastPool({ timeoutMs: 900_000 });
let [router, url, sequence, behindMs] = [undefined as unknown as Router, "", 0, dayMs];

async function route(queryId: string, count: number): Promise<void> {
  const results = Array.from({ length: count }, (_, index) => {
    const id = ((sequence >> 3) * count + index) % 5_000;
    const row = (level: number): object => ({ id, customer: id % 50, level, subject: "A parcel is late. ".repeat(8) });
    return { type: "UPDATE", before: row(sequence % 4), after: row((sequence + 1) % 4) } as const;
  });
  await router.route({ query_id: queryId, sequence: ++sequence, timestamp: new Date().toISOString(), results });
}

/** Each is timed from when it was due, so a stall counts for every event that it holds up. */
async function routeUntil(isDone: () => boolean): Promise<number[]> {
  const latenciesMs: number[] = [];
  for (let dueMs = performance.now(); !isDone(); dueMs += routeEveryMs) {
    while (performance.now() < dueMs) await setTimeout(Math.ceil(dueMs - performance.now()));
    await route("live", 1);
    latenciesMs.push(performance.now() - dueMs);
  }
  return latenciesMs;
}

const commands: ForecastingRouter = {
  async start({ path, port }) {
    const query = { title: "T", description: "D" };
    const backend = { ...embedded({ path, port }), clock: { ...systemClock, now: () => Date.now() - behindMs } };
    const queries = { live: query, past: { ...query, history: { keep: "7d", bytes: "256MiB" } } };
    [router, url] = [createRouter({ routerId: "bench/router", queries, backend }), `http://127.0.0.1:${port}`];
    await router.start();
    const subscriber = { namespace: "bench", app_id: "app", agent_name: "Listener" };
    await router.callTool("subscribe", {
      query_id: "live",
      operations: ["u"],
      subscriber,
      subscription_incarnation: "1",
    });
    for (; behindMs > 0; behindMs -= dayMs / events) await route("past", rowsPerEvent);
  },
  routeAlone(durationMs) {
    const endMs = performance.now() + durationMs;
    return routeUntil(() => performance.now() > endMs);
  },
  async routeBesideForecast(request) {
    let [peak, cpuSeconds, isDone] = [0, 0, false];
    const readHistory = async (body: object): Promise<unknown> => {
      const headers = { "content-type": "application/json" };
      return (await fetch(`${url}/admin/history`, { method: "POST", headers, body: JSON.stringify(body) })).json();
    };
    const startMs = performance.now();
    const forecasting = pool.run({ queryId: "past", ...request }, { readHistory }).finally(() => (isDone = true));
    const routing = routeUntil(() => {
      for (const pid of pool.pids) [peak, cpuSeconds] = [Math.max(peak, peakMiB({ pid }) || 0), cpuMs({ pid }) / 1_000];
      return isDone;
    });
    const [result, latenciesMs] = await Promise.all([forecasting, routing]);
    return { latenciesMs, seconds: (performance.now() - startMs) / 1_000, cpuSeconds, peakMiB: peak, result };
  },
};
serveCommands(commands);
