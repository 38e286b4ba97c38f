import type { AgentDelivery } from "@drasi-agent-router/contracts";
import {
  Alarm,
  backoffMs,
  type DeadLetters,
  type Disposition,
  describeError,
  type Message,
  monotonicMs,
  sleep,
} from "@drasi-agent-router/runtime";
import type { Counter } from "prom-client";
import type { AgentContext } from "../context.ts";
import { type Standing, standingOf } from "../subscriptions/intent.ts";
import type { IntentStore, Intents } from "../subscriptions/intent-store.ts";
import { limits } from "../limits.ts";
import { type InvalidMessage, readInboxMessage, type ValidMessage } from "./inbox-message.ts";
import type { Journal } from "./journal.ts";
import { type Outcome, outcomes } from "./outcomes.ts";
import { receiptOf } from "./receipt.ts";
import { encodeRecord } from "./record.ts";
import type { SeenStore } from "./seen-store.ts";

export interface AdmissionObserver {
  readonly metrics: { readonly admissions: Counter; readonly deadLetters: Counter } | undefined;
  /** A valid delivery that will not enter the journal. */
  turnedAway(delivery: AgentDelivery, outcome: Outcome): void;
}

export interface AdmissionParts {
  readonly context: AgentContext;
  readonly intents: IntentStore;
  readonly journal: Journal;
  readonly deadLetters: DeadLetters;
  readonly seen: SeenStore;
  readonly observer: AdmissionObserver;
  /** Is given when a delivery was routed, or minus infinity if it must come again. */
  onArrived(routedAt: number): void;
  onAppended(): void;
}

type Refusal = "intent_pending" | "intent_unreadable" | "journal_full" | "journal_unavailable";
type Verdict = "admitted" | "discarded" | Refusal;

const pendingPollMs = 250;
const readmissionBackoff = { initialMs: 500, maxMs: 4_000 };

/** Decides each arriving message's fate. Nothing is acknowledged unless it is stored or unwanted. */
export class Admission {
  readonly #parts: AdmissionParts;

  constructor(parts: AdmissionParts) {
    this.#parts = parts;
  }

  async fromInbox({ body }: Message): Promise<Disposition> {
    const { context } = this.#parts;
    const message = readInboxMessage(body, context.routerId);
    if (!message.valid) {
      this.#parts.observer.metrics?.admissions.inc({ outcome: "invalid" });
      // The broker's dead-letter topic keeps it even if our own record fails, and is merged in later.
      await this.#deadLetter(message, body);
      return "reject";
    }
    const verdict = await this.#offer(message, () => this.#heldStanding(message));
    if (verdict === "admitted" || verdict === "discarded") return "accept";
    context.log.warn({ eventId: message.delivery.eventId, reason: verdict }, "Asked for a delivery to be sent again.");
    return "retry";
  }

  /** What the broker gave up on is taken in again if it is valid, and otherwise joins our own dead letters. */
  async fromDeadLetterTopic({ body }: Message): Promise<Disposition> {
    const { backend, routerId } = this.#parts.context;
    const message = readInboxMessage(body, routerId);
    if (!message.valid) return this.#deadLetter(message, body);
    // No broker will try again, so a delivery for a pending intent waits in the journal, where intent is checked again.
    const standing = async (): Promise<Standing> => {
      const found = await this.#standing(message);
      return found === "pending" ? "wanted" : found;
    };
    for (let tries = 1; ; tries++) {
      const verdict = await this.#offer(message, standing);
      if (verdict === "admitted" || verdict === "discarded") return "accept";
      if (tries === limits.readmissionsMax) {
        const { eventId, event } = message.delivery;
        const about = { eventId, queryId: event.payload.source.queryId };
        if (!(await this.#storeNumber(message))) return "retry";
        this.#parts.observer.turnedAway(message.delivery, { fate: "dead", reason: verdict });
        return this.#deadLetter(
          { ...about, id: message.id, reason: verdict, detail: "The broker gave up on it." },
          body,
        );
      }
      await sleep(backend.clock, backoffMs(readmissionBackoff, tries, backend.random));
    }
  }

  async #offer(message: ValidMessage, standing: () => Promise<Standing>): Promise<Verdict> {
    const outcome = await this.#admit(message, standing);
    this.#parts.observer.metrics?.admissions.inc({ outcome });
    const isTaken = outcome === "admitted" || outcome === "discarded";
    this.#parts.onArrived(isTaken ? Number(message.delivery.event.ts_ms) : Number.NEGATIVE_INFINITY);
    return outcome;
  }

