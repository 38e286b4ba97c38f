import type { Clock } from "../../ports/clock.ts";
import { fateOf, healthPollMs } from "../redelivery.ts";
import type { Sink } from "../service-host.ts";
import type { Connection } from "./connection.ts";
import type { DatabaseFile } from "./database.ts";
import {
  nextDueMs,
  type Outcome,
  type ReadLimits,
  readDueMessages,
  type StoredMessage,
  storeOutcomes,
} from "./message-table.ts";
import { TopicLease } from "./topic-lease.ts";

const afterFailureMs = 100;

/**
 * How many messages may be in flight. A reader starts with `least`, and gains one for each that is accepted, so that
 * a backlog shares its writes. It goes back to `least` at a retry, and when the backlog ends.
 */
const inFlightLimits = { least: 16, most: 512, bytesPastLeast: 1024 * 1024 };

export interface TopicReaderOptions {
  readonly file: DatabaseFile;
  readonly clock: Clock;
  readonly sink: Sink;
  onDeadLetter(topic: string): void;
}

/**
 * Feeds one subscription from the file. Handlers are called in the topic's order, and may finish in any.
 * While its topic is empty it has no timer, and does nothing until `look` is called.
 */
export class TopicReader {
  readonly #options: TopicReaderOptions;
  readonly #topic: string;
  readonly #lease: TopicLease;
  /** By ID, the messages whose outcomes are not stored yet. */
  readonly #inFlight = new Map<number, { readonly bytes: number; readonly handled: Promise<void> }>();
  #outcomes: Outcome[] = [];
  #inFlightMax = inFlightLimits.least;
  #soon: NodeJS.Immediate | undefined;
  #cancelLook: (() => void) | undefined;
  #isStopped = false;

  constructor(options: TopicReaderOptions) {
    this.#options = options;
    this.#topic = options.sink.subscription.topic;
    this.#lease = new TopicLease(this.#topic);
  }

  /** Stores outcomes and looks for messages, after the work that is already queued has run. */
  look(): void {
    if (this.#isStopped) return;
    this.#soon ??= setImmediate(() => {
      this.#soon = undefined;
      this.#options.file.use((sql) => this.#turn(sql)).catch(() => this.#lookAfter(afterFailureMs));
    });
  }

  /** If the file fails now, the lease lapses and the messages in flight are delivered again. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    clearImmediate(this.#soon);
    this.#cancelLook?.();
    await Promise.all([...this.#inFlight.values()].map(({ handled }) => handled));
    const finish = (sql: Connection): void => {
      this.#storeOutcomes(sql);
      this.#lease.release(sql);
    };
    await this.#options.file.use(finish).catch(() => {});
  }

  #lookAfter(delayMs: number): void {
    this.#cancelLook?.();
    if (!this.#isStopped) this.#cancelLook = this.#options.clock.setTimer(delayMs, () => this.look());
  }

  #turn(sql: Connection): void {
    if (this.#isStopped) return;
    const { clock, sink } = this.#options;
    this.#cancelLook?.();
    this.#storeOutcomes(sql);
    const nowMs = clock.now();
    const dueMs = nextDueMs(sql, this.#topic, nowMs);
    if (dueMs === undefined || dueMs > nowMs) {
      this.#inFlightMax = inFlightLimits.least;
      if (dueMs !== undefined) this.#lookAfter(dueMs - nowMs);
      return;
    }
    // A reader that can take nothing leaves the topic to another replica.
    if (!sink.isOpen() && this.#inFlight.size === 0) this.#lease.release(sql);
    else if (this.#lease.hold(sql, nowMs) && sink.isOpen()) this.#deliverDue(sql, nowMs);
    // The lease must be renewed. Or it may come free, a retry fall due, or the sink open.
    this.#lookAfter(healthPollMs);
  }

  #deliverDue(sql: Connection, nowMs: number): void {
    if (this.#inFlight.size >= this.#inFlightMax) return;
    for (const message of readDueMessages(sql, this.#topic, this.#readLimits(), nowMs)) {
      const body = Buffer.from(message.body);
      this.#inFlight.set(message.id, { bytes: body.length, handled: this.#deliver(message, body) });
    }
  }

  #readLimits(): ReadLimits {
    let bytes = inFlightLimits.bytesPastLeast;
    for (const message of this.#inFlight.values()) bytes -= message.bytes;
    const { size } = this.#inFlight;
    const inFlight = [...this.#inFlight.keys()];
    return { inFlight, count: this.#inFlightMax - size, countOfAnySize: inFlightLimits.least - size, bytes };
  }

  async #deliver({ id, attempts }: StoredMessage, body: Buffer): Promise<void> {
    const { sink } = this.#options;
    const disposition = await sink.deliver(body);
    this.#inFlightMax =
      disposition === "retry" ? inFlightLimits.least : Math.min(inFlightLimits.most, this.#inFlightMax + 1);
    this.#outcomes.push({ id, attempts, fate: fateOf(disposition, attempts + 1, sink, Math.random) });
    this.look();
  }

  #storeOutcomes(sql: Connection): void {
    const outcomes = this.#outcomes;
    if (outcomes.length === 0) return;
    sql.transaction(() => storeOutcomes(sql, this.#topic, outcomes, this.#options.clock.now()));
    this.#outcomes = [];
    for (const { id, fate } of outcomes) {
      this.#inFlight.delete(id);
      if (fate.kind === "dead-letter") this.#options.onDeadLetter(fate.topic);
    }
  }
}
