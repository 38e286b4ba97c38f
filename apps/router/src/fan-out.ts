import {
  type ChangeEvent,
  type Outcome,
  operations,
  type PackedEvent,
  type SequenceWatch,
} from "@drasi-agent-router/reaction";
import { type Clock, type Logger, monotonicMs, type Span, startSpan, traceparentOf } from "@drasi-agent-router/runtime";
import { isAllowed } from "./access.ts";
import type { Catalog } from "./catalog.ts";
import type { Dispatcher } from "./delivery/dispatcher.ts";
import type { Envelopes } from "./envelopes.ts";
import type { RouterHistory } from "./history/router-history.ts";
import type { Decisions } from "./admin/decisions.ts";
import type { RuleBook } from "./rules/rule-book.ts";

export interface FanOutParts {
  readonly catalog: Catalog;
  readonly rules: RuleBook;
  readonly sequences: SequenceWatch;
  readonly envelopes: Envelopes;
  readonly dispatcher: Dispatcher;
  readonly decisions: Decisions;
  readonly history: RouterHistory;
  readonly clock: Clock;
  readonly log: Logger;
}

const handled: Outcome = { kind: "handled" };

/** Sends each change to the inboxes whose rules, as they stand when the event arrives, ask for it. */
export async function fanOut(event: PackedEvent, parts: FanOutParts): Promise<Outcome> {
  const { catalog, rules, sequences, envelopes, dispatcher, decisions, history, clock, log } = parts;
  const { queryId, sequence } = event;
  if (event.kind === "control") {
    log.info({ queryId, sequence, signal: event.signal }, "Drasi sent a control signal.");
    return handled;
  }
  const present = operations.filter((operation) => event.changes[operation].length > 0);
  if (present.length === 0) return handled;
  const startedAt = monotonicMs(clock);
  const hasRules = !rules.syncBarrier || (await rules.syncBarrier.wait());
  const config = catalog.get(queryId);
  const matchedBefore = decisions.nextNumber;
  let matched = hasRules ? rules.table.match(queryId, present) : [];
  if (config?.allow) matched = matched.filter(({ subscriber }) => isAllowed(config, subscriber.app_id));
  const inboxes = matched.length;
  const attributes = { "drasi.query": queryId, "drasi.sequence": sequence, "drasi.inboxes": inboxes };
  const span = startSpan("drasi route", [event.trace?.traceparent], attributes);
  const now = clock.now();
  const batches = inboxes === 0 ? [] : envelopes.batches(under(span, event), matched, now);
  const sending = dispatcher.dispatch(batches);
  const keeping = hasRules ? history.keep(event, now, sending) : undefined;

  // What no delivery needs is done while the broker works.
  log.debug({ queryId, sequence, inboxes }, "Routing a packed event.");
  if (sequences.isReuse(event)) {
    log.warn({ queryId, sequence }, "Drasi reused a sequence. The event is routed, and its event IDs may repeat.");
  }
  const keys = decisions.keysOf(event, config?.key);
  const changes = event.changes.i.length + event.changes.u.length + event.changes.d.length;
  const deliveries = batches.reduce((sum, { count }) => sum + count, 0);

  const isSent = (await sending) && hasRules;
  const isKept = !keeping || (await keeping);
  const isSafe = isSent && isKept;
  span.end();
  const kind = isSafe ? "routed" : "deferred";
  const durationMs = Math.round(monotonicMs(clock) - startedAt);
  decisions.note({ kind, queryId, sequence, config, keys, matchedBefore, changes, inboxes, deliveries, durationMs });
  if (isSafe) return handled;
  const reason = isSent ? "history_unavailable" : hasRules ? "not_handed_on" : "rules_unavailable";
  log.warn({ queryId, sequence, reason }, "Asked for a packed event to be sent again.");
  return { kind: "deferred", reason };
}

/** Deliveries continue our span if it is recorded, and otherwise Drasi's. */
function under(span: Span, event: ChangeEvent): ChangeEvent {
  const traceparent = span.isRecording() ? traceparentOf(span) : undefined;
  return traceparent ? { ...event, trace: { traceparent, tracestate: event.trace?.tracestate } } : event;
}
