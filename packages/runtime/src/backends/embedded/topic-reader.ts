import { randomUUID } from "node:crypto";
import type { Clock } from "../../ports/clock.ts";
import { fateOf, healthPollMs } from "../redelivery.ts";
import type { Inlet } from "../service-host.ts";
import type { Connection, DatabaseFile } from "./database.ts";
import {
  type Claimant,
  claimMessages,
  nextDueMs,
  type Outcome,
  type Room,
  renewLeases,
  type StoredMessage,
  storeOutcomes,
} from "./message-table.ts";

const leaseRenewalMs = 1000;
const afterFailureMs = 100;

/**
 * How many messages may be in flight. A reader starts with `least`, and gains one for each that is accepted, so that
 * a backlog shares its writes. It goes back to `least` at a retry, and when the backlog ends.
 */
const inFlightLimits = { least: 16, most: 512, bytesPastLeast: 1024 * 1024 };

export interface TopicReaderOptions {
  readonly file: DatabaseFile;
  readonly clock: Clock;
  readonly inlet: Inlet;
  onDeadLetter(topic: string): void;
}

/**
 * Feeds one subscription from the file. Handlers are called in the topic's order, and may finish in any.
 * While its topic is empty it has no timer, and does nothing until `look` is called.
 */
export class TopicReader {
  readonly #options: TopicReaderOptions;
  readonly #claimant: Claimant;
  /** By ID, the messages whose outcomes are not stored yet. */
  readonly #leased = new Map<number, { readonly bytes: number; readonly handled: Promise<void> }>();
  #outcomes: Outcome[] = [];
  #inFlightMax = inFlightLimits.least;
  #soon: NodeJS.Immediate | undefined;
  #cancelLook: (() => void) | undefined;
  #cancelRenewal: (() => void) | undefined;
  #isStopped = false;

  constructor(options: TopicReaderOptions) {
    this.#options = options;
    this.#claimant = { topic: options.inlet.subscription.topic, owner: randomUUID() };
  }

  /** Stores outcomes and looks for messages, once the work in hand has had its turn. */
  look(): void {
    if (this.#isStopped) return;
    this.#soon ??= setImmediate(() => {
      this.#soon = undefined;
      this.#options.file.use((sql) => this.#turn(sql)).catch(() => this.#lookAfter(afterFailureMs));
    });
  }

  /** If the file fails now, the leases lapse and their messages are delivered again. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    clearImmediate(this.#soon);
    this.#cancelLook?.();
    await Promise.all([...this.#leased.values()].map(({ handled }) => handled));
    this.#cancelRenewal?.();
    if (this.#outcomes.length > 0) await this.#options.file.use((sql) => this.#storeOutcomes(sql)).catch(() => {});
  }

  #lookAfter(delayMs: number): void {
    this.#cancelLook?.();
    if (!this.#isStopped) this.#cancelLook = this.#options.clock.setTimer(delayMs, () => this.look());
  }

  #turn(sql: Connection): void {
    if (this.#isStopped) return;
    const { clock, inlet } = this.#options;
    this.#cancelLook?.();
    if (this.#outcomes.length > 0) this.#storeOutcomes(sql);
    // The next outcome brings another turn.
    if (this.#leased.size >= this.#inFlightMax) return;
    const nowMs = clock.now();
    // Reading first spares an idle process the write lock.
    const dueMs = nextDueMs(sql, this.#claimant.topic, nowMs);
    if (dueMs === undefined || dueMs > nowMs) {
      this.#inFlightMax = inFlightLimits.least;
      if (dueMs !== undefined) this.#lookAfter(dueMs - nowMs);
    } else if (inlet.isOpen()) this.#claim(sql, nowMs);
    else this.#lookAfter(healthPollMs);
  }

  #claim(sql: Connection, nowMs: number): void {
    const messages = sql.transaction(() => claimMessages(sql, this.#claimant, this.#room(), nowMs));
    for (const message of messages) {
      // Its lease lapsed while the process was blocked.
      if (this.#leased.has(message.id)) continue;
      const body = Buffer.from(message.body);
      this.#leased.set(message.id, { bytes: body.length, handled: this.#deliver(message, body) });
    }
    this.#keepLeases();
    // A retry, or another process's lease, may fall due while these are in flight.
    this.#lookAfter(healthPollMs);
  }

  #room(): Room {
    let bytes = inFlightLimits.bytesPastLeast;
    for (const message of this.#leased.values()) bytes -= message.bytes;
    const { size } = this.#leased;
    return { count: this.#inFlightMax - size, countOfAnySize: inFlightLimits.least - size, bytes };
  }

  async #deliver({ id, attempts }: StoredMessage, body: Buffer): Promise<void> {
    const { inlet } = this.#options;
    const disposition = await inlet.deliver(body);
    this.#inFlightMax =
      disposition === "retry" ? inFlightLimits.least : Math.min(inFlightLimits.most, this.#inFlightMax + 1);
    this.#outcomes.push({ id, attempts, fate: fateOf(disposition, attempts + 1, inlet, Math.random) });
    this.look();
  }

  #storeOutcomes(sql: Connection): void {
    const outcomes = this.#outcomes;
    sql.transaction(() => storeOutcomes(sql, this.#claimant, outcomes, this.#options.clock.now()));
    this.#outcomes = [];
    for (const { id, fate } of outcomes) {
      this.#leased.delete(id);
      if (fate.kind === "dead-letter") this.#options.onDeadLetter(fate.topic);
    }
  }

  #keepLeases(): void {
    const { clock, file } = this.#options;
    this.#cancelRenewal ??= clock.setTimer(leaseRenewalMs, () => {
      this.#cancelRenewal = undefined;
      if (this.#leased.size === 0) return;
      this.#keepLeases();
      // After a failure, the next renewal is still in time.
      file.use((sql) => renewLeases(sql, this.#claimant, [...this.#leased.keys()], clock.now())).catch(() => {});
    });
  }
}
