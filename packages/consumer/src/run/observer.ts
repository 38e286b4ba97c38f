import type { AgentDelivery } from "@drasi-agent-router/contracts";
import type { AgentContext } from "../context.ts";
import type { Policies } from "../subscriptions/policy.ts";
import type { Settings } from "../settings.ts";
import type { Ending, Outcome } from "../wakes/ending.ts";
import { changeOf } from "../wakes/merge.ts";
import { DecisionRecord, type Rows } from "../journal/decision-record.ts";
import { AgentMetrics } from "./metrics.ts";

/** Is told what becomes of changes, and passes it to the decision record and the metrics, where those are on. */
export class Observer {
  readonly record: DecisionRecord;
  readonly metrics: AgentMetrics | undefined;
  readonly #context: AgentContext;
  readonly #policies: Policies;

  constructor(context: AgentContext, settings: Settings, policies: Policies) {
    this.#context = context;
    this.#policies = policies;
    this.record = new DecisionRecord(context, settings.decisions);
    this.metrics = settings.metrics ? new AgentMetrics(context) : undefined;
  }

  /** A valid delivery that will not enter the journal. */
  turnedAway({ eventId, event: { payload } }: AgentDelivery, { fate, reason }: Outcome): void {
    if (!this.record.isOn) return;
    const { queryId } = payload.source;
    const [at, keyHashes] = [this.#context.backend.clock.now(), this.#hashesOf(queryId, () => payload)];
    this.record.note({ queryId, eventId, at, journalId: null, keyHashes, fate, reason });
  }

  ended({ held, outcome: { fate, reason } }: Ending): void {
    this.metrics?.changes.inc({ fate });
    if (!this.record.isOn) return;
    const { queryId, eventId, item, screening } = held;
    const keyHashes = screening?.keyHashes ?? this.#hashesOf(queryId, () => changeOf([held]));
    this.record.note({ queryId, eventId, at: item.at, journalId: item.id, keyHashes, fate, reason });
  }

  #hashesOf(queryId: string, rows: () => Rows): string[] {
    const columns = this.#policies.keyOf(queryId);
    return columns ? this.record.hashesOf(columns, rows()) : [];
  }
}
