import { backoffMs, type Clock, describeError, type Logger, type Random, sleep } from "@drasi-agent-router/runtime";
import type { Outcome } from "../dapr/query-subscription.ts";
import type { Refusal } from "../../intake/refusal.ts";
import { repackQueryResult } from "./query-result.ts";

/** What a reaction does with query results that no broker carries. */
export interface ResultTaker {
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Logger;
  /** Takes in a CloudEvent as the query's own route would. It is given a deferred one again. */
  route(queryId: string, body: Buffer): Promise<Outcome>;
  /** Never rejects. `body` is missing for a message that was too long to hold. */
  onRefusal(queryId: string, refused: Refusal, body: Buffer | undefined): Promise<void>;
  /** Changes of the query may have been missed, and cannot be had again. */
  onGap(queryId: string): void;
}

const holdBackoff = { initialMs: 100, maxMs: 10_000 };

/** Takes in one query's results, which its caller gives one at a time. */
export class ResultIntake {
  readonly #queryId: string;
  readonly #taker: ResultTaker;
  #lastSequence: bigint | undefined;

  constructor(queryId: string, taker: ResultTaker) {
    this.#queryId = queryId;
    this.#taker = taker;
  }

  /** Nobody would send a result again, so it is held until it is handed on. It is `deferred` only after an abort. */
  async take(bytes: Buffer, signal: AbortSignal): Promise<Outcome> {
    const result = repackQueryResult(bytes, this.#queryId);
    this.#follow(result.sequence);
    const outcome = result.kind === "refused" ? result : await this.#hold(result.body, signal);
    if (outcome.kind === "refused") {
      await this.#taker.onRefusal(this.#queryId, outcome, result.kind === "refused" ? bytes : result.body);
    }
    if (outcome.kind === "deferred") this.gap("A result was still held when its intake stopped.");
    return outcome;
  }

  /** Reports a gap. Whichever sequence comes next is then no second one. */
  gap(cause: string): void {
    this.#lastSequence = undefined;
    this.#taker.log.warn({ queryId: this.#queryId, cause }, "A gap: changes of this query may have been missed.");
    this.#taker.onGap(this.#queryId);
  }

  /** The engine numbers a query's results one by one. */
  #follow(text: string | undefined): void {
    const [last, sequence] = [this.#lastSequence, text === undefined ? undefined : BigInt(text)];
    if (last !== undefined && sequence !== undefined && sequence !== last && sequence !== last + 1n) {
      this.gap(`Sequence ${sequence} came after ${last}.`);
    }
    this.#lastSequence = sequence;
  }

  async #hold(body: Buffer, signal: AbortSignal): Promise<Outcome> {
    const { clock, random, log } = this.#taker;
    const queryId = this.#queryId;
    for (let failures = 1; ; failures++) {
      const outcome = await this.#taker
        .route(queryId, body)
        .catch((error: unknown): Outcome => ({ kind: "deferred", reason: describeError(error) }));
      if (outcome.kind !== "deferred") return outcome;
      log.warn({ queryId, failures, reason: outcome.reason }, "Holding a query result. Later ones wait behind it.");
      await sleep(clock, backoffMs(holdBackoff, failures, random), signal);
      if (signal.aborted) return outcome;
    }
  }
}
