import type { Clock, Random } from "../../ports/clock.ts";
import type { Publisher } from "../../ports/messaging.ts";
import { fateOf, healthPollMs } from "../redelivery.ts";
import type { Sink } from "../service-host.ts";

/** For each subscription and process. Handlers are called in the topic's order, and may finish in any. */
const messagesInFlightMax = 16;

interface Entry {
  readonly text: string;
  attempts: number;
}

interface Consumer {
  readonly sink: Sink;
  /** Its unacknowledged messages, each with the way to cancel its redelivery if it is waiting for one. */
  readonly held: Map<Entry, (() => void) | undefined>;
  inFlight: number;
}

interface Topic {
  /** Numbered from `head` up, which makes a queue whose cost does not grow with its length. */
  readonly ready: Map<number, Entry>;
  head: number;
  /** Put back in the order of their delivery. They go before those in `ready`. */
  readonly putBack: Entry[];
  /** In the order of their turns. */
  readonly consumers: Set<Consumer>;
  cancelPoll?: (() => void) | undefined;
}

export interface MemoryBrokerOptions {
  readonly clock: Clock;
  readonly random: Random;
  readonly onPublish?: (topic: string, message: string) => void;
}

export class MemoryBroker implements Publisher {
  readonly #options: MemoryBrokerOptions;
  readonly #topics = new Map<string, Topic>();

  constructor(options: MemoryBrokerOptions) {
    this.#options = options;
  }

  async publish(topic: string, message: string): Promise<void> {
    this.#append(topic, message);
  }

  async publishAll(topic: string, messages: readonly string[]): Promise<number[]> {
    for (const message of messages) this.#append(topic, message);
    return [];
  }

  /** Returns a function that takes the consumer away, and puts back whatever it has not acknowledged. */
  consume(sink: Sink): () => void {
    const topic = this.#topic(sink.subscription.topic);
    const consumer: Consumer = { sink, held: new Map(), inFlight: 0 };
    topic.consumers.add(consumer);
    this.#pumpSoon(topic);
    return () => {
      topic.consumers.delete(consumer);
      for (const [entry, cancel] of [...consumer.held].reverse()) {
        cancel?.();
        topic.ready.set(--topic.head, entry);
      }
      consumer.held.clear();
      this.#pumpSoon(topic);
    };
  }

  #topic(name: string): Topic {
    const topic = this.#topics.get(name) ?? { ready: new Map(), head: 0, putBack: [], consumers: new Set() };
    this.#topics.set(name, topic);
    return topic;
  }

  #append(name: string, text: string): void {
    this.#options.onPublish?.(name, text);
    const topic = this.#topic(name);
    topic.ready.set(topic.head + topic.ready.size, { text, attempts: 0 });
    this.#pumpSoon(topic);
  }

  #pumpSoon(topic: Topic): void {
    queueMicrotask(() => this.#pump(topic));
  }

  #pump(topic: Topic): void {
    topic.cancelPoll?.();
    topic.cancelPoll = undefined;
    const next = (): Entry | undefined => topic.putBack[0] ?? topic.ready.get(topic.head);
    for (let entry = next(); entry; entry = next()) {
      const free = [...topic.consumers].filter(({ inFlight }) => inFlight < messagesInFlightMax);
      const consumer = free.find(({ sink }) => sink.isOpen());
      if (!consumer) {
        if (free.length > 0) topic.cancelPoll = this.#options.clock.setTimer(healthPollMs, () => this.#pump(topic));
        return;
      }
      if (!topic.putBack.shift()) topic.ready.delete(topic.head++);
      topic.consumers.delete(consumer);
      topic.consumers.add(consumer);
      void this.#deliver(topic, consumer, entry);
    }
  }

  async #deliver(topic: Topic, consumer: Consumer, entry: Entry): Promise<void> {
    consumer.held.set(entry, undefined);
    consumer.inFlight++;
    const disposition = await consumer.sink.deliver(Buffer.from(entry.text));
    consumer.inFlight--;
    if (!consumer.held.delete(entry)) return;
    const fate = fateOf(disposition, entry.attempts + 1, consumer.sink, this.#options.random);
    if (fate.kind === "put-back") topic.putBack.push(entry);
    else entry.attempts++;
    if (fate.kind === "dead-letter") this.#append(fate.topic, entry.text);
    if (fate.kind === "redeliver") {
      const cancel = this.#options.clock.setTimer(fate.delayMs, () => {
        consumer.held.delete(entry);
        topic.ready.set(--topic.head, entry);
        this.#pump(topic);
      });
      consumer.held.set(entry, cancel);
    }
    this.#pump(topic);
  }
}
