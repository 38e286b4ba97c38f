import type { Ledger, StoredGap } from "./ledger.ts";
import type { Mark } from "./receipt.ts";

/** A change's place at its source. Either number is a `bigint` if it is past 2^53. */
export interface SourcePosition {
  readonly sequence: number | bigint;
  readonly sourceTimeMs: number | bigint;
}

/** Deliveries that the broker took from the router, and that never came. Times are in milliseconds since the Unix epoch. */
export interface Gap {
  /** Counts the agent's gaps from 1. */
  readonly id: number;
  readonly queryId: string;
  /** Others between `since` and `until` may have come. */
  readonly missed: number;
  /** The missed deliveries were routed between these times, both included, by the router's clock. */
  readonly since: number;
  readonly until: number;
  /** The last change that came before them. Null if they were the first that a router sent in its run. */
  readonly previous: SourcePosition | null;
  /** The first change that came after them. */
  readonly next: SourcePosition;
  readonly reportedAt: number;
  /** Give this to `agent.replay` to be woken for what was missed. The query must keep a history. */
  readonly replay: { readonly queryId: string; readonly gap: number };
}

/** Is called at least once for each gap, in one of the agent's replicas. A throw is logged. */
export type GapHandler = (gap: Gap) => unknown;

export interface GapSummary {
  /** Gaps ever reported, and the deliveries that they lack. */
  readonly count: number;
  readonly missed: number;
  /** The latest 20, oldest first. */
  readonly latest: readonly Gap[];
}

export function gapOf({ id, queryId, missed, since, previous, next, reportedAt }: StoredGap): Gap {
  const [, , nextRoutedAt] = next;
  return {
    id,
    queryId,
    missed,
    // They change places if the router's clock was set back.
    since: Math.min(since, nextRoutedAt),
    until: Math.max(since, nextRoutedAt),
    previous: previous && positionOf(previous),
    next: positionOf(next),
    reportedAt,
    replay: { queryId, gap: id },
  };
}

export function gapSummaryOf({ totals, gaps }: Ledger): GapSummary {
  return { count: totals.gaps, missed: totals.missed, latest: gaps.map(gapOf) };
}

function positionOf([sequence, sourceTimeMs]: Mark): SourcePosition {
  const exact = (decimal: string): number | bigint =>
    Number.isSafeInteger(Number(decimal)) ? Number(decimal) : BigInt(decimal);
  return { sequence: exact(sequence), sourceTimeMs: exact(sourceTimeMs) };
}
