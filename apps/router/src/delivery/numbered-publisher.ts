import {
  type Backend,
  describeError,
  PublishError,
  type Publisher,
  type PublishOptions,
  randomToken,
} from "@drasi-agent-router/runtime";
import type { Rule } from "../rules/rule.ts";
import { cloudEventOf } from "./cloud-event.ts";

export interface Call {
  readonly inbox: string;
  readonly rule: Rule;
  /** When the deliveries were routed. */
  readonly routedAt: number;
  /** For each delivery, what `cloudEventOf` takes. */
  readonly members: readonly string[];
}

export interface CallFailure {
  /** Of the messages that failed. The others are with the broker. */
  readonly indexes: readonly number[];
  readonly code: PublishError["code"];
  /** Safe to log. */
  readonly cause: string;
}

/** Deliveries of one rule, numbered from 1 by one process. It goes on only while the broker confirms every call. */
interface Run {
  readonly token: string;
  /** When its first delivery was routed. */
  readonly startedAt: number;
  /** The last number that was given out, and the last that the broker is known to have. */
  issued: number;
  confirmed: number;
}

/**
 * Numbers each delivery as it is published, so that an agent can tell which never came. It stores nothing.
 *
 * A failed call may have landed in part, and its deliveries are sent again under new numbers. So each delivery also says
 * how far its run was confirmed before its own call, and an agent never reports a later number as missing.
 */
export class NumberedPublisher {
  readonly #publisher: Publisher;
  readonly #options: PublishOptions;
  readonly #processToken: string;
  readonly #runs = new WeakMap<Rule, Run>();
  #runCount = 0;

  constructor({ publisher, random }: Pick<Backend, "publisher" | "random">, options: PublishOptions) {
    this.#publisher = publisher;
    this.#options = options;
    this.#processToken = randomToken(random).slice(8);
  }

  /** Resolves with nothing if the broker has every delivery. Never rejects. */
  async publish({ inbox, rule, routedAt, members }: Call): Promise<CallFailure | undefined> {
    const run = this.#runFor(rule, routedAt);
    // JetStream drops a repeated `id`, so a copy with a new number needs a new `id` too, or that number would never come.
    const id = `${run.token}-`;
    const attribute = `,"drasidelivery":"${run.token}-${run.startedAt}-${run.confirmed}-`;
    const messages = members.map((text) => cloudEventOf(id + ++run.issued, `${attribute}${run.issued}"${text}`));
    const failure = await this.#send(inbox, messages);
    if (!failure) run.confirmed = run.issued;
    return failure;
  }

  /** A redriven dead letter gets no number, since it is sent out of order. */
  publishUnnumbered(inbox: string, message: string): Promise<CallFailure | undefined> {
    return this.#send(inbox, [message]);
  }

  /** Starts a new run if the last call failed or is still unanswered. */
  #runFor(rule: Rule, routedAt: number): Run {
    const latest = this.#runs.get(rule);
    if (latest && latest.confirmed === latest.issued) return latest;
    const token = this.#processToken + (this.#runCount++).toString(16);
    const run = { token, startedAt: Math.max(0, Math.floor(routedAt)), issued: 0, confirmed: 0 };
    this.#runs.set(rule, run);
    return run;
  }

  async #send(inbox: string, messages: readonly string[]): Promise<CallFailure | undefined> {
    try {
      if (messages.length === 1) {
        await this.#publisher.publish(inbox, messages[0] as string, this.#options);
        return undefined;
      }
      const indexes = await this.#publisher.publishAll(inbox, messages, this.#options);
      if (indexes.length === 0) return undefined;
      const cause = `The broker refused ${indexes.length} of ${messages.length} messages.`;
      return { indexes, code: "refused", cause };
    } catch (error) {
      const code = error instanceof PublishError ? error.code : "refused";
      return { indexes: Array.from(messages.keys()), code, cause: describeError(error) };
    }
  }
}
