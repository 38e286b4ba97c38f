import { Counter, Gauge, Histogram, Registry } from "prom-client";
import type { Decision } from "./decisions.ts";
import type { RouterParts } from "./router-parts.ts";

/** Decisions are counted in batches, which keeps that work off most events' path. */
const uncountedMax = 64;

/** Labels are queries of the catalog and our own reasons, never agents: `status` tells those apart. */
export class RouterMetrics {
  readonly registry: Registry = new Registry();
  readonly #events = this.#counter("events", "Packed events with changes, by outcome.", ["query", "outcome"]);
  readonly #deliveries = this.#counter("deliveries", "Deliveries that rules selected.", ["query"]);
  readonly #failures = this.#counter("publish_failures", "Calls that an inbox did not take.", ["reason"]);
  readonly #deadLetters = this.#counter("dead_letters", "Deliveries and packed events given up on.", ["reason"]);
  readonly #discarded = this.#counter("discarded_deliveries", "Deliveries whose rule went while they were held.", []);
  readonly #redriven = this.#counter("redriven_deliveries", "Dead letters sent to their inbox again.", []);
  readonly #seconds = new Histogram({
    name: "drasi_router_event_seconds",
    help: "From a checked packed event to its answer.",
    buckets: [0.001, 0.005, 0.025, 0.1, 0.5, 2, 5, 15, 60],
    registers: [this.registry],
  });
  readonly #parts: () => RouterParts;
  readonly #uncounted: Decision[] = [];

  constructor(parts: () => RouterParts) {
    this.#parts = parts;
    const total = (figure: "items" | "bytes"): number =>
      parts()
        .outboxes.all()
        .reduce((sum, { queue }) => sum + queue.latest[figure], 0);
    this.#gauge("queries", "Queries in the catalog.", () => parts().catalog.size);
    this.#gauge("rules", "Rules in use.", () => parts().rules.table.size);
    this.#gauge("outboxes", "Inboxes that have an outbox.", () => parts().outboxes.all().length);
    this.#gauge("outbox_deliveries", "Deliveries held in all outboxes.", () => total("items"));
    this.#gauge("outbox_bytes", "Bytes held in all outboxes.", () => total("bytes"));
    this.#gauge("outbox_oldest_age_seconds", "How long the oldest held delivery has waited.", () => {
      const now = parts().backend.clock.now();
      return (
        (now -
          parts()
            .outboxes.all()
            .reduce((oldest, { oldestAt = now }) => Math.min(oldest, oldestAt), now)) /
        1000
      );
    });
  }

  count(decision: Decision): void {
    if (this.#uncounted.push(decision) === uncountedMax) this.#catchUp();
  }

  getMetricsAsJSON(): Promise<object[]> {
    this.#catchUp();
    return this.registry.getMetricsAsJSON();
  }

  #catchUp(): void {
    for (const decision of this.#uncounted.splice(0)) this.#apply(decision);
  }

  #apply(decision: Decision): void {
    switch (decision.kind) {
      case "routed":
      case "deferred":
        this.#events.inc({ query: decision.queryId, outcome: decision.kind });
        this.#deliveries.inc({ query: decision.queryId }, decision.deliveries);
        return this.#seconds.observe(decision.durationMs / 1000);
      case "dropped": {
        const { queryId = "", reason } = decision;
        this.#events.inc({ query: this.#parts().catalog.has(queryId) ? queryId : "", outcome: "dropped" });
        return this.#deadLetters.inc({ reason });
      }
      case "publish_failed":
        return this.#failures.inc({ reason: decision.reason });
      case "dead_letter":
        return this.#deadLetters.inc({ reason: decision.reason }, decision.eventIds.length);
      case "discarded":
        return this.#discarded.inc(decision.eventIds.length);
      case "redriven":
        return this.#redriven.inc(decision.eventIds.length);
      default:
    }
  }

  #counter(name: string, help: string, labelNames: string[]): Counter {
    return new Counter({ name: `drasi_router_${name}_total`, help, labelNames, registers: [this.registry] });
  }

  #gauge(name: string, help: string, read: () => number): void {
    const gauge: Gauge = new Gauge({
      name: `drasi_router_${name}`,
      help,
      registers: [],
      collect: () => gauge.set(read()),
    });
    this.registry.registerMetric(gauge);
  }
}
