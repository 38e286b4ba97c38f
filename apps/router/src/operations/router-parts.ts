import type { Backend } from "@drasi-agent-router/runtime";
import type { Catalog } from "../catalog.ts";
import type { DeadLetterOffice } from "../delivery/dead-letter-office.ts";
import type { DroppedEventsParts } from "../delivery/dropped-events.ts";
import type { OutboxLimits } from "../delivery/outbox-limits.ts";
import type { Outboxes } from "../delivery/outboxes.ts";
import type { RuleBook } from "../rules/rule-book.ts";
import type { Decisions } from "./decisions.ts";

/** What an operator's routes can look at and change. */
export interface RouterParts extends Pick<DroppedEventsParts, "route"> {
  readonly routerId: string;
  readonly replicas: boolean;
  readonly backend: Backend;
  readonly catalog: Catalog;
  readonly rules: RuleBook;
  readonly outboxes: Outboxes;
  readonly limits: OutboxLimits;
  readonly deadLetters: DeadLetterOffice;
  readonly decisions: Decisions;
}
