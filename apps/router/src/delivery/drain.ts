import { Lease, type NewDeadLetter, type QueueItem } from "@drasi-agent-router/runtime";
import type { Decisions } from "../admin/decisions.ts";
import { type Rule, subscriberKey } from "../rules/rule.ts";
import type { RuleBook } from "../rules/rule-book.ts";
import { deadLetterOf, decodeHeld, type HeldDelivery, type OutboxFailure } from "./held-delivery.ts";
import type { NumberedPublisher } from "./numbered-publisher.ts";
import type { Outbox, OutboxParts, OutboxState } from "./outbox.ts";

export interface DrainParts extends OutboxParts {
  readonly publisher: NumberedPublisher;
  readonly rules: RuleBook;
  readonly decisions: Decisions;
  /** Names this process in leases. */
  readonly holder: string;
  readonly stopping: AbortSignal;
}

/** `moved`: some deliveries left, and the inbox did not fail. `elsewhere`: another replica is draining it. */
export type DrainResult = "moved" | "blocked" | "elsewhere";

interface OutboxEntry extends HeldDelivery {
  readonly item: QueueItem;
}

/** Deliveries of one packed event, which may go out together. */
interface EntryBatch {
  readonly rule: Rule;
  readonly deliveries: [OutboxEntry, ...OutboxEntry[]];
}

const leaseMs = 5_000;
/** A page is also the most that a crash sends twice, and fits in one call. */
const pageBounds = { itemsMax: 200, bytesMax: 512 * 1024 };
/** Then other outboxes get a turn. */
const pagesPerTurnMax = 50;
const lastLapItemsMax = 50;

/** One turn at sending what an outbox holds, under its lease. Rejects if the store fails. */
export async function drain(outbox: Outbox, parts: DrainParts): Promise<DrainResult> {
  const { queue } = outbox;
  const lease = await Lease.take(queue, { holder: parts.holder, durationMs: leaseMs, stopping: parts.stopping });
  outbox.oldestAt = undefined;
  if (!lease) return "elsewhere";
  try {
    for (let pages = 0; pages < pagesPerTurnMax && !lease.ended.aborted && !parts.stopping.aborted; pages++) {
      const items = await queue.scan(-1, pageBounds);
      outbox.oldestAt = items[0]?.at;
      if (items.length === 0) break;
      const page = new Page(outbox, parts, lease);
      const isBlocked = await page.work(items.map((item) => ({ ...decodeHeld(item.text), item })));
      await page.commit();
      outbox.count();
      if (isBlocked) return "blocked";
      if (queue.latest.items <= lastLapItemsMax) outbox.beginLastLap();
    }
    return "moved";
  } finally {
    outbox.endLastLap();
    await lease.release();
  }
}

class Page {
  readonly #outbox: Outbox;
  readonly #parts: DrainParts;
  readonly #lease: Lease<OutboxState>;
  readonly #outcomes = new Map<OutboxEntry, keyof OutboxState["counts"]>();
  readonly #letters: NewDeadLetter[] = [];

  constructor(outbox: Outbox, parts: DrainParts, lease: Lease<OutboxState>) {
    this.#outbox = outbox;
    this.#parts = parts;
    this.#lease = lease;
  }

  /** Resolves with whether the inbox failed. */
  async work(page: readonly OutboxEntry[]): Promise<boolean> {
    const { backend, limits, rules } = this.#parts;
    const { subscriber } = this.#outbox;
    const wants = (held: OutboxEntry) => (rule: Rule) =>
      rule.queryId === held.queryId && rule.incarnation === held.incarnation;
    let known: readonly Rule[] = rules.list({ subscriber });
    // Another replica may have made the rule.
    if (!page.every((held) => known.some(wants(held)))) known = await rules.fresh(subscriber);

    const calls: EntryBatch[] = [];
    const oldestMs = backend.clock.now() - limits.ageMsMax;
    for (const held of page) {
      const [rule, call] = [known.find(wants(held)), calls.at(-1)];
      if (!rule) this.#outcomes.set(held, "discarded");
      else if (held.item.at < oldestMs)
        this.#deadLetter(held, "outbox_expired", `It waited over ${limits.ageMsMax} ms.`);
      else if (call?.rule === rule && fitsIn(call, held)) call.deliveries.push(held);
      else calls.push({ rule, deliveries: [held] });
    }
    for (const call of calls) {
      if (this.#lease.ended.aborted || this.#parts.stopping.aborted) break;
      if (!(await this.#send(call))) return true;
    }
    return false;
  }

  async commit(): Promise<void> {
    const { deadLetters, decisions, log } = this.#parts;
    const { inbox, subscriber } = this.#outbox;
    if (this.#outcomes.size === 0) return;
    if (this.#letters.length > 0) await deadLetters.record(this.#outbox, this.#letters);
    const fates = new Map(Array.from(this.#outcomes, ([{ item }, fate]) => [item.id, fate]));
    await this.#lease.commit({
      finish: Array.from(this.#outcomes.keys(), ({ item }) => item),
      change({ counts }, finished) {
        for (const { id } of finished) counts[fates.get(id) ?? "sent"]++;
      },
    });
    const eventIds = [...this.#outcomes].flatMap(([{ eventId }, fate]) => (fate === "discarded" ? eventId : []));
    if (eventIds.length === 0) return;
    decisions.note({ kind: "discarded", subscriber, eventIds, reason: "stale_incarnation" });
    log.info(
      { subscriber: subscriberKey(subscriber), inbox, count: eventIds.length },
      "Discarded deliveries of a removed rule.",
    );
  }

  /** Resolves with whether every delivery has left. */
  async #send({ rule, deliveries }: EntryBatch): Promise<boolean> {
    const [first] = deliveries;
    const members = deliveries.map((held) => held.members);
    const { inbox } = this.#outbox;
    const failure = await this.#parts.publisher.publish({ inbox, rule, routedAt: first.routedAt, members });
    const failed = new Set(failure?.indexes);
    for (const [index, held] of deliveries.entries()) if (!failed.has(index)) this.#outcomes.set(held, "sent");
    if (!failure) return true;
    if (deliveries.length === 1 && failure.code === "too_large") {
      this.#deadLetter(first, "too_large", failure.cause);
      return true;
    }
    this.#outbox.lastError = failure.cause;
    if (deliveries.length === 1 || failure.code === "timeout" || failure.code === "unreachable") return false;
    // Send them one at a time, to find which delivery the broker refuses.
    for (const held of deliveries.filter((_, index) => failed.has(index))) {
      if (!(await this.#send({ rule, deliveries: [held] }))) return false;
    }
    return true;
  }

  #deadLetter(held: OutboxEntry, reason: OutboxFailure, detail: string): void {
    this.#outcomes.set(held, "dead");
    // An ID alone would not do, since it is given out again after the store goes back.
    this.#letters.push({ ...deadLetterOf(held, reason, detail), mergeId: `outbox:${held.item.id}:${held.item.at}` });
  }
}

function fitsIn({ deliveries: [first] }: EntryBatch, { packedEvent, item }: OutboxEntry): boolean {
  return first.packedEvent === packedEvent && item.bytes < pageBounds.bytesMax;
}
