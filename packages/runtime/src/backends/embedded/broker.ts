import { describeError } from "../../errors.ts";
import type { Clock } from "../../ports/clock.ts";
import { PublishError, type Publisher } from "../../ports/messaging.ts";
import type { TopicSummary, Topics } from "../../ports/topics.ts";
import type { Sink } from "../service-host.ts";
import type { Connection } from "./connection.ts";
import type { DatabaseFile } from "./database.ts";
import { deleteMessages, insertMessages, summarizeTopic, topicsWithMessages } from "./message-table.ts";
import { TopicReader } from "./topic-reader.ts";

/** How soon another process's messages are noticed. This process's own are noticed at once. */
const pollMs = 25;
const deletesAtOnceMax = 1000;

export class EmbeddedBroker implements Publisher, Topics {
  readonly #file: DatabaseFile;
  readonly #clock: Clock;
  readonly #readers = new Map<string, TopicReader>();
  #cancelPoll: (() => void) | undefined;
  #dataVersion: number | undefined;

  constructor(file: DatabaseFile, clock: Clock) {
    this.#file = file;
    this.#clock = clock;
  }

  async publish(topic: string, message: string): Promise<void> {
    await this.publishAll(topic, [message]);
  }

  async publishAll(topic: string, messages: readonly string[]): Promise<number[]> {
    try {
      await this.#file.use((sql) => sql.transaction(() => insertMessages(sql, topic, messages)));
    } catch (error) {
      throw new PublishError("refused", describeError(error));
    }
    this.#look(topic);
    return [];
  }

  summarize(topic: string): Promise<TopicSummary> {
    return this.#file.use((sql) => summarizeTopic(sql, topic));
  }

  async purge(topic: string): Promise<number> {
    for (let total = 0; ; ) {
      const count = await this.#file.use((sql) => deleteMessages(sql, topic, deletesAtOnceMax));
      total += count;
      if (count < deletesAtOnceMax) return total;
    }
  }

  /** While there is a consumer, the process stays alive. Returns a function that takes it away. */
  consume(sink: Sink): () => Promise<void> {
    const { topic } = sink.subscription;
    const onDeadLetter = (deadLetterTopic: string): void => this.#look(deadLetterTopic);
    const reader = new TopicReader({ file: this.#file, clock: this.#clock, sink, onDeadLetter });
    if (this.#readers.size === 0) this.#poll();
    this.#readers.set(topic, reader);
    reader.look();
    return async () => {
      await reader.stop();
      this.#readers.delete(topic);
      if (this.#readers.size === 0) this.#cancelPoll?.();
    };
  }

  #look(topic: string): void {
    this.#readers.get(topic)?.look();
  }

  #poll(): void {
    this.#cancelPoll = this.#clock.setTimer(pollMs, () => {
      this.#poll();
      this.#file.use((sql) => this.#noticeOtherProcesses(sql)).catch(() => (this.#dataVersion = undefined));
    });
  }

  /** Costs nothing for a reader whose topic is empty. */
  #noticeOtherProcesses(sql: Connection): void {
    // It changes only when another connection commits.
    const dataVersion = sql.rows<{ data_version: number }>("PRAGMA data_version")[0]?.data_version;
    if (dataVersion === this.#dataVersion) return;
    this.#dataVersion = dataVersion;
    for (const topic of topicsWithMessages(sql)) this.#look(topic);
  }
}
