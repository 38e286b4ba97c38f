import type { QueueBounds, ServiceSpec } from "@drasi-agent-router/runtime";
import { Counter, Gauge, Registry } from "prom-client";
import type { AgentContext } from "../context.ts";
import type { AgentMetrics } from "../run/metrics.ts";
import { intentStatuses } from "../subscriptions/intent.ts";
import type { Overview } from "./status.ts";

export interface MetricSourceOptions {
  readonly context: AgentContext;
  readonly counters: AgentMetrics | undefined;
  readonly journalBounds: QueueBounds;
  readonly overview: () => Promise<Overview>;
}

/** Gauges are read from the store, so every replica gives the same. While it is down, the counters are still given. */
export function metricSourceOf(options: MetricSourceOptions): ServiceSpec["metrics"] {
  const { counters, overview } = options;
  if (!counters) return undefined;
  return {
    async getMetricsAsJSON() {
      const found = await overview().catch(() => undefined);
      return [...(await counters.gather()), ...(found ? await gaugesOf(found, options).getMetricsAsJSON() : [])];
    },
  };
}

function gaugesOf(overview: Overview, { context, journalBounds }: MetricSourceOptions): Registry {
  const { now, status, oldestAt = now, entries, bytes, intents } = overview;
  const registry = new Registry();
  registry.setDefaultLabels({ agent: context.subscriber.agent_name, router: context.routerId });
  const gauge = (name: string, help: string, labelNames: string[] = []): Gauge =>
    new Gauge({ name: `drasi_agent_${name}`, help, labelNames, registers: [registry] });
  const fullRatio = Math.max(entries / journalBounds.itemsMax, bytes / journalBounds.bytesMax);
  gauge("journal_changes", "Changes in the journal.").set(status.waiting);
  gauge("journal_full_ratio", "How near the journal is to the nearer of its limits.").set(fullRatio);
  gauge("journal_oldest_age_seconds", "How long the oldest change has waited.").set((now - oldestAt) / 1000);
  gauge("budget_wakes_left", "What is left of the budget.").set(status.wakesLeft);
  const { tokens, cost } = status.spend?.left ?? {};
  if (tokens !== undefined) gauge("budget_tokens_left", "What is left of spend.tokensMax.").set(tokens);
  if (cost !== undefined) gauge("budget_cost_left", "What is left of spend.costMax.").set(cost);
  const open = gauge("open_waits", "Waits and approvals that have yet to end.", ["kind"]);
  open.set({ kind: "wait" }, status.waits);
  open.set({ kind: "approval" }, status.approvals);
  gauge("paused", "1 while the agent is paused.").set(Number(status.paused));
  const subscriptions = gauge("subscriptions", "Subscriptions, by status.", ["status"]);
  for (const each of intentStatuses) {
    subscriptions.set({ status: each }, intents.filter((intent) => intent.status === each).length);
  }
  const lanes = gauge("lanes", "Subscriptions, by the state of their lane.", ["state"]);
  for (const state of ["ready", "outage", "over_budget", "suspended"]) {
    lanes.set({ state }, status.lanes.filter((lane) => lane.state === state).length);
  }
  const cappedKeys = status.lanes.reduce((sum, lane) => sum + lane.cappedKeys, 0);
  gauge("capped_keys", "Keys whose changes have lately had to wait for keyCap.").set(cappedKeys);
  const counter = (name: string, help: string): Counter =>
    new Counter({ name: `drasi_agent_${name}_total`, help, registers: [registry] });
  counter("gaps", "Gaps that any replica has reported.").inc(status.gaps.count);
  counter("missed_deliveries", "Deliveries that those gaps lack.").inc(status.gaps.missed);
  return registry;
}
