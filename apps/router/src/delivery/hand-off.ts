import { backoffMs, type Backend, describeError, type Logger, monotonicMs, sleep } from "@drasi-agent-router/runtime";
import type { InboxBatch } from "../envelopes.ts";
import type { Decisions } from "../operations/decisions.ts";
import { subscriberKey } from "../rules/rule.ts";
import { type CallFailure, callFrom, charactersPerCallMax, inCalls, type Messages, publishCall } from "./calls.ts";
import type { OutboxLimits } from "./outbox-limits.ts";
import type { Outboxes } from "./outboxes.ts";
import { Slots } from "./slots.ts";

export interface HandOffParts {
  readonly backend: Pick<Backend, "publisher" | "clock" | "random">;
  readonly outboxes: Outboxes;
  readonly limits: OutboxLimits;
  readonly decisions: Decisions;
  readonly log: Logger;
}

/** What is known of one packed event's batches. */
interface Tally {
  waiting: number;
  areSafe: boolean;
  resolve(areSafe: boolean): void;
}

/** One batch on its way. It is a record that steps pass along, since a chain of promises for each is much slower. */
interface Errand {
  readonly batch: InboxBatch;
  readonly tally: Tally;
  readonly weight: number;
  /** Those that the broker has yet to take. */
  left: Messages;
  /** The next batch for the same inbox and query, which begins when this one ends. */
  follower: Errand | undefined;
  timedOutBefore: number;
  tries: number;
  giveUpAt: number | undefined;
}

/** A batch takes slots by its largest call's share of this, which bounds memory as well as calls. */
const charactersInFlightMax = 3_400_000;
/** Adding and deleting keys rebuilds a Map's table, and V8's old tables keep errands alive until a full collection. */
const idleLanesMax = 10_000;
/** A `RETRY` sends the event to every inbox again, or straight to the dead-letter topic, so a short outage is sat out. */
const holdMs = 5_000;
const holdBackoff = { initialMs: 100, maxMs: 1_000 };

/** Gets each batch somewhere safe: to its inbox if that takes it, and otherwise to that inbox's outbox. */
export class HandOff {
  readonly #parts: HandOffParts;
  readonly #options: { readonly timeoutMs: number };
  readonly #slotCount: number;
  readonly #publishing: Slots<Errand>;
  readonly #storing: Slots<Errand>;
  /** By lane. */
  readonly #latest = new Map<string, Errand | undefined>();
  /** The slots that have ever been held until a timeout. */
  #slotsTimedOut = 0;

  constructor(parts: HandOffParts) {
    this.#parts = parts;
    this.#options = { timeoutMs: parts.limits.publishTimeoutMs };
    this.#slotCount = parts.limits.publishConcurrency;
    this.#publishing = new Slots(this.#slotCount, (errand) => void this.#publish(errand));
    this.#storing = new Slots(this.#slotCount, (errand) => void this.#store(errand));
  }

  /**
   * Resolves with whether all of an event's batches are safe elsewhere, so that it may be acknowledged. Never rejects.
   * Batches for one inbox and query go out in the order of the calls.
   */
  handOn(batches: readonly InboxBatch[]): Promise<boolean> {
    return new Promise((resolve) => {
      const tally = { waiting: batches.length, areSafe: true, resolve };
      if (batches.length === 0) resolve(true);
      for (const batch of batches) {
        const share = Math.min(batch.characters, charactersPerCallMax) / charactersInFlightMax;
        const errand: Errand = {
          batch,
          tally,
          weight: Math.ceil(share * this.#slotCount),
          left: batch,
          follower: undefined,
          timedOutBefore: 0,
          tries: 0,
          giveUpAt: undefined,
        };
        const leader = this.#latest.get(batch.lane);
        this.#latest.set(batch.lane, errand);
        if (leader) leader.follower = errand;
        else this.#begin(errand);
      }
    });
  }

  /** The breaker: while an outbox holds anything, later deliveries queue behind it and the inbox is not called. */
  #begin(errand: Errand): void {
    const outbox = this.#parts.outboxes.find(errand.batch.inbox);
    if (!outbox) return this.#toInbox(errand);
    void outbox.isClear().then((isClear) => (isClear ? this.#toInbox(errand) : this.#toOutbox(errand)));
  }

  #toInbox(errand: Errand): void {
    errand.timedOutBefore = this.#slotsTimedOut;
    this.#publishing.enter(errand);
  }

  #toOutbox(errand: Errand): void {
    errand.giveUpAt ??= monotonicMs(this.#parts.backend.clock) + holdMs;
    this.#storing.enter(errand);
  }

  async #publish(errand: Errand): Promise<void> {
    const { batch, left } = errand;
    // If so many inboxes hang, waiting for each in turn would take timeout after timeout. Outboxes sort them out.
    let isGoing = this.#slotsTimedOut - errand.timedOutBefore < this.#slotCount / 2;
    for (let done = 0; isGoing && done < left.count; ) {
      const call = callFrom(left, done);
      const failure = await publishCall(this.#parts.backend.publisher, batch.inbox, call, this.#options);
      if (failure) {
        this.#noteFailure(errand, failure);
        errand.left = remainder(left, done, call.length, failure.indexes);
        isGoing = false;
      }
      done += call.length;
    }
    this.#publishing.leave(errand);
    if (isGoing) this.#end(errand, true);
    else this.#toOutbox(errand);
  }

  #noteFailure({ batch, weight }: Errand, { code, cause }: CallFailure): void {
    if (code === "timeout") this.#slotsTimedOut += weight;
    this.#parts.decisions.note({ kind: "publish_failed", subscriber: batch.rule.subscriber, reason: code });
    this.#parts.log.warn({ ...about(batch), cause }, "An inbox did not take its deliveries.");
  }

  async #store(errand: Errand): Promise<void> {
    const { backend, outboxes, log } = this.#parts;
    const { batch, left, giveUpAt = 0 } = errand;
    try {
      await outboxes.of(batch.inbox, batch.rule.subscriber).hold(inCalls(left));
    } catch (error) {
      this.#storing.leave(errand);
      if (monotonicMs(backend.clock) >= giveUpAt) {
        log.error({ ...about(batch), cause: describeError(error) }, "Could not put deliveries in an outbox.");
        return this.#end(errand, false);
      }
      await sleep(backend.clock, backoffMs(holdBackoff, ++errand.tries, backend.random));
      return this.#begin(errand);
    }
    this.#storing.leave(errand);
    this.#end(errand, true);
  }

  #end({ batch, tally, follower }: Errand, isSafe: boolean): void {
    if (follower) this.#begin(follower);
    else if (this.#latest.size > idleLanesMax) this.#latest.delete(batch.lane);
    else this.#latest.set(batch.lane, undefined);
    tally.areSafe &&= isSafe;
    if (--tally.waiting === 0) tally.resolve(tally.areSafe);
  }
}

/** Messages are made again rather than kept, so that a thousand failing inboxes do not each hold a copy of an event. */
function remainder(messages: Messages, callStart: number, callLength: number, failed: readonly number[]): Messages {
  return {
    count: failed.length + messages.count - callStart - callLength,
    at: (index) => messages.at(callStart + (failed[index] ?? callLength + index - failed.length)),
  };
}

function about({ rule, inbox }: InboxBatch): Record<string, string> {
  return { queryId: rule.queryId, subscriber: subscriberKey(rule.subscriber), inbox };
}
