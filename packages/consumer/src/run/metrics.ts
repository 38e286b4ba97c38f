import { Counter, Gauge, Histogram, Registry } from "prom-client";
import type { AgentContext } from "../context.ts";
import { intentStatuses } from "../subscriptions/intent.ts";
import { fates } from "../journal/journal.ts";
import type { Overview } from "../admin/status.ts";

const refusals = ["intent_pending", "intent_unreadable", "journal_full", "journal_unavailable"];
const unreadable = ["malformed", "unsupported_version", "wrong_router"];
const failures = ["handler_failed", "timeout", "gave_up", "interrupted", "invalid_row", "filter_failed", "key_cap"];

/** Counters are this process's own. Gauges are read from the store, so every replica gives the same. */
export class AgentMetrics {
  readonly #registry = new Registry();
  readonly admissions: Counter = this.#counter("admissions", "Messages that arrived.", "outcome", [
    "admitted",
    "discarded",
    "invalid",
    ...refusals,
  ]);
  readonly changes: Counter = this.#counter("changes", "Changes that left the journal.", "fate", fates);
  readonly wakes: Counter = this.#counter("wakes", "Calls of a handler.", "result", [
    "finished",
    "failed",
    "postponed",
  ]);
  readonly deadLetters: Counter = this.#counter("dead_letters", "Messages and changes given up on.", "reason", [
    ...failures,
    ...unreadable,
    ...refusals.slice(1),
  ]);
  readonly wakeSeconds: Histogram = new Histogram({
    name: "drasi_agent_wake_seconds",
    help: "How long a call of a handler took.",
    buckets: [0.01, 0.1, 0.5, 2, 5, 15, 60, 180, 600],
    registers: [this.#registry],
  });

  constructor({ routerId, subscriber }: AgentContext) {
    this.#registry.setDefaultLabels({ agent: subscriber.agent_name, router: routerId });
  }

  /** Without an overview, as when the store is down, the gauges are left out and the counters still given. */
  async gather(overview: Overview | undefined): Promise<object[]> {
    const counters = await this.#registry.getMetricsAsJSON();
    return overview ? [...counters, ...(await gaugesOf(overview).getMetricsAsJSON())] : counters;
  }

  /** Each series begins at zero, or Prometheus would miss its first rise. */
  #counter(name: string, help: string, label: string, values: readonly string[]): Counter {
    const registers = [this.#registry];
    const counter = new Counter({ name: `drasi_agent_${name}_total`, help, labelNames: [label], registers });
    for (const value of values) counter.inc({ [label]: value }, 0);
    return counter;
  }
}

function gaugesOf({ context, now, status, oldestAt = now, fullRatio, intents }: Overview): Registry {
  const registry = new Registry();
  registry.setDefaultLabels({ agent: context.subscriber.agent_name, router: context.routerId });
  const gauge = (name: string, help: string, labelNames: string[] = []): Gauge =>
    new Gauge({ name: `drasi_agent_${name}`, help, labelNames, registers: [registry] });
  gauge("journal_changes", "Changes in the journal.").set(status.waiting);
  gauge("journal_full_ratio", "How near the journal is to the nearer of its limits.").set(fullRatio);
  gauge("journal_oldest_age_seconds", "How long the oldest change has waited.").set((now - oldestAt) / 1000);
  gauge("budget_wakes_left", "What is left of the budget.").set(status.wakesLeft);
  gauge("paused", "1 while the agent is paused.").set(Number(status.paused));
  const subscriptions = gauge("subscriptions", "Subscriptions, by status.", ["status"]);
  for (const each of intentStatuses) {
    subscriptions.set({ status: each }, intents.filter((intent) => intent.status === each).length);
  }
  return registry;
}
