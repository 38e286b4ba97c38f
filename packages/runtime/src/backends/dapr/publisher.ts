import pLimit from "p-limit";
import { z } from "zod";
import { PublishError, type Publisher, type PublishOptions } from "../../ports/messaging.ts";
import { type BrokerTraits, BrokerTypes } from "./broker-traits.ts";
import type { BulkRequest, GrpcBulk } from "./grpc-bulk.ts";
import {
  describeAnswer,
  errorCodeOf,
  jsonOf,
  type SidecarAnswer,
  SidecarConnections,
  type SidecarError,
} from "./sidecar.ts";

/** For one `publishAll` without bulk. */
const singlesInFlightMax = 64;
/** A sidecar must parse a bulk call's text, which past about this mean length costs it more than a call each. */
const bulkMeanCharactersMax = 16 * 1024;
/** More than what a broker adds to a message and counts toward its limits: an ID, the key and other headers. */
const envelopeBytes = 512;

const failedEntriesSchema = z.object({ failedEntries: z.array(z.object({ entryId: z.string() })) });

/** Where one `publishAll` sends its messages, and how long it has left. */
interface Target {
  readonly broker: string;
  readonly topic: string;
  /** Throws a `PublishError` once there is none. */
  readonly remainingMs: () => number;
}

/**
 * Publishes raw, because the sidecar would otherwise parse each message and write it out again. The topic is also
 * the partition key, so a broker with partitions keeps a topic's messages in one of them, and in order.
 */
export class DaprPublisher implements Publisher {
  readonly #sidecar: SidecarConnections;
  readonly #brokerTypes: BrokerTypes;
  readonly #broker: string;
  readonly #bulk: boolean | GrpcBulk;
  readonly #messageBytesMax: number | undefined;

  constructor(
    sidecar: { origin: string; headers: Readonly<Record<string, string>> },
    broker: string,
    bulk: boolean | GrpcBulk,
    /** The broker's limit, if it is not the usual one for its type. */
    messageBytesMax?: number,
  ) {
    this.#sidecar = new SidecarConnections(sidecar.origin, sidecar.headers);
    this.#brokerTypes = new BrokerTypes(this.#sidecar);
    this.#broker = broker;
    this.#bulk = bulk;
    this.#messageBytesMax = messageBytesMax;
  }

  async publish(topic: string, message: string, { broker = this.#broker, timeoutMs }: PublishOptions): Promise<void> {
    const request = { method: "POST", path: pathOf("/v1.0/publish", broker, topic), body: message } as const;
    const answer = await this.#sidecar.send(request, timeoutMs).catch(throwAsPublishError);
    if (answer.status < 300) return;
    if (errorCodeOf(answer) === "ERR_PUBSUB_PUBLISH_MESSAGE") await this.#assertFits(message, broker, timeoutMs);
    throw refusal(answer, broker);
  }

  async publishAll(topic: string, messages: readonly string[], options: PublishOptions): Promise<number[]> {
    const target = targetOf(options.broker ?? this.#broker, topic, options.timeoutMs);
    if (!this.#bulk || !gainsFromBulk(messages)) return this.#publishEach(target, messages);
    const traits = await this.#brokerTypes.traitsOf(target.broker, options.timeoutMs).catch(throwAsPublishError);
    let done = 0;
    for (const part of splitByBytes(messages, traits.bulkBytesMax)) {
      const failed = await this.#publishPart(target, part, traits).catch((error: unknown) => {
        if (done === 0) throw error;
        return Array.from(part.keys());
      });
      if (failed.length > 0) {
        // Later parts are not sent, since they would overtake what failed.
        const unsent = Array.from(messages.keys()).slice(done + part.length);
        return [...failed.map((index) => done + index), ...unsent];
      }
      done += part.length;
    }
    return [];
  }

  /** Lets calls in flight finish. A later call connects again. */
  close(): Promise<void> {
    if (typeof this.#bulk === "object") this.#bulk.close();
    return this.#sidecar.close();
  }

  /** Dapr gives every refusal by a broker the same code, so only the message's size can show that as the cause. */
  async #assertFits(message: string, broker: string, timeoutMs: number): Promise<void> {
    const bytesMax =
      this.#messageBytesMax ??
      (await this.#brokerTypes.traitsOf(broker, timeoutMs).catch(throwAsPublishError)).messageBytesMax;
    if (bytesMax === undefined || Buffer.byteLength(message) + envelopeBytes <= bytesMax) return;
    const limit = `whose limit is taken to be ${bytesMax} bytes`;
    throw new PublishError("too_large", `The message is too large for the broker ${JSON.stringify(broker)}, ${limit}.`);
  }

  async #publishPart(target: Target, messages: readonly string[], traits: BrokerTraits): Promise<number[]> {
    // A message that fills a bulk call may still be within the broker's limit for one message.
    if (messages.length === 1) return this.#publishEach(target, messages);
    const request = bulkRequest(target, messages, traits);
    if (typeof this.#bulk !== "object") return this.#bulkOverHttp(request, target.remainingMs());
    const failedIds = await this.#bulk.send(request, target.remainingMs());
    const failed = failedIds.length === 0 ? [] : partialFailure(failedIds, messages.length);
    if (!failed) throw new PublishError("refused", `The broker ${JSON.stringify(target.broker)} refused.`);
    return failed;
  }

  async #bulkOverHttp({ pubsubName, topic, entries }: BulkRequest, timeoutMs: number): Promise<number[]> {
    const path = pathOf("/v1.0-alpha1/publish/bulk", pubsubName, topic);
    const request = { method: "POST", path, body: JSON.stringify(entries) } as const;
    const answer = await this.#sidecar.send(request, timeoutMs).catch(throwAsPublishError);
    if (answer.status < 300) return [];
    const failedIds = failedEntriesSchema.safeParse(jsonOf(answer)).data?.failedEntries.map(({ entryId }) => entryId);
    const failed = partialFailure(failedIds ?? [], entries.length);
    if (!failed) throw refusal(answer, pubsubName);
    return failed;
  }

  async #publishEach({ broker, topic, remainingMs }: Target, messages: readonly string[]): Promise<number[]> {
    const limit = pLimit(singlesInFlightMax);
    const send = (message: string): Promise<void> => this.publish(topic, message, { broker, timeoutMs: remainingMs() });
    const results = await Promise.allSettled(messages.map((message) => limit(send, message)));
    const failed = results.flatMap(({ status }, index) => (status === "rejected" ? [index] : []));
    if (failed.length === messages.length && results[0]?.status === "rejected") throw results[0].reason;
    return failed;
  }
}

