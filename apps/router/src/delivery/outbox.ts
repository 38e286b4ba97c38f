import type { Subscriber } from "@drasi-agent-router/contracts";
import {
  type Backend,
  DurableQueue,
  type Logger,
  type QueueBounds,
  type QueueKind,
  queueKind,
  sleep,
} from "@drasi-agent-router/runtime";
import { z } from "zod";
import { inCalls } from "./calls.ts";
import type { DeadLetterStores, Recipient } from "./dead-letter-stores.ts";
import { deadLetterOf, encodeHeld, type HeldDelivery } from "./held-delivery.ts";
import { type InboxRegistry, routerKey } from "./inbox-registry.ts";
import type { OutboxLimits } from "./outbox-limits.ts";

export interface OutboxState {
  /** Raised each time that the outbox is closed. An append names the one that it found in the registry. */
  generation: number;
  /** How many deliveries have left the outbox, by outcome. */
  counts: { sent: number; discarded: number; dead: number };
}

export interface OutboxParts {
  readonly routerId: string;
  readonly backend: Pick<Backend, "state" | "clock" | "random">;
  readonly limits: OutboxLimits;
  readonly registry: InboxRegistry;
  readonly deadLetters: DeadLetterStores;
  /** What all outboxes hold, as far as this process knows. */
  readonly totals: { items: number; bytes: number };
  readonly log: Logger;
}

const kind: QueueKind<OutboxState> = queueKind(
  {
    name: "outbox",
    version: 2,
    schema: z.object({ generation: z.int(), counts: z.object({ sent: z.int(), discarded: z.int(), dead: z.int() }) }),
    // Version 2 has items that an earlier release cannot read. Those of version 1 stay as they are: see `decodeHeld`.
    upgrades: { 1: (state) => state },
  },
  () => ({ generation: 0, counts: { sent: 0, discarded: 0, dead: 0 } }),
);

/** The longest that a new delivery waits for a nearly empty outbox to clear. */
const lastLapMs = 250;

class Closed extends Error {}

/** The deliveries that one inbox would not take, in order. */
export class Outbox implements Recipient {
  readonly inbox: string;
  readonly subscriber: Subscriber;
  readonly queue: DurableQueue<OutboxState>;
  /** Why the inbox last failed, for operators. */
  lastError: string | undefined;
  /** When its first delivery was put in, as of this process's last turn at draining it. */
  oldestAt: number | undefined;
  readonly #parts: OutboxParts;
  #enteredGeneration: number | undefined;
  /** A store that goes back may lose the entry in the registry too, so it is then made again. */
  #rollbacksAtEntry = 0;
  #holding = 0;
  #counted = { items: 0, bytes: 0 };
  #lastLap: AbortController | undefined;

  constructor(parts: OutboxParts, { inbox, subscriber }: Recipient) {
    this.#parts = parts;
    this.inbox = inbox;
    this.subscriber = subscriber;
    this.queue = new DurableQueue({ storage: parts.backend, key: routerKey(parts.routerId, "outbox", inbox), kind });
  }

  /** Whether deliveries may go straight to the inbox without overtaking any. */
  async isClear(): Promise<boolean> {
    if (this.#lastLap) await sleep(this.#parts.backend.clock, lastLapMs, this.#lastLap.signal);
    return this.queue.latest.items === 0;
  }

  /** Under steady traffic an outbox is never empty, so for its last few deliveries new ones are made to wait. */
  beginLastLap(): void {
    this.#lastLap ??= new AbortController();
  }

  endLastLap(): void {
    this.#lastLap?.abort();
    this.#lastLap = undefined;
  }

  /** Resolves once each delivery is in the outbox or, past a bound, in the dead letters. */
  async hold(deliveries: Iterable<HeldDelivery>): Promise<void> {
    this.#holding++;
    try {
      for (const some of inCalls(deliveries, ({ members }) => members.length)) {
        const [texts, bounds] = [some.map(encodeHeld), this.#room()];
        const taken = await this.#append(texts, bounds);
        this.count();
        if (taken === some.length) continue;
        const { itemsMax, bytesMax } = this.#parts.limits;
        const { items, bytes } = this.queue.latest;
        // A drain may have made room since the append, so the totals alone cannot say which bound it met.
        const hadAllRoom = bounds.itemsMax === itemsMax && bounds.bytesMax === bytesMax;
        const isOwn = hadAllRoom || items >= itemsMax || bytes + Buffer.byteLength(texts[taken] as string) > bytesMax;
        const [reason, detail] = isOwn
          ? (["outbox_full", "The inbox's outbox was full."] as const)
          : (["outboxes_full", "All outboxes together were full."] as const);
        await this.#parts.deadLetters.record(
          this,
          some.slice(taken).map((held) => deadLetterOf(held, reason, detail)),
        );
      }
    } finally {
      this.#holding--;
    }
  }

  /**
   * Leaves the registry if the outbox is empty. An append that races with this either makes the closing write fail,
   * or finds the generation raised and enters the registry again, which `leave` then respects.
   */
  async close(): Promise<boolean> {
    if (this.#holding > 0) return false;
    let isEmpty = false;
    const generation = await this.queue.commit({
      guard: ({ items }) => {
        isEmpty = items === 0;
      },
      change: (state) => (isEmpty ? ++state.generation : state.generation),
    });
    if (isEmpty) await this.#parts.registry.leave(this.inbox, generation);
    return isEmpty && this.#enteredGeneration !== generation;
  }

  get isIdle(): boolean {
    return this.#holding === 0 && this.queue.latest.items === 0;
  }

  /** Brings this outbox's share of the totals up to date. */
  count(): void {
    const { items, bytes } = this.queue.latest;
    this.#parts.totals.items += items - this.#counted.items;
    this.#parts.totals.bytes += bytes - this.#counted.bytes;
    this.#counted = { items, bytes };
  }

  #room(): QueueBounds {
    const { limits, totals } = this.#parts;
    return {
      itemsMax: Math.min(limits.itemsMax, limits.totalItemsMax - totals.items + this.#counted.items),
      bytesMax: Math.min(limits.bytesMax, limits.totalBytesMax - totals.bytes + this.#counted.bytes),
    };
  }

  async #append(texts: readonly string[], bounds: QueueBounds): Promise<number> {
    if (this.#enteredGeneration === undefined) await this.queue.refresh();
    for (;;) {
      const [{ generation }, { rollbacks }] = [this.queue.latest.state, this.queue];
      if (this.#enteredGeneration !== generation || this.#rollbacksAtEntry !== rollbacks) {
        await this.#parts.registry.enter({ inbox: this.inbox, subscriber: this.subscriber, generation });
        this.#enteredGeneration = generation;
        this.#rollbacksAtEntry = rollbacks;
      }
      try {
        return await this.queue.append(texts, bounds, (state) => {
          if (state.generation !== generation || this.queue.rollbacks !== rollbacks) throw new Closed();
        });
      } catch (error) {
        if (!(error instanceof Closed)) throw error;
      }
    }
  }
}
