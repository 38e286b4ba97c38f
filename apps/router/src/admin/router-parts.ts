import type { Backend } from "@drasi-agent-router/runtime";
import type { Catalog } from "../catalog.ts";
import type { DeadLetterStores } from "../delivery/dead-letter-stores.ts";
import type { DroppedEventsParts } from "../delivery/dropped-events.ts";
import type { NumberedPublisher } from "../delivery/numbered-publisher.ts";
import type { OutboxLimits } from "../delivery/outbox-limits.ts";
import type { Outboxes } from "../delivery/outboxes.ts";
import type { RouterHistory } from "../history/router-history.ts";
import type { RuleBook } from "../rules/rule-book.ts";
import type { Decisions } from "./decisions.ts";

/** What an operator's routes can look at and change. */
export interface RouterParts extends Pick<DroppedEventsParts, "route"> {
  readonly routerId: string;
  readonly replicas: boolean;
  readonly backend: Backend;
  readonly catalog: Catalog;
  readonly rules: RuleBook;
  readonly publisher: NumberedPublisher;
  readonly outboxes: Outboxes;
  readonly limits: OutboxLimits;
  readonly deadLetters: DeadLetterStores;
  readonly decisions: Decisions;
  readonly history: RouterHistory;
}
