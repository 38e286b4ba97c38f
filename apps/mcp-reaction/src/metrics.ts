import { Counter, Gauge, Registry } from "prom-client";
import type { Counters } from "./gateway/refusal.ts";

export type EventOutcome = "handled" | "deferred" | "dropped";

/** Labels are queries that have a file and our own reasons, never clients or anything that they send. */
export class ReactionMetrics {
  readonly registry: Registry = new Registry();
  readonly #events = new Counter({
    name: "drasi_mcp_events_total",
    help: "Packed events, by outcome.",
    labelNames: ["query", "outcome"],
    registers: [this.registry],
  });
  readonly #reads = new Counter({
    name: "drasi_mcp_reads_total",
    help: "Reads of a query's rows, by outcome.",
    labelNames: ["outcome"],
    registers: [this.registry],
  });

  /** Without a query ID, the event was for no query of ours. */
  countEvent(queryId: string | undefined, outcome: EventOutcome): void {
    this.#events.inc({ query: queryId ?? "", outcome });
  }

  countRead(outcome: "ok" | "unavailable" | "incomplete" | "too_large"): void {
    this.#reads.inc({ outcome });
  }

  /** The gateway's counters are read at each scrape, so sending a notification costs nothing more. */
  mirror(counters: Readonly<Counters>): void {
    this.#total("notifications", "Changes sent, once for each client.", [], (total) =>
      total.inc(counters.notifications),
    );
    this.#total("gaps", "Gaps told, once for each client and query.", [], (total) => total.inc(counters.gaps));
    this.#total("refusals", "MCP requests turned away.", ["reason"], (total) => {
      for (const [reason, count] of Object.entries(counters.refusals)) total.inc({ reason }, count);
    });
    for (const name of ["sessions", "streams"] as const) {
      const gauge: Gauge = new Gauge({
        name: `drasi_mcp_${name}`,
        help: `MCP ${name} that are open.`,
        registers: [this.registry],
        collect: () => gauge.set(counters[name]),
      });
    }
  }

  #total(name: string, help: string, labelNames: string[], fill: (total: Counter) => void): void {
    const total: Counter = new Counter({
      name: `drasi_mcp_${name}_total`,
      help,
      labelNames,
      registers: [this.registry],
      collect() {
        total.reset();
        fill(total);
      },
    });
  }
}
