import { Counter, Histogram, Registry } from "prom-client";
import type { AgentContext } from "../context.ts";
import { fates } from "../journal/outcomes.ts";

const refusals = ["intent_pending", "intent_unreadable", "journal_full", "journal_unavailable"];
const unreadable = ["malformed", "unsupported_version", "wrong_router"];
const failures = [
  "handler_failed",
  "timeout",
  "gave_up",
  "interrupted",
  "blocked",
  "invalid_row",
  "filter_failed",
  "key_cap",
];

/** This process's own counts. */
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
    "aborted",
  ]);
  readonly tokens: Counter = this.#total("tokens", "Tokens that calls were charged.");
  readonly cost: Counter = this.#total("cost", "Money that calls were charged, in the unit of the handler's prices.");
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

  gather(): Promise<object[]> {
    return this.#registry.getMetricsAsJSON();
  }

  #total(name: string, help: string): Counter {
    return new Counter({ name: `drasi_agent_${name}_total`, help, registers: [this.#registry] });
  }

  /** Each series begins at zero, or Prometheus would miss its first rise. */
  #counter(name: string, help: string, label: string, values: readonly string[]): Counter {
    const registers = [this.#registry];
    const counter = new Counter({ name: `drasi_agent_${name}_total`, help, labelNames: [label], registers });
    for (const value of values) counter.inc({ [label]: value }, 0);
    return counter;
  }
}
