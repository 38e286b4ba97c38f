import { PublishError, type Publisher, type PublishOptions } from "../../ports/messaging.ts";
import type { GrpcBulk } from "./grpc-bulk.ts";
import { ShortPosts, shortPostCharactersMax } from "./short-posts.ts";
import { bodyOf, describeAnswer, type SidecarAnswer, SidecarConnections, type SidecarError } from "./sidecar.ts";

/** For one `publishAll` without bulk. */
const singlesInFlightMax = 64;
/** A sidecar must parse a bulk call's text, which past about this mean length costs it more than a call each. */
const bulkMeanCharactersMax = 16 * 1024;

/** Dapr has no code for this, only the words of each broker's client: NATS, Redis, then Kafka's two. */
const brokerSizeRefusal =
  /maximum payload exceeded|message size exceeds maximum|invalid bulk length|message was too large|larger than configured/i;

/** Publishes raw, because the sidecar would otherwise parse each message and write it out again. */
export class DaprPublisher implements Publisher {
  readonly #sidecar: SidecarConnections;
  readonly #shortPosts: ShortPosts;
  readonly #broker: string;
  readonly #bulk: boolean | GrpcBulk;

  constructor(
    sidecar: { origin: string; headers: Readonly<Record<string, string>> },
    broker: string,
    bulk: boolean | GrpcBulk,
  ) {
    this.#sidecar = new SidecarConnections(sidecar.origin, sidecar.headers);
    this.#shortPosts = new ShortPosts(sidecar.origin, sidecar.headers);
    this.#broker = broker;
    this.#bulk = bulk;
  }

  publish(topic: string, message: string, options: PublishOptions): Promise<void> {
    const path = this.#path("/v1.0/publish", topic, options);
    const answered =
      message.length <= shortPostCharactersMax
        ? this.#shortPosts.send(path, message, options.timeoutMs)
        : this.#sidecar.send({ method: "POST", path, body: message }, options.timeoutMs);
    return answered.then((answer) => {
      if (answer.status >= 300) throw this.#refusal(answer, options);
    }, throwAsPublishError);
  }

  async publishAll(topic: string, messages: readonly string[], options: PublishOptions): Promise<number[]> {
    if (!this.#bulk || !gainsFromBulk(messages)) return this.#publishEach(topic, messages, options);
    if (this.#bulk !== true) {
      await this.#bulk.send({ broker: options.broker ?? this.#broker, topic, messages, timeoutMs: options.timeoutMs });
      return [];
    }
    // As JSON entries, numbers would be rounded.
    const entries = messages.map((event, index) => ({ entryId: `${index}`, event, contentType: "text/plain" }));
    const path = this.#path("/v1.0-alpha1/publish/bulk", topic, options);
    const request = { method: "POST", path, body: JSON.stringify(entries) } as const;
    const answer = await this.#sidecar.send(request, options.timeoutMs).catch(throwAsPublishError);
    if (answer.status < 300) return [];
    const failed = failedIndexes(answer, messages.length);
    if (!failed) throw this.#refusal(answer, options);
    return failed;
  }

  /** Lets calls in flight finish. A later call connects again. */
  close(): Promise<void> {
    this.#shortPosts.close();
    if (typeof this.#bulk === "object") this.#bulk.close();
    return this.#sidecar.close();
  }

  async #publishEach(topic: string, messages: readonly string[], options: PublishOptions): Promise<number[]> {
    const deadlineMs = performance.now() + options.timeoutMs;
    const waiting = messages.entries();
    const failed: number[] = [];
    let firstError: unknown;
    const work = async (): Promise<void> => {
      for (const [index, message] of waiting) {
        const timeoutMs = Math.ceil(deadlineMs - performance.now());
        try {
          if (timeoutMs <= 0) throw new PublishError("timeout", `Publishing took over ${options.timeoutMs} ms.`);
          await this.publish(topic, message, { broker: options.broker, timeoutMs });
        } catch (error) {
          firstError ??= error;
          failed.push(index);
        }
      }
    };
    await Promise.all(messages.slice(0, singlesInFlightMax).map(work));
    if (firstError && failed.length === messages.length) throw firstError;
    return failed.sort((a, b) => a - b);
  }

  #path(api: string, topic: string, { broker = this.#broker }: PublishOptions): string {
    return `${api}/${encodeURIComponent(broker)}/${encodeURIComponent(topic)}?metadata.rawPayload=true`;
  }

  #refusal(answer: SidecarAnswer, { broker = this.#broker }: PublishOptions): PublishError {
    if (answer.status === 413 || (answer.status === 400 && bodyOf(answer).includes("stream too large"))) {
      return new PublishError("too_large", "The message is over the Dapr sidecar's --max-body-size.");
    }
    if (brokerSizeRefusal.test(bodyOf(answer))) {
      return new PublishError("too_large", `The message is too large for the broker ${JSON.stringify(broker)}.`);
    }
    return new PublishError("refused", `The broker ${JSON.stringify(broker)} refused (${describeAnswer(answer)}).`);
  }
}

function gainsFromBulk(messages: readonly string[]): boolean {
  const characters = messages.reduce((sum, message) => sum + message.length, 0);
  return messages.length > 1 && characters <= messages.length * bulkMeanCharactersMax;
}

function throwAsPublishError(error: SidecarError): never {
  throw new PublishError(error.code, error.message);
}

/** Without a list that makes sense, nothing is known to have been published. */
function failedIndexes(answer: SidecarAnswer, count: number): number[] | undefined {
  try {
    const { failedEntries } = JSON.parse(bodyOf(answer)) as { failedEntries: { entryId: string }[] };
    const indexes = [...new Set(failedEntries.map(({ entryId }) => Number.parseInt(entryId, 10)))];
    const isPartial = indexes.length > 0 && indexes.length < count && indexes.every((i) => i >= 0 && i < count);
    return isPartial ? indexes.sort((a, b) => a - b) : undefined;
  } catch {
    return undefined;
  }
}
