import type { Outcome } from "../dapr/query-subscription.ts";
import { type ResultTaker, reportGap, routeUntilTaken } from "../result-taker.ts";
import { type ReadResult, repackQueryResult } from "./query-result.ts";

/** Routes a result or has it refused. It is held until it is handed on, so it is `deferred` only after an abort. */
export async function handOn(
  taker: ResultTaker,
  { queryId, result, bytes }: { queryId: string; result: ReadResult; bytes: Buffer | undefined },
  signal: AbortSignal,
): Promise<Outcome> {
  const outcome =
    result.kind === "refused" ? result : await routeUntilTaken(taker, { queryId, body: result.body }, signal);
  if (outcome.kind === "refused") {
    await taker.onRefusal(queryId, outcome, result.kind === "refused" ? bytes : result.body);
  }
  return outcome;
}

/** Takes in one query's results from an engine in this process, which its caller gives one at a time. */
export class ResultIntake {
  readonly #queryId: string;
  readonly #taker: ResultTaker;
  #lastSequence: bigint | undefined;

  constructor(queryId: string, taker: ResultTaker) {
    this.#queryId = queryId;
    this.#taker = taker;
  }

  async take(bytes: Buffer, signal: AbortSignal): Promise<Outcome> {
    const result = repackQueryResult(bytes, this.#queryId);
    this.#follow(result.stamp?.sequence);
    const outcome = await handOn(this.#taker, { queryId: this.#queryId, result, bytes }, signal);
    if (outcome.kind === "deferred") this.#gap("A result was still held when its intake stopped.");
    return outcome;
  }

  /** Whichever sequence comes next is then no second gap. */
  #gap(cause: string): void {
    this.#lastSequence = undefined;
    reportGap(this.#taker, this.#queryId, cause);
  }

  /** The engine numbers a query's results one by one. */
  #follow(sequence: bigint | undefined): void {
    const last = this.#lastSequence;
    if (last !== undefined && sequence !== undefined && sequence !== last && sequence !== last + 1n) {
      this.#gap(`Sequence ${sequence} came after ${last}.`);
    }
    this.#lastSequence = sequence;
  }
}