  async #admit(message: ValidMessage, standing: () => Promise<Standing>): Promise<Verdict> {
    const { context, journal, observer } = this.#parts;
    let failure: Refusal = "intent_unreadable";
    try {
      const found = await standing();
      if (found === "pending") return "intent_pending";
      if (found === "stale_incarnation" || found === "operation_not_subscribed") {
        if (!(await this.#storeNumber(message))) return "journal_unavailable";
        context.log.debug({ eventId: message.delivery.eventId, reason: found }, "Discarded a delivery.");
        observer.turnedAway(message.delivery, outcomes[found]);
        return "discarded";
      }
      failure = "journal_unavailable";
      if (!(await journal.append(encodeRecord(message)))) return "journal_full";
      this.#parts.onAppended();
      return "admitted";
    } catch (error) {
      context.log.error({ reason: failure, error: describeError(error) }, "Could not admit a delivery.");
      return failure;
    }
  }

  /**
   * For a delivery that will not enter the journal, which would have kept its number. Resolves with false if the store
   * fails. A subscription that has ended has no gaps, so its backlog is discarded without a write.
   */
  async #storeNumber({ drasidelivery, delivery }: ValidMessage): Promise<boolean> {
    const { seen, intents, context } = this.#parts;
    const receipt = receiptOf(drasidelivery, delivery);
    if (!receipt || intents.latest.get(receipt.queryId)?.incarnation !== receipt.incarnation) return true;
    try {
      await seen.store(receipt);
      return true;
    } catch (error) {
      context.log.error({ error: describeError(error) }, "Could not store a delivery's number.");
      return false;
    }
  }

  /** Another replica may have just subscribed, so only a fresh read can turn a delivery away. */
  async #standing({ delivery: { subscriptionIncarnation, event } }: ValidMessage): Promise<Standing> {
    const judge = (intents: Intents): Standing => {
      const intent = intents.get(event.payload.source.queryId);
      const standing = standingOf(intent, subscriptionIncarnation, event.op);
      // A delivery shows that a missing query is back. A rule that the router refused has no right to send any.
      return standing === "suspended" && intent?.lastOutcome?.category !== "unknown_query"
        ? "stale_incarnation"
        : standing;
    };
    const { intents } = this.#parts;
    return judge(await intents.recent()) === "wanted" ? "wanted" : judge(await intents.fresh());
  }

  /** A confirmation is usually moments behind its first delivery, and a sidecar may not retry at all. */
  async #heldStanding(message: ValidMessage): Promise<Standing> {
    let standing = await this.#standing(message);
    if (standing !== "pending") return standing;
    const { clock } = this.#parts.context.backend;
    const until = monotonicMs(clock) + limits.pendingHoldMs;
    const alarm = new Alarm(clock);
    const stopListening = this.#parts.intents.onChange(alarm.ring);
    try {
      while ((standing = await this.#standing(message)) === "pending" && monotonicMs(clock) < until) {
        await alarm.wait(pendingPollMs);
      }
      return standing;
    } finally {
      stopListening();
    }
  }

  async #deadLetter(
    letter: Pick<InvalidMessage, "id" | "detail"> & { reason: string; eventId?: string; queryId?: string },
    original: Buffer,
  ): Promise<Disposition> {
    const { context, deadLetters } = this.#parts;
    const { id, reason, detail, eventId, queryId } = letter;
    try {
      const recorded = await deadLetters.record([
        { mergeId: `${reason}:${id}`, recipient: context.inbox, reason, detail, eventId, queryId, original },
      ]);
      this.#parts.observer.metrics?.deadLetters.inc({ reason }, recorded.length);
      if (recorded.length > 0) context.log.warn({ eventId, reason, detail }, "Made a dead letter of a message.");
      return "accept";
    } catch (error) {
      context.log.error({ reason, error: describeError(error) }, "Could not record a dead letter.");
      return "retry";
    }
  }
}
