import {
  type Backend,
  backoffMs,
  describeError,
  KeyedTurns,
  type Logger,
  monotonicMs,
  sleep,
} from "@drasi-agent-router/runtime";
import pLimit, { type LimitFunction } from "p-limit";
import type { InboxBatch } from "../envelopes.ts";
import type { Decisions } from "../admin/decisions.ts";
import { subscriberKey } from "../rules/rule.ts";
import { inCalls } from "./calls.ts";
import type { HeldDelivery } from "./held-delivery.ts";
import type { NumberedPublisher } from "./numbered-publisher.ts";
import type { Outboxes } from "./outboxes.ts";

export interface DispatcherParts {
  readonly backend: Pick<Backend, "clock" | "random">;
  readonly publisher: NumberedPublisher;
  readonly outboxes: Outboxes;
  /** Calls to the broker at once, and writes to outboxes at once. */
  readonly concurrency: number;
  readonly decisions: Decisions;
  readonly log: Logger;
}

/** One batch on its way. Deliveries are made again from their indexes, so that no inbox holds a copy of an event. */
interface PublishJob {
  readonly batch: InboxBatch;
  /** Still to be published are the deliveries that the broker refused, and all from `next` on. */
  refused: readonly number[];
  next: number;
}

/** A call has up to a million characters. Only a few of the large batches run at once, which bounds memory. */
const largeBatch = { charactersMin: 250_000, atOnceMax: 4 };
/** A `RETRY` sends the event to every inbox again, or straight to the dead-letter topic, so retry here first. */
const holdMs = 5_000;
const holdBackoff = { initialMs: 100, maxMs: 1_000 };

/** Runs a bounded number of batches at once. */
class BatchLimit {
  readonly #all: LimitFunction;
  readonly #large: LimitFunction;

  constructor(concurrency: number) {
    this.#all = pLimit(concurrency);
    this.#large = pLimit(Math.min(concurrency, largeBatch.atOnceMax));
  }

  run<Result>(batch: InboxBatch, work: () => Promise<Result>): Promise<Result> {
    return isLarge(batch) ? this.#large(() => this.#all(work)) : this.#all(work);
  }

  /** How many concurrency slots one batch uses. */
  placesOf(batch: InboxBatch): number {
    return isLarge(batch) ? Math.ceil(this.#all.concurrency / this.#large.concurrency) : 1;
  }
}

/** Gets each batch somewhere safe: to its inbox if that takes it, and otherwise to that inbox's outbox. */
export class Dispatcher {
  readonly #parts: DispatcherParts;
  readonly #queries = new KeyedTurns();
  readonly #publishing: BatchLimit;
  readonly #storing: BatchLimit;
  /** A running total of the slots whose publish timed out. */
  #placesTimedOut = 0;

  constructor(parts: DispatcherParts) {
    this.#parts = parts;
    this.#publishing = new BatchLimit(parts.concurrency);
    this.#storing = new BatchLimit(parts.concurrency);
  }

  /**
   * Resolves with whether all of an event's batches are safe elsewhere, so that it may be acknowledged. Never rejects.
   * A query's events go out one at a time, in the order of the calls.
   */
  dispatch(batches: readonly InboxBatch[]): Promise<boolean> {
    const [first] = batches;
    return first ? this.#queries.run(first.rule.queryId, () => this.#deliverAll(batches)) : Promise.resolve(true);
  }

