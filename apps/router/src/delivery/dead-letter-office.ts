import type { Subscriber } from "@drasi-agent-router/contracts";
import { DeadLetters, type Logger, type NewDeadLetter, type Storage } from "@drasi-agent-router/runtime";
import { subscriberKey } from "../rules/rule.ts";
import { InboxRegistry, routerKey } from "./inbox-registry.ts";
import { deadLetterBounds } from "./outbox-limits.ts";

export interface Recipient {
  readonly inbox: string;
  readonly subscriber: Subscriber;
}

/** The router's dead letters: a queue for each recipient, and one for packed events, which have none. */
export class DeadLetterOffice {
  readonly packedEvents: DeadLetters;
  readonly #storage: Storage;
  readonly #routerId: string;
  readonly #log: Logger;
  readonly #registry: InboxRegistry;

  constructor({ storage, routerId, log }: { storage: Storage; routerId: string; log: Logger }) {
    this.#storage = storage;
    this.#routerId = routerId;
    this.#log = log;
    this.#registry = new InboxRegistry(storage, routerId, "dead-inboxes");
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
    const fields = { subscriber: subscriberKey(subscriber), inbox, count: letters.length, reason: letters[0]?.reason };
    this.#log.error(fields, "Made dead letters of deliveries.");
  }
}
