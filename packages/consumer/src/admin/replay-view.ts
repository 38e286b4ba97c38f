import type { ReplayFindings, ReplaySpan, StoredReplay } from "../journal/replays.ts";
import { limits } from "../limits.ts";
import { replayStateOf } from "../schedule/replay-terms.ts";
import { defined } from "../subscriptions/subscription-options.ts";
import type { Circumstances } from "./reasons.ts";

interface Findings {
  readonly queryId: string;
  /** Changes that were left out, since `where` could not judge them or they could not be read. */
  readonly skipped: number;
  /** Some of the span's changes may be missing from the history. */
  readonly isTruncated: boolean;
  /** When the query's history begins. */
  readonly keptSince: number | null;
  /** Sentences for a person, which quote no row. */
  readonly warnings: readonly string[];
}

/** What a dry run found. */
export interface ReplayPreview extends Findings {
  /** The changes that a replay would send. */
  readonly count: number;
  /** Counting took too long and was cut short, so there may be more. */
  readonly isCountPartial: boolean;
}

/** Times are in milliseconds since the Unix epoch. */
export interface Replay extends Findings {
  readonly id: string;
  readonly state: "running" | "done" | "cancelled" | "failed";
  /** What keeps a running replay's next wake from starting, other than live work. */
  readonly waitingFor?: "paused" | "suspended" | "budget" | "outage" | undefined;
  /** Null for the start of the history. */
  readonly since: number | null;
  readonly until: number;
  readonly where?: string | undefined;
  readonly key?: Readonly<Record<string, string>> | undefined;
  readonly gap?: number | undefined;
  readonly startedAt: number;
  readonly endedAt: number | null;
  /** The changes that it has put in the journal so far, and how many of those are still there, or ended in each way. */
  readonly count: number;
  readonly waiting: number;
  readonly handled: number;
  readonly deadLetters: number;
}

const causes = { suspended: "suspended", over_budget: "budget", outage: "outage", lane_outage: "outage" } as const;

export function previewOf(
  found: ReplaySpan & ReplayFindings,
  { isCountPartial }: Pick<ReplayPreview, "isCountPartial">,
): ReplayPreview {
  const { queryId, count, skipped, isTruncated, keptSince } = found;
  const warnings = warningsOf(found, { isWhole: !isCountPartial });
  if (isCountPartial) warnings.push(`Counting stopped after ${limits.dryRunMsMax / 1000} s, so there may be more.`);
  return { queryId, count, isCountPartial, skipped, isTruncated, keptSince, warnings };
}

export function replayViewOf(replay: StoredReplay, circumstances: Circumstances): Replay {
  const { id, queryId, status, since, until, where, key, gap, startedAt, endedAt } = replay;
  const { count, waiting, handled, deadLetters, skipped, isTruncated, keptSince } = replay;
  const isStopped = status.is === "cancelled" || status.is === "failed";
  const warnings = warningsOf(replay, { isWhole: status.is === "read" });
  const span = { queryId, since, until, where, key: key && { ...key }, gap: gap?.id };
  const progress = { startedAt, endedAt, count, waiting, handled, deadLetters, skipped, isTruncated, keptSince };
  return defined({
    id,
    ...span,
    ...progress,
    state: isStopped ? status.is : endedAt === null ? "running" : "done",
    waitingFor: endedAt === null ? causeOfWaiting(id, circumstances) : undefined,
    warnings: status.is === "failed" ? [status.detail, ...warnings] : warnings,
  });
}

function causeOfWaiting(replayId: string, { intent, policy, facts }: Circumstances): Replay["waitingFor"] {
  if (facts.state.isPaused) return "paused";
  const state = intent && replayStateOf({ replayId, intent, policy }, facts);
  return !state || state.is === "ready" ? undefined : causes[state.is];
}

function warningsOf(found: ReplaySpan & ReplayFindings, { isWhole }: { isWhole: boolean }): string[] {
  const { since, gap, missedFound, skipped, isTruncated, keptSince } = found;
  const warnings: string[] = [];
  if (gap && isWhole && missedFound !== gap.missed) {
    warnings.push(
      missedFound < gap.missed
        ? `Found ${missedFound} of the ${gap.missed} changes that the gap lacks. The rest are not in history, or have come since.`
        : `The gap lacks ${gap.missed} changes, and the agent has no record of ${missedFound}. Some may have come before.`,
    );
  } else if (isTruncated) {
    warnings.push(
      since !== null && keptSince !== null && since < keptSince
        ? `History begins at ${new Date(keptSince).toISOString()}, after the start of the span.`
        : "Part of the span was trimmed or lost before it could be replayed.",
    );
  }
  if (skipped > 0) warnings.push(`Left out, since where could not judge them or they could not be read: ${skipped}.`);
  return warnings;
}
