import { hash } from "node:crypto";
import { routerDeadLetterTopic } from "@drasi-agent-router/contracts";
import { identifyMessage, intakeLimits, type Outcome, type Refusal } from "@drasi-agent-router/reaction";
import {
  type Clock,
  type DeadLetters,
  type Disposition,
  describeError,
  type Logger,
  type Subscription,
  sleep,
} from "@drasi-agent-router/runtime";
import type { Decisions } from "../admin/decisions.ts";

export interface DroppedEventsParts {
  readonly routerId: string;
  readonly broker: string | undefined;
  readonly deadLetters: DeadLetters;
  readonly decisions: Decisions;
  readonly clock: Clock;
  readonly log: Logger;
  /** Takes a message in as its query's own route would. A dry run only checks it. */
  readonly route: (queryId: string | undefined, body: Buffer, options?: { dryRun?: boolean }) => Promise<Outcome>;
}

/** A refusal is quick, so a longer message is recorded only when the broker's copy arrives. */
const recordAtOnceBytesMax = 256 * 1024;
const intakesMax = 3;
const intakeDelayMs = 1_000;

/** Packed events that were refused, or that the broker gave up on: each becomes a dead letter, or is routed after all. */
export class DroppedEvents {
  readonly #parts: DroppedEventsParts;

  constructor(parts: DroppedEventsParts) {
    this.#parts = parts;
  }

  /** Never rejects: the broker's dead-letter topic has the message too. `body` is missing if it was too long to hold. */
  async refused(queryId: string | undefined, refusal: Refusal, body: Buffer | undefined): Promise<void> {
    const { reason, detail, sequence } = refusal;
    this.#parts.log.warn({ queryId, sequence, reason, detail }, "Dropped a packed event.");
    this.#parts.decisions.note({ kind: "dropped", queryId, reason });
    if (body && body.length > recordAtOnceBytesMax) return;
    await this.#record({ queryId: queryId ?? (body && identifyMessage(body).queryId), reason, detail }, body);
  }

  subscription(): Subscription {
    return {
      broker: this.#parts.broker,
      topic: routerDeadLetterTopic(this.#parts.routerId),
      route: "/_drasi/dead-letters",
      bodyBytesMax: intakeLimits.eventBytesMax,
      handle: ({ body }) => this.#takeInAgain(body),
    };
  }

  async #takeInAgain(body: Buffer): Promise<Disposition> {
    const { clock, log } = this.#parts;
    const { queryId } = identifyMessage(body);
    for (let intakes = 1; ; intakes++) {
      const outcome = await this.#parts.route(queryId, body);
      if (outcome.kind === "handled") {
        log.warn({ queryId }, "Routed a packed event that the broker had given up on. It may be out of order.");
        return "accept";
      }
      if (outcome.kind === "refused")
        return this.#record({ queryId, reason: outcome.reason, detail: outcome.detail }, body);
      if (intakes === intakesMax) {
        this.#parts.decisions.note({ kind: "dropped", queryId, reason: outcome.reason });
        return this.#record(
          { queryId, reason: outcome.reason, detail: "The broker gave up on it, and so did we." },
          body,
        );
      }
      await sleep(clock, intakeDelayMs);
    }
  }

  async #record(
    letter: { queryId: string | undefined; reason: string; detail: string },
    body: Buffer | undefined,
  ): Promise<Disposition> {
    const mergeId = body && `${letter.reason}:${identifyMessage(body).id ?? hash("sha256", body)}`;
    try {
      await this.#parts.deadLetters.record([{ ...letter, mergeId, original: body ?? "" }]);
      return "accept";
    } catch (error) {
      this.#parts.log.error({ reason: letter.reason, cause: describeError(error) }, "Could not record a dead letter.");
      return "retry";
    }
  }
}
