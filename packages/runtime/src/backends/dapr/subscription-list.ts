import { ConfigError } from "../../errors.ts";
import type { ServiceSpec } from "../../ports/backend.ts";
import type { Subscription } from "../../ports/messaging.ts";

/** Tells the sidecar which topics to read, through which pub/sub component, and how to deliver them. */
export class SubscriptionList {
  readonly #pubsubName: string;
  readonly #pubsubNameByTopic: ReadonlyMap<string, string>;

  constructor(pubsubName: string, pubsubNameByTopic: Readonly<Record<string, string>> = {}) {
    this.#pubsubName = pubsubName;
    this.#pubsubNameByTopic = new Map(Object.entries(pubsubNameByTopic));
  }

  /** The component named for one of a service's topics. It reads the others too, such as the dead-letter topic. */
  ownComponentOf({ subscriptions }: ServiceSpec): string | undefined {
    return subscriptions.map(({ topic }) => this.#pubsubNameByTopic.get(topic)).find((name) => name !== undefined);
  }

  /** A mistyped topic would leave its agent on the shared component without a word. */
  assertTopicsKnown(specs: readonly ServiceSpec[]): void {
    const known = new Set(specs.flatMap(({ subscriptions }) => subscriptions.map(({ topic }) => topic)));
    for (const topic of this.#pubsubNameByTopic.keys()) {
      if (known.has(topic)) continue;
      throw new ConfigError(`pubsubNameByTopic names ${JSON.stringify(topic)}, which nothing on this backend reads.`);
    }
  }

  /** The components that the services read from. */
  componentsOf(specs: readonly ServiceSpec[]): string[] {
    return [...new Set(specs.flatMap((spec) => this.#entriesOf(spec)).map(({ broker }) => broker))];
  }

  /** With an `inboxBatchSize`, every subscription asks for bulk delivery, if only of one message at a time. */
  describe(specs: readonly ServiceSpec[], inboxBatchSize: number | undefined): object[] {
    const entries = specs.flatMap((spec) => this.#entriesOf(spec));
    const waitMs = batchWaitMs(entries.filter(({ isBatchable }) => isBatchable).length);
    return entries.map(({ broker, topic, route, deadLetterTopic, isBatchable }) => ({
      pubsubname: broker,
      topic,
      route,
      deadLetterTopic,
      ...(inboxBatchSize !== undefined && bulkFields(isBatchable ? inboxBatchSize : 1, waitMs)),
    }));
  }

  #entriesOf(spec: ServiceSpec): (Subscription & { readonly broker: string })[] {
    const component = this.ownComponentOf(spec) ?? this.#pubsubName;
    return spec.subscriptions.map((subscription) => ({ ...subscription, broker: subscription.broker ?? component }));
  }
}

/** A sidecar runs a timer of this period for each topic, idle or not, so the period grows with their number. */
function batchWaitMs(topicCount: number): number {
  return Math.min(Math.max(5, topicCount), 1_000);
}

function bulkFields(maxMessagesCount: number, waitMs: number): object {
  return {
    // Otherwise the sidecar parses each message, and rounds its numbers.
    metadata: { rawPayload: "true" },
    // A batch of one is full at once, and never waits for the timer.
    bulkSubscribe: { enabled: true, maxMessagesCount, maxAwaitDurationMs: maxMessagesCount === 1 ? 1_000 : waitMs },
  };
}
