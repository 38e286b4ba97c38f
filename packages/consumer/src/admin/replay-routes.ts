import {
  type AdminRoute,
  agentRoute,
  argumentsOf,
  type ReplayPreview as PreviewAnswer,
  type Replay as ReplayAnswer,
} from "@drasi-agent-router/admin";
import { z } from "zod";
import type { Replay, ReplayPreview } from "./replay-view.ts";
import type { ReplayOptions } from "./replays.ts";

export interface ReplayTarget {
  request(options: ReplayOptions): Promise<Replay | ReplayPreview>;
  list(): Promise<Replay[]>;
  cancel(id: string): Promise<Replay>;
}

const starting = z.strictObject({
  query_id: z.string().min(1),
  since: z.number().optional(),
  until: z.number().optional(),
  where: z.string().optional(),
  key: z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])).optional(),
  gap: z.int().optional(),
  dry_run: z.boolean().default(false),
});
const cancelling = z.strictObject({ id: z.string() });

/** A replay's `where` and `key` may quote a row, so the list shows them only where there is a token. */
export function replayRoutes(
  replays: ReplayTarget,
  { showsFilters, now }: { showsFilters: boolean; now: () => number },
): AdminRoute[] {
  return [
    agentRoute("replay", async (request, audit) => {
      const { query_id: queryId, dry_run: dryRun, ...span } = argumentsOf(request, starting);
      const result = await replays.request({ queryId, dryRun, ...span });
      const { since, until, gap } = span;
      audit({ queryId, since, until, gap, dryRun, replayId: "id" in result ? result.id : undefined });
      return "id" in result ? { replay: replayJson(result, true) } : { preview: previewJson(result) };
    }),
    agentRoute("replays", async () => {
      return { now: now(), replays: (await replays.list()).map((replay) => replayJson(replay, showsFilters)) };
    }),
    agentRoute("cancelReplay", async (request, audit) => {
      const replay = await replays.cancel(argumentsOf(request, cancelling).id);
      audit({ queryId: replay.queryId, replayId: replay.id });
      return { replay: replayJson(replay, true) };
    }),
  ];
}

function findingsJson({
  count,
  skipped,
  isTruncated,
  keptSince,
  warnings,
}: Replay | ReplayPreview): Omit<PreviewAnswer, "query_id" | "is_count_partial"> {
  return { count, skipped, is_truncated: isTruncated, kept_since: keptSince, warnings };
}

function previewJson(preview: ReplayPreview): PreviewAnswer {
  return { query_id: preview.queryId, is_count_partial: preview.isCountPartial, ...findingsJson(preview) };
}

function replayJson(replay: Replay, showsFilters: boolean): ReplayAnswer {
  const { id, state, since, until, gap = null, where = null, key = null, waiting, handled } = replay;
  return {
    id,
    query_id: replay.queryId,
    state,
    waiting_for: replay.waitingFor ?? null,
    since,
    until,
    gap,
    has_where: where !== null,
    where: showsFilters ? where : null,
    has_key: key !== null,
    key: showsFilters ? key : null,
    started_at: replay.startedAt,
    ended_at: replay.endedAt,
    waiting,
    handled,
    dead_letters: replay.deadLetters,
    ...findingsJson(replay),
  };
}
