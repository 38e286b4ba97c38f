import { describeError } from "../../errors.ts";
import { PublishError, type Publisher } from "../../ports/messaging.ts";
import type { Inlet } from "../tenants.ts";
import type { DatabaseFile } from "./database.ts";
import { TopicReader } from "./topic-reader.ts";

/** How soon another process's messages are noticed. This process's own are noticed at once. */
const pollMs = 25;

export class EmbeddedBroker implements Publisher {
  readonly #file: DatabaseFile;
  readonly #readers = new Map<string, TopicReader>();
  #poll: NodeJS.Timeout | undefined;
  #dataVersion: number | undefined;

  constructor(file: DatabaseFile) {
    this.#file = file;
  }

  async publish(topic: string, message: string): Promise<void> {
    await this.publishAll(topic, [message]);
  }

  async publishAll(topic: string, messages: readonly string[]): Promise<number[]> {
    try {
      await this.#file.use((sql) =>
        sql.transaction(() => {
          for (const message of messages) sql.run("INSERT INTO messages (topic, body) VALUES (?, ?)", topic, message);
        }),
      );
    } catch (error) {
      throw new PublishError("refused", describeError(error));
    }
    this.#readers.get(topic)?.look();
    return [];
  }

  /** While there is a consumer, the process stays alive. Returns a function that takes it away. */
  consume(inlet: Inlet): () => Promise<void> {
    const { topic } = inlet.subscription;
    const reader = new TopicReader(this.#file, inlet, (deadLetters) => this.#readers.get(deadLetters)?.look());
    this.#readers.set(topic, reader);
    this.#poll ??= setInterval(() => this.#tick(), pollMs);
    reader.look();
    return async () => {
      await reader.stop();
      this.#readers.delete(topic);
      if (this.#readers.size > 0) return;
      clearInterval(this.#poll);
      this.#poll = undefined;
    };
  }

  #tick(): void {
    const ticked = this.#file.use((sql) => {
      // It changes only when another connection commits.
      const dataVersion = sql.rows<{ data_version: number }>("PRAGMA data_version")[0]?.data_version;
      for (const reader of this.#readers.values()) {
        reader.tick(sql);
        if (dataVersion !== this.#dataVersion) reader.look();
      }
      this.#dataVersion = dataVersion;
    });
    ticked.catch(() => (this.#dataVersion = undefined));
  }
}
