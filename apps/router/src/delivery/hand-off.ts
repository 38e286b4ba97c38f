import { backoffMs, type Backend, describeError, type Logger, sleep } from "@drasi-agent-router/runtime";
import type { InboxBatch } from "../envelopes.ts";
import type { Decisions } from "../operations/decisions.ts";
import { subscriberKey } from "../rules/rule.ts";
import { charactersPerCallMax, inCalls, publishCall } from "./calls.ts";
import type { Outboxes } from "./outboxes.ts";
import { Slots } from "./slots.ts";

/** Which of a batch's messages the broker has yet to take: these, and all from a position on. */
interface Remainder {
  readonly failed: ReadonlySet<number>;
  readonly from: number;
}

export interface HandOffParts {
  readonly backend: Pick<Backend, "publisher" | "clock" | "random">;
  readonly outboxes: Outboxes;
  readonly publishTimeoutMs: number;
  readonly decisions: Decisions;
  readonly log: Logger;
}

const everything: Remainder = { failed: new Set(), from: 0 };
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
   * Resolves with whether all of a batch is safe elsewhere, so that its event may be acknowledged. Never rejects.
   * Batches for one inbox and query go out in the order of the calls.
   */
  async handOn(batch: InboxBatch): Promise<boolean> {
    const key = batch.inbox + batch.rule.queryId;
    const sent = this.#latest.get(key)?.then(() => this.#place(batch)) ?? this.#place(batch);
    this.#latest.set(key, sent);
    const isSafe = await sent;
    if (this.#latest.get(key) === sent) this.#latest.delete(key);
    return isSafe;
  }

  async #place(batch: InboxBatch): Promise<boolean> {
    const { backend, outboxes, log } = this.#parts;
    const weight = 1 + Math.floor(Math.min(batch.characters, charactersPerCallMax) / charactersPerSlot);
    let giveUpAt: number | undefined;
    let left: Remainder | undefined = everything;
    for (let tries = 1; ; tries++) {
      const outbox = outboxes.find(batch.inbox);
      // The breaker: while an outbox holds anything, later deliveries queue behind it and the inbox is not called.
      if (!outbox || (await outbox.isClear())) left = await this.#publish(batch, left, weight);
      if (!left) return true;
      giveUpAt ??= backend.clock.now() + holdMs;
      try {
        const calls = inCalls(pick(batch, left));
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

  async #publish(batch: InboxBatch, left: Remainder, weight: number): Promise<Remainder | undefined> {
    const timedOutBefore = this.#slotsTimedOut;
    const turn = this.#publishing.take(weight);
    if (turn) await turn;
    try {
      // So many inboxes hang that waiting for each in turn would take timeout after timeout. Outboxes sort them out.
      if (this.#slotsTimedOut - timedOutBefore >= slotCount / 2) return left;
      let done = 0;
      for (const call of inCalls(left === everything ? batch.messages() : pick(batch, left))) {
        const failure = await publishCall(this.#parts.backend.publisher, batch.inbox, call, this.#options);
        if (failure) {
          if (failure.code === "timeout") this.#slotsTimedOut += weight;
          this.#parts.decisions.note({
            kind: "publish_failed",
            subscriber: batch.rule.subscriber,
            reason: failure.code,
          });
          this.#parts.log.warn({ ...about(batch), cause: failure.cause }, "An inbox did not take its deliveries.");
          if (left !== everything) return left;
          return { failed: new Set(failure.indexes.map((index) => done + index)), from: done + call.length };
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
function* pick(batch: InboxBatch, { failed, from }: Remainder): Generator<string> {
  let position = 0;
  for (const message of batch.messages()) {
    if (position >= from || failed.has(position)) yield message;
    position++;
  }
}

function about({ rule, inbox }: InboxBatch): Record<string, string> {
  return { queryId: rule.queryId, subscriber: subscriberKey(rule.subscriber), inbox };
}