  /** A few workers share the batches. Queuing each of a thousand by itself would take several times as long. */
  async #deliverAll(batches: readonly InboxBatch[]): Promise<boolean> {
    const { outboxes, concurrency } = this.#parts;
    const [waiting, timedOutBefore] = [batches.values(), this.#placesTimedOut];
    const troubled: Promise<boolean>[] = [];
    const work = async (): Promise<void> => {
      for (const batch of waiting) {
        const job: PublishJob = { batch, refused: [], next: 0 };
        if (outboxes.find(batch.inbox)) troubled.push(this.#deliverInTrouble(job, { triesInbox: true }));
        else if (this.#isHeldUpSince(timedOutBefore) || !(await this.#publish(job)))
          troubled.push(this.#deliverInTrouble(job, { triesInbox: false }));
      }
    };
    await Promise.all(batches.slice(0, concurrency).map((batch) => this.#publishing.run(batch, work)));
    return (await Promise.all(troubled)).every(Boolean);
  }

  async #deliverInTrouble(job: PublishJob, { triesInbox }: { triesInbox: boolean }): Promise<boolean> {
    const { backend, outboxes, log } = this.#parts;
    const { batch } = job;
    let giveUpAtMs: number | undefined;
    for (let tries = 1; ; tries++) {
      if ((triesInbox || tries > 1) && (await this.#publishIfClear(job))) return true;
      giveUpAtMs ??= monotonicMs(backend.clock) + holdMs;
      try {
        await this.#storing.run(batch, () => outboxes.of(batch.inbox, batch.rule.subscriber).hold(heldOf(job)));
        return true;
      } catch (error) {
        if (monotonicMs(backend.clock) >= giveUpAtMs) {
          log.error({ ...about(batch), cause: describeError(error) }, "Could not put deliveries in an outbox.");
          return false;
        }
      }
      await sleep(backend.clock, backoffMs(holdBackoff, tries, backend.random));
    }
  }

  /** While an outbox holds anything, later deliveries queue behind it and the inbox is not called. */
  async #publishIfClear(job: PublishJob): Promise<boolean> {
    const outbox = this.#parts.outboxes.find(job.batch.inbox);
    if (outbox && !(await outbox.isClear())) return false;
    const timedOutBefore = this.#placesTimedOut;
    return this.#publishing.run(job.batch, async () => !this.#isHeldUpSince(timedOutBefore) && this.#publish(job));
  }

  /** With this many inboxes hanging, the rest go straight to their outboxes, or each could cost another timeout. */
  #isHeldUpSince(placesTimedOut: number): boolean {
    return this.#placesTimedOut - placesTimedOut >= this.#parts.concurrency / 2;
  }

  /** Resolves with whether the broker has the whole batch. It stops at the first call that fails. */
  async #publish(job: PublishJob): Promise<boolean> {
    const { publisher, decisions, log } = this.#parts;
    const { batch } = job;
    const { inbox, rule, routedAt } = batch;
    for (const members of inCalls(membersOf(job), lengthOf)) {
      const failure = await publisher.publish({ inbox, rule, routedAt, members });
      advance(job, members.length, failure?.indexes ?? []);
      if (!failure) continue;
      if (failure.code === "timeout") this.#placesTimedOut += this.#publishing.placesOf(batch);
      decisions.note({ kind: "publish_failed", subscriber: rule.subscriber, reason: failure.code });
      log.warn({ ...about(batch), cause: failure.cause }, "An inbox did not take its deliveries.");
      return false;
    }
    return true;
  }
}

const isLarge = ({ characters }: InboxBatch): boolean => characters >= largeBatch.charactersMin;
const lengthOf = (text: string): number => text.length;

/** Notes that the first `count` of what the job had left were sent, and which of those failed. */
function advance(job: PublishJob, count: number, failed: readonly number[]): void {
  const { refused, next } = job;
  job.refused = [...failed.map((at) => refused[at] ?? next + at - refused.length), ...refused.slice(count)];
  job.next += Math.max(0, count - refused.length);
}

function* membersOf({ batch, refused, next }: PublishJob): Generator<string> {
  for (const index of refused) yield batch.membersAt(index);
  for (let index = next; index < batch.count; index++) yield batch.membersAt(index);
}

function* heldOf({ batch, refused, next }: PublishJob): Generator<HeldDelivery> {
  for (const index of refused) yield batch.heldAt(index);
  for (let index = next; index < batch.count; index++) yield batch.heldAt(index);
}

function about({ rule, inbox }: InboxBatch): Record<string, string> {
  return { queryId: rule.queryId, subscriber: subscriberKey(rule.subscriber), inbox };
}
