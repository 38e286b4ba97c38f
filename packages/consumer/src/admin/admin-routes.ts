import {
  type AdminRoute,
  agentRoute,
  argumentsOf,
  type DeadLetterAdmin,
  deadLetterRoutes,
  type Gap as GapAnswer,
  guarded,
  type Imported,
} from "@drasi-agent-router/admin";
import { metricsPage, type Route, type ServiceSpec } from "@drasi-agent-router/runtime";
import { z } from "zod";
import { type AgentContext, nameOf } from "../context.ts";
import type { Gap } from "../journal/gap.ts";
import type { SeenStore } from "../journal/seen-store.ts";
import type { IntentStore } from "../subscriptions/intent-store.ts";
import { pythonDocument, readPythonIntents } from "../subscriptions/python-intents.ts";
import { defined, type QueryOptions } from "../subscriptions/subscription-options.ts";
import type { Subscriptions } from "../subscriptions/subscriptions.ts";
import { type SettingsSources, settingsRoute } from "./agent-settings.ts";
import { approvalRoutes } from "./approval-routes.ts";
import type { Approvals } from "./approvals.ts";
import type { Explanation, Question } from "./explain.ts";
import { type ReplayTarget, replayRoutes } from "./replay-routes.ts";
import { importIntents, type Restored, resubscribe } from "./restoring.ts";
import type { Overview } from "./status.ts";
import { type WatchSources, watchRoutes } from "./watch-routes.ts";

/** What an operator's routes can ask of an agent. */
export interface AdminTarget extends SettingsSources, Omit<WatchSources, "settings"> {
  readonly context: AgentContext;
  readonly intents: IntentStore;
  readonly seen: SeenStore;
  readonly subscriptions: Subscriptions;
  readonly queries: ReadonlyMap<string, QueryOptions>;
  readonly deadLetters: DeadLetterAdmin;
  readonly approvals: Approvals;
  readonly replays: ReplayTarget;
  readonly metrics: ServiceSpec["metrics"];
  overview(): Promise<Overview>;
  explain(question: Question): Promise<Explanation>;
  resync(queryId: string): Promise<void>;
  setPaused(isPaused: boolean): Promise<void>;
  /** Rejects unless the agent has started and not stopped. */
  whileRunning<Result>(work: () => Promise<Result>): Promise<Result>;
}

const explaining = z.strictObject({
  query_id: z.string().min(1),
  key: z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])).optional(),
  event_ids: z.array(z.string()).optional(),
});
const resyncing = z.strictObject({ query_id: z.string().min(1) });
const importing = z.strictObject({ document: z.unknown(), dry_run: z.boolean().default(false) });

/** Who can reach the user's server is not known, so it is never taken to be local. */
export function adminRoutes(target: AdminTarget, token: string | undefined): Route[] {
  // Where there is a token, the guard lets no caller through without it.
  const looking = lookingRoutes(target, { showsWhere: token !== undefined });
  const routes = [
    ...looking,
    ...watchRoutes(target, { showsText: token !== undefined }),
    settingsRoute(target),
    ...changingRoutes(target),
    ...deadLetterRoutes(target.deadLetters),
    ...approvalRoutes(target.approvals),
    ...replayRoutes(target.replays, {
      showsFilters: token !== undefined,
      now: () => target.context.backend.clock.now(),
    }),
  ];
  const source = target.metrics;
  return [
    ...guarded(routes, { token, isLocal: false, log: target.context.log }),
    { method: "GET", path: "/metrics", handle: () => metricsPage(source ? [source] : []) },
  ];
}

