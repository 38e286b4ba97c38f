import { CodedError } from "../errors.ts";

/** What becomes of a message: acknowledged, delivered again later, or sent to the dead-letter topic. */
export type Disposition = "accept" | "retry" | "reject";

export interface Message {
  /** A whole CloudEvent as JSON, or whatever else was sent. */
  readonly body: Buffer;
}

export interface Subscription {
  /** The broker to listen on, if not the backend's own. Backends with one broker ignore it. */
  readonly broker?: string | undefined;
  readonly topic: string;
  /** Takes what is rejected, and what the broker gives up retrying. */
  readonly deadLetterTopic?: string | undefined;
  /** The percent-encoded path at which a backend that listens takes this topic's messages. */
  readonly route: string;
  /** A longer message is rejected without being held in memory. */
  readonly bodyBytesMax: number;
  /**
   * Its messages may wait a few milliseconds for others, to come in one call. Only a message's own bytes may then make
   * `handle` reject it: Dapr dead-letters the wrong message if one is rejected on the retry of a part of its call.
   */
  readonly isBatchable?: boolean | undefined;
  /** Gets only what came through the broker. May be called concurrently and more than once for a message. A throw counts as `retry`. */
  handle(message: Message): Promise<Disposition>;
  /** Told of each message that was rejected for its length. */
  onOversize?(): void;
}

export interface PublishOptions {
  /** The broker to publish to, if not the backend's own. */
  readonly broker?: string | undefined;
  /** The call rejects with `timeout` after this long. */
  readonly timeoutMs: number;
}

export type PublishFailure = "refused" | "too_large" | "timeout" | "unreachable";

/** The message never holds text from the broker, which may quote what was sent. */
export class PublishError extends CodedError<PublishFailure> {}

/** Messages are whole CloudEvents as JSON text, and arrive byte for byte. */
export interface Publisher {
  /** Resolves once the broker has the message. After a `PublishError` it may still arrive. */
  publish(topic: string, message: string, options: PublishOptions): Promise<void>;
  /**
   * Publishes in any order, in one call where the broker can. Resolves with the indexes of the messages that failed;
   * a `PublishError` means that all did. A failed message may still arrive.
   */
  publishAll(topic: string, messages: readonly string[], options: PublishOptions): Promise<number[]>;
}