function targetOf(broker: string, topic: string, timeoutMs: number): Target {
  const deadlineMs = performance.now() + timeoutMs;
  function remainingMs(): number {
    const ms = Math.ceil(deadlineMs - performance.now());
    if (ms <= 0) throw new PublishError("timeout", `Publishing took over ${timeoutMs} ms.`);
    return ms;
  }
  return { broker, topic, remainingMs };
}

function pathOf(api: string, broker: string, topic: string): string {
  const name = encodeURIComponent(topic);
  return `${api}/${encodeURIComponent(broker)}/${name}?metadata.rawPayload=true&metadata.partitionKey=${name}`;
}

function bulkRequest({ broker, topic }: Target, messages: readonly string[], traits: BrokerTraits): BulkRequest {
  const metadata = traits.readsKeyFromEntries ? { partitionKey: topic } : undefined;
  // As JSON entries, numbers would be rounded.
  const entries = messages.map((event, index) => ({ entryId: `${index}`, event, contentType: "text/plain", metadata }));
  return { pubsubName: broker, topic, entries, metadata: { rawPayload: "true", partitionKey: topic } };
}

function gainsFromBulk(messages: readonly string[]): boolean {
  const characters = messages.reduce((sum, message) => sum + message.length, 0);
  return messages.length > 1 && characters <= messages.length * bulkMeanCharactersMax;
}

/** Consecutive parts, each within the limit or else of one message. */
function splitByBytes(messages: readonly string[], bytesMax: number | undefined): (readonly string[])[] {
  if (bytesMax === undefined) return [messages];
  const parts: string[][] = [];
  let room = 0;
  for (const message of messages) {
    const bytes = Buffer.byteLength(message) + envelopeBytes;
    if (bytes > room) {
      parts.push([]);
      room = bytesMax;
    }
    parts.at(-1)?.push(message);
    room -= bytes;
  }
  return parts;
}

/** The indexes that failed. Without a list that makes sense, nothing is known to have been published. */
function partialFailure(entryIds: readonly string[], count: number): number[] | undefined {
  const indexes = [...new Set(entryIds.map((entryId) => Number.parseInt(entryId, 10)))];
  const isPartial = indexes.length > 0 && indexes.length < count && indexes.every((i) => i >= 0 && i < count);
  return isPartial ? indexes.sort((a, b) => a - b) : undefined;
}

function refusal(answer: SidecarAnswer, broker: string): PublishError {
  // Dapr's API gives each of its own refusals a code. A 400 without one is from the reading of the body before it.
  if (answer.status === 413 || (answer.status === 400 && errorCodeOf(answer) === undefined)) {
    return new PublishError("too_large", "The message is over the Dapr sidecar's --max-body-size.");
  }
  return new PublishError("refused", `The broker ${JSON.stringify(broker)} refused (${describeAnswer(answer)}).`);
}

function throwAsPublishError(error: SidecarError): never {
  throw new PublishError(error.code, error.message);
}
