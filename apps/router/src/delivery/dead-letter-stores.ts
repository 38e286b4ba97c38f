import type { Subscriber } from "@drasi-agent-router/contracts";
import { DeadLetters, type Logger, type NewDeadLetter, type Storage } from "@drasi-agent-router/runtime";
import type { Decisions } from "../admin/decisions.ts";
import { subscriberKey } from "../rules/rule.ts";
import { InboxRegistry, routerKey } from "./inbox-registry.ts";
import { deadLetterBounds } from "./outbox-limits.ts";

export interface Recipient {
  readonly inbox: string;
  readonly subscriber: Subscriber;
}

/** The router's dead letters: a queue for each recipient, and one for packed events, which have none. */
export class DeadLetterStores {
  readonly packedEvents: DeadLetters;
  readonly #storage: Storage;
  readonly #routerId: string;
  readonly #decisions: Decisions;
  readonly #log: Logger;
  readonly #registry: InboxRegistry;

  constructor({
    storage,
    routerId,
    decisions,
    log,
  }: { storage: Storage; routerId: string; decisions: Decisions; log: Logger }) {
    this.#storage = storage;
    this.#routerId = routerId;
    this.#decisions = decisions;
    this.#log = log;
    this.#registry = new InboxRegistry({ storage, routerId, log }, "dead-inboxes");
    this.packedEvents = this.of("packed-events");
  }

  /** Those that have ever had a dead letter. */
  recipients(): Promise<Recipient[]> {
    return this.#registry.list();
  }

  of(inbox: string): DeadLetters {
    const key = routerKey(this.#routerId, "dead", inbox);
    return new DeadLetters({ storage: this.#storage, key, bounds: deadLetterBounds });
  }

  async record({ inbox, subscriber }: Recipient, letters: readonly NewDeadLetter[]): Promise<void> {
    await this.#registry.enter({ inbox, subscriber, generation: 0 });
    await this.of(inbox).record(letters.map((letter) => ({ ...letter, recipient: inbox })));
    for (const reason of new Set(letters.map((letter) => letter.reason))) {
      const eventIds = letters.filter((letter) => letter.reason === reason).map(({ eventId = "" }) => eventId);
      this.#decisions.note({ kind: "dead_letter", subscriber, eventIds, reason });
      const fields = { subscriber: subscriberKey(subscriber), inbox, count: eventIds.length, reason };
      this.#log.error(fields, "Made dead letters of deliveries.");
    }
  }
}
