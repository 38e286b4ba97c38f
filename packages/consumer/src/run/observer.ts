import type { AgentDelivery } from "@drasi-agent-router/contracts";
import type { AgentContext } from "../context.ts";
import type { AdmissionObserver } from "../journal/admission.ts";
import { DecisionRecord, type DecisionSettings, type Rows } from "../journal/decision-record.ts";
import type { Outcome } from "../journal/outcomes.ts";
import { type Completion, type Moment, wallTime } from "../schedule/lane.ts";
import type { Policies } from "../subscriptions/policy.ts";
import { eventIdsOf } from "./changes.ts";
import { AgentMetrics } from "./metrics.ts";

/** Is told what becomes of changes, and passes it to the decision record and the metrics, where those are on. */
export class Observer implements AdmissionObserver {
  readonly record: DecisionRecord;
  readonly metrics: AgentMetrics | undefined;
  readonly #context: AgentContext;
  readonly #policies: Policies;

  constructor(context: AgentContext, settings: { decisions: DecisionSettings; metrics: boolean }, policies: Policies) {
    this.#context = context;
    this.#policies = policies;
    this.record = new DecisionRecord(context, settings.decisions);
    this.metrics = settings.metrics ? new AgentMetrics(context) : undefined;
  }

  turnedAway({ eventId, event: { payload } }: AgentDelivery, { fate, reason }: Outcome): void {
    if (!this.record.isOn) return;
    const { queryId } = payload.source;
    const [at, keyHashes] = [this.#context.backend.clock.now(), this.keyHashesOf(queryId, payload)];
    this.record.note({ queryId, eventId, at, journalId: null, keyHashes, fate, reason });
  }

  completed({ queryId, changes, outcome: { fate, reason }, keyHashes = [] }: Completion, moment: Moment): void {
    this.metrics?.changes.inc({ fate }, changes.length);
    if (!this.record.isOn) return;
    const eventIds = eventIdsOf(queryId, changes);
    for (const [index, { id: journalId, arrivedMs, resume, replayId }] of changes.entries()) {
      const [eventId, at] = [eventIds[index] as string, wallTime(arrivedMs, moment)];
      const found = { keyHashes: resume?.keyHashes ?? keyHashes, isReplay: replayId !== undefined };
      this.record.note({ queryId, eventId, at, journalId, ...found, fate, reason });
    }
  }

  recordsKeysOf(queryId: string): boolean {
    return this.record.isOn && this.#policies.keyOf(queryId) !== undefined;
  }

  keyHashesOf(queryId: string, rows: Rows): string[] {
    const columns = this.record.isOn ? this.#policies.keyOf(queryId) : undefined;
    return columns ? this.record.hashesOf(columns, rows) : [];
  }
}
