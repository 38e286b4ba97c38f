import { type Outcome, operations, type PackedEvent, type SequenceWatch } from "@drasi-agent-router/reaction";
import type { Clock, Logger } from "@drasi-agent-router/runtime";
import type { Envelopes } from "./envelopes.ts";
import type { HandOff } from "./delivery/hand-off.ts";
import type { RuleBook } from "./rules/rule-book.ts";

export interface FanOutParts {
  readonly rules: RuleBook;
  readonly sequences: SequenceWatch;
  readonly envelopes: Envelopes;
  readonly handOff: HandOff;
  readonly clock: Clock;
  readonly log: Logger;
}

const handled: Outcome = { kind: "handled" };

/** Sends each change to the inboxes whose rules, as they stand when the event arrives, ask for it. */
export async function fanOut(event: PackedEvent, parts: FanOutParts): Promise<Outcome> {
  const { rules, sequences, envelopes, handOff, clock, log } = parts;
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
  if (rules.catchUpLine && !(await rules.catchUpLine.join())) return defer(event, "rules_unavailable", log);
  const matched = rules.table.match(queryId, present);
  log.debug({ queryId, sequence, inboxes: matched.length }, "Routing a packed event.");
  if (matched.length === 0) return handled;
  const batches = envelopes.batches(event, matched, clock.now());
  const areSafe = await Promise.all(batches.map((batch) => handOff.handOn(batch)));
  return areSafe.includes(false) ? defer(event, "not_handed_on", log) : handled;
}

function defer({ queryId, sequence }: PackedEvent, reason: string, log: Logger): Outcome {
  log.warn({ queryId, sequence, reason }, "Asked for a packed event to be sent again.");
  return { kind: "deferred", reason };
}
