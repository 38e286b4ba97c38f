import { backoffMs, type Backend, describeError, type Logger, sleep } from "@drasi-agent-router/runtime";
import type { InboxBatch } from "../envelopes.ts";
import type { Decisions } from "../operations/decisions.ts";
import { subscriberKey } from "../rules/rule.ts";
import { callFrom, charactersPerCallMax, inCalls, type Messages, publishCall } from "./calls.ts";
import type { Outboxes } from "./outboxes.ts";
import { Slots } from "./slots.ts";

export interface HandOffParts {
  readonly backend: Pick<Backend, "publisher" | "clock" | "random">;
  readonly outboxes: Outboxes;
  readonly publishTimeoutMs: number;
  readonly decisions: Decisions;
  readonly log: Logger;
}

const slotCount = 64;
/** A batch takes one more slot for each of these in its largest call, which bounds memory as well as calls. */
const charactersPerSlot = 48 * 1024;
/** A `RETRY` sends the event to every inbox again, or straight to the dead-letter topic, so a short outage is sat out. */
const holdMs = 5_000;
const holdBackoff = { initialMs: 100, maxMs: 1_000 };

/** Gets each batch somewhere safe: to its inbox if that takes it, and otherwise to that inbox's outbox. */
export class HandOff {
  readonly #parts: HandOffParts;
  readonly #options: { readonly timeoutMs: number };
  readonly #publishing = new Slots(slotCount);
  readonly #storing = new Slots(slotCount);
  readonly #latest = new Map<string, Promise<boolean>>();
  /** The slots that have ever been held until a timeout. */
  #slotsTimedOut = 0;

  constructor(parts: HandOffParts) {
    this.#parts = parts;
    this.#options = { timeoutMs: parts.publishTimeoutMs };
  }

  /**
   * Resolves with whether all of an event's batches are safe elsewhere, so that it may be acknowledged. Never rejects.
   * Batches for one inbox and query go out in the order of the calls.
   */
  handOn(batches: readonly InboxBatch[]): Promise<boolean> {
    return new Promise((resolve, reject) => {
      let waiting = batches.length;
      let areSafe = true;
      if (waiting === 0) resolve(areSafe);
      for (const batch of batches) {
        const placed = this.#latest.get(batch.lane)?.then(() => this.#place(batch)) ?? this.#place(batch);
        this.#latest.set(batch.lane, placed);
        placed.then((isSafe) => {
          if (this.#latest.get(batch.lane) === placed) this.#latest.delete(batch.lane);
          areSafe &&= isSafe;
          if (--waiting === 0) resolve(areSafe);
        }, reject);
      }
    });
  }

  async #place(batch: InboxBatch): Promise<boolean> {
    const { backend, outboxes, log } = this.#parts;
    const weight = 1 + Math.floor(Math.min(batch.characters, charactersPerCallMax) / charactersPerSlot);
    let giveUpAt: number | undefined;
    let left: Messages | undefined = batch;
    for (let tries = 1; ; tries++) {
      const outbox = outboxes.find(batch.inbox);
      // The breaker: while an outbox holds anything, later deliveries queue behind it and the inbox is not called.
      if (!outbox || (await outbox.isClear())) left = await this.#publish(batch, left, weight);
      if (!left) return true;
      giveUpAt ??= backend.clock.now() + holdMs;
      try {
        const calls = inCalls(left);
        await this.#storing.run(weight, () => outboxes.of(batch.inbox, batch.rule.subscriber).hold(calls));
        return true;
      } catch (error) {
        if (backend.clock.now() >= giveUpAt) {
          log.error({ ...about(batch), cause: describeError(error) }, "Could not put deliveries in an outbox.");
          return false;
        }
        await sleep(backend.clock, backoffMs(holdBackoff, tries, backend.random));
      }
    }
  }

  /** Resolves with those that the broker has yet to take, if any. */
  async #publish(batch: InboxBatch, left: Messages, weight: number): Promise<Messages | undefined> {
    const timedOutBefore = this.#slotsTimedOut;
    const turn = this.#publishing.take(weight);
    if (turn) await turn;
    try {
      // So many inboxes hang that waiting for each in turn would take timeout after timeout. Outboxes sort them out.
      if (this.#slotsTimedOut - timedOutBefore >= slotCount / 2) return left;
      for (let done = 0; done < left.count; ) {
        const call = callFrom(left, done);
        const failure = await publishCall(this.#parts.backend.publisher, batch.inbox, call, this.#options);
        if (failure) {
          if (failure.code === "timeout") this.#slotsTimedOut += weight;
          this.#parts.decisions.note({
            kind: "publish_failed",
            subscriber: batch.rule.subscriber,
            reason: failure.code,
          });
          this.#parts.log.warn({ ...about(batch), cause: failure.cause }, "An inbox did not take its deliveries.");
          const failed = failure.indexes.map((index) => done + index);
          return remainder(left, failed, done + call.length);
        }
        done += call.length;
      }
      return undefined;
    } finally {
      this.#publishing.give(weight);
    }
  }
}

/** Messages are made again rather than kept, so that a thousand failing inboxes do not each hold a copy of an event. */
function remainder(messages: Messages, failed: readonly number[], from: number): Messages {
  return {
    count: failed.length + messages.count - from,
    at: (index) => messages.at(failed[index] ?? from + index - failed.length),
  };
}

function about({ rule, inbox }: InboxBatch): Record<string, string> {
  return { queryId: rule.queryId, subscriber: subscriberKey(rule.subscriber), inbox };
}