function lookingRoutes(target: AdminTarget, { showsWhere }: { showsWhere: boolean }): AdminRoute[] {
  const { context } = target;
  const agent = nameOf(context);
  return [
    agentRoute("status", async () => {
      const { now, status, oldestAt = null, intents } = await target.overview();
      const { wakesLeft, deadLetters, lanes, gaps, ...rest } = status;
      const subscriptions = intents.map(({ queryId, operations, status, isFixed, handling, narrowing, expiresAt }) => {
        const { key = null, changed = null, where: own } = { ...target.queries.get(queryId), ...defined(handling) };
        const added = narrowing?.where;
        const where = own !== undefined && added !== undefined ? `(${own}) && (${added})` : (own ?? added ?? null);
        // A where may quote a row's values.
        const filters = { key, changed, has_where: where !== null, where: showsWhere ? where : null };
        const fromModel = added !== undefined && { model_where: showsWhere ? added : null };
        const ends = expiresAt !== null && { expires_at: expiresAt };
        return { query_id: queryId, operations, status, fixed: isFixed, ...filters, ...fromModel, ...ends };
      });
      const names = { agent, router_id: context.routerId, topic_name: context.inbox };
      return {
        ...names,
        now,
        ...rest,
        oldest_at: oldestAt,
        wakes_left: wakesLeft,
        dead_letters: deadLetters.count,
        gaps: { ...gaps, latest: gaps.latest.map(gapJson) },
        subscriptions,
        lanes: lanes.map(({ queryId, cappedKeys, cappedGroups, loadedRows, ...lane }) => ({
          query_id: queryId,
          ...lane,
          capped_keys: cappedKeys,
          capped_groups: cappedGroups,
          loaded_rows: loadedRows,
        })),
      };
    }),
    agentRoute("explain", async (request) => {
      const { query_id, key, event_ids: eventIds } = argumentsOf(request, explaining);
      const { changes, unknownBefore, gaps, ...why } = await target.explain({ queryId: query_id, key, eventIds });
      const listed = changes.map(({ eventId, isReplay, ...change }) => ({
        ...change,
        event_id: eventId,
        is_replay: isReplay,
      }));
      return { query_id, agent, ...why, changes: listed, unknown_before: unknownBefore, gaps: gaps.map(gapJson) };
    }),
    agentRoute("exportIntents", async (_request, audit) => {
      const intents = await target.whileRunning(() => target.intents.fresh());
      audit({ count: intents.size });
      return pythonDocument(context, [...intents.values()]);
    }),
  ];
}

/** A position's numbers are strings, since they may pass 2^53. */
function gapJson({ queryId, previous, next, reportedAt, replay, ...rest }: Gap): GapAnswer {
  const position = ({ sequence, sourceTimeMs }: Gap["next"]): GapAnswer["next"] => ({
    sequence: String(sequence),
    source_time_ms: String(sourceTimeMs),
  });
  const sides = { previous: previous && position(previous), next: position(next) };
  return {
    query_id: queryId,
    ...rest,
    ...sides,
    reported_at: reportedAt,
    replay: { query_id: queryId, gap: replay.gap },
  };
}

function changingRoutes(target: AdminTarget): AdminRoute[] {
  const pausing = (name: "pause" | "resume"): AdminRoute =>
    agentRoute(name, async (_request, audit) => {
      const paused = name === "pause";
      await target.setPaused(paused);
      audit({ paused });
      return { paused };
    });
  const listed = (results: readonly Restored[]): { results: Imported[] } => ({
    results: results.map(({ queryId, ...result }) => ({ query_id: queryId, ...result })),
  });
  return [
    pausing("pause"),
    pausing("resume"),
    agentRoute("resubscribe", async (_request, audit) => {
      const results = await target.whileRunning(() => resubscribe(target));
      audit({ count: results.length });
      return listed(results);
    }),
    agentRoute("resync", async (request, audit) => {
      const { query_id } = argumentsOf(request, resyncing);
      await target.resync(query_id);
      audit({ queryId: query_id });
      return { query_id };
    }),
    agentRoute(
      "importIntents",
      async (request, audit) => {
        const { document, dry_run } = argumentsOf(request, importing);
        const wanted = readPythonIntents(target.context, document);
        if (!dry_run) await target.whileRunning(() => target.seen.expectNothingEarlier());
        const results = await target.whileRunning(() => importIntents(target, wanted, dry_run));
        if (!dry_run) audit({ count: results.filter(({ result }) => /^(created|updated)$/.test(result)).length });
        return listed(results);
      },
      { bodyBytesMax: 16 * 1024 * 1024 },
    ),
  ];
}
