import type { Outcome } from "../dapr/query-subscription.ts";
import { type ResultTaker, reportGap, routeUntilTaken } from "../result-taker.ts";
import { repackQueryResult } from "./query-result.ts";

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
    const outcome =
      result.kind === "refused"
        ? result
        : await routeUntilTaken(this.#taker, { queryId: this.#queryId, body: result.body }, signal);
    if (outcome.kind === "refused") {
      await this.#taker.onRefusal(this.#queryId, outcome, result.kind === "refused" ? bytes : result.body);
    }
    if (outcome.kind === "deferred") this.gap("A result was still held when its intake stopped.");
    return outcome;
  }

  /** Reports a gap. Whichever sequence comes next is then no second one. */
  gap(cause: string): void {
    this.#lastSequence = undefined;
    reportGap(this.#taker, this.#queryId, cause);
  }

  /** The engine numbers a query's results one by one. */
  #follow(text: string | undefined): void {
    const [last, sequence] = [this.#lastSequence, text === undefined ? undefined : BigInt(text)];
    if (last !== undefined && sequence !== undefined && sequence !== last && sequence !== last + 1n) {
      this.gap(`Sequence ${sequence} came after ${last}.`);
    }
    this.#lastSequence = sequence;
  }
}
