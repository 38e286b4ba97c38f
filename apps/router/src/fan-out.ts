import {
  type ChangeEvent,
  type Operation,
  type Outcome,
  operations,
  type PackedEvent,
  type SequenceWatch,
} from "@drasi-agent-router/reaction";
import { type Clock, type Logger, startSpan, traceparentOf } from "@drasi-agent-router/runtime";
import { isAllowed } from "./access.ts";
import type { Catalog } from "./catalog.ts";
import type { HandOff } from "./delivery/hand-off.ts";
import type { Envelopes } from "./envelopes.ts";
import type { Decisions } from "./operations/decisions.ts";
import type { Rule } from "./rules/rule.ts";
import type { RuleBook } from "./rules/rule-book.ts";

export interface FanOutParts {
  readonly catalog: Catalog;
  readonly rules: RuleBook;
  readonly sequences: SequenceWatch;
  readonly envelopes: Envelopes;
  readonly handOff: HandOff;
  readonly decisions: Decisions;
  readonly clock: Clock;
  readonly log: Logger;
}

const handled: Outcome = { kind: "handled" };

/** Sends each change to the inboxes whose rules, as they stand when the event arrives, ask for it. */
export async function fanOut(event: PackedEvent, parts: FanOutParts): Promise<Outcome> {
  const { catalog, rules, sequences, decisions, clock, log } = parts;
  const { queryId, sequence } = event;
  if (event.kind === "control") {
    log.info({ queryId, sequence, signal: event.signal }, "Drasi sent a control signal.");
    return handled;
  }
  const present = operations.filter((operation) => event.changes[operation].length > 0);
  if (present.length === 0) return handled;
  if (sequences.isReuse(event)) {
    log.warn({ queryId, sequence }, "Drasi reused a sequence. The event is routed, and its event IDs may repeat.");
  }
  const startedAt = clock.now();
  const hasRules = !rules.catchUpLine || (await rules.catchUpLine.join());
  const [config, matchedBefore] = [catalog.get(queryId), decisions.nextNumber];
  let matched = hasRules ? rules.table.match(queryId, present) : [];
  if (config?.allow) matched = matched.filter(({ subscriber }) => isAllowed(config, subscriber.app_id));
  log.debug({ queryId, sequence, inboxes: matched.length }, "Routing a packed event.");
  const sending = send(event, matched, parts);
  // Hashed while the broker works.
  const keys = decisions.keysOf(event, config?.key);
  const isSafe = (await sending) && hasRules;
  decisions.note({
    kind: isSafe ? "routed" : "deferred",
    queryId,
    sequence,
    config,
    keys,
    matchedBefore,
    changes: countOf(event, present),
    inboxes: matched.length,
    deliveries: matched.reduce((sum, rule) => sum + countOf(event, rule.operations), 0),
    durationMs: clock.now() - startedAt,
  });
  if (isSafe) return handled;
  const reason = hasRules ? "not_handed_on" : "rules_unavailable";
  log.warn({ queryId, sequence, reason }, "Asked for a packed event to be sent again.");
  return { kind: "deferred", reason };
}

/** Resolves with whether every delivery is safe elsewhere. */
async function send(event: ChangeEvent, matched: readonly Rule[], parts: FanOutParts): Promise<boolean> {
  const { envelopes, handOff, clock } = parts;
  const attributes = {
    "drasi.query": event.queryId,
    "drasi.sequence": event.sequence,
    "drasi.inboxes": matched.length,
  };
  const span = startSpan("drasi route", [event.trace?.traceparent], attributes);
  try {
    if (matched.length === 0) return true;
    const traceparent = span.isRecording() ? traceparentOf(span) : undefined;
    const traced = traceparent ? { ...event, trace: { traceparent, tracestate: event.trace?.tracestate } } : event;
    const batches = envelopes.batches(traced, matched, clock.now());
    return !(await Promise.all(batches.map((batch) => handOff.handOn(batch)))).includes(false);
  } finally {
    span.end();
  }
}

function countOf({ changes }: ChangeEvent, wanted: string | readonly Operation[]): number {
  let count = 0;
  for (const operation of wanted) count += changes[operation as Operation].length;
  return count;
}
