import { backoffMs, type Clock, describeError, type Logger, type Random, sleep } from "@drasi-agent-router/runtime";
import type { Refusal } from "../intake/refusal.ts";
import type { Outcome } from "./dapr/query-subscription.ts";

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

/** Routes an event again for as long as it is deferred. The outcome is `deferred` only after an abort. */
export async function routeUntilTaken(
  taker: ResultTaker,
  { queryId, body }: { queryId: string; body: Buffer },
  signal: AbortSignal,
): Promise<Outcome> {
  const { clock, random, log } = taker;
  for (let failures = 1; ; failures++) {
    const outcome = await taker
      .route(queryId, body)
      .catch((error: unknown): Outcome => ({ kind: "deferred", reason: describeError(error) }));
    if (outcome.kind !== "deferred") return outcome;
    log.warn({ queryId, failures, reason: outcome.reason }, "Holding a query result. Later ones wait behind it.");
    await sleep(clock, backoffMs(holdBackoff, failures, random), signal);
    if (signal.aborted) return outcome;
  }
}

export function reportGap(taker: ResultTaker, queryId: string, cause: string): void {
  taker.log.warn({ queryId, cause }, "A gap: changes of this query may have been missed.");
  taker.onGap(queryId);
}
