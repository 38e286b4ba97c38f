import {
  type AdminRoute,
  agentRoute,
  type Attempt,
  type LiveWake,
  type SubscriptionTerms,
} from "@drasi-agent-router/admin";
import type { Journal } from "../journal/journal.ts";
import type { StoredWake } from "../journal/state.ts";
import type { Audit, AuditRecord } from "../run/audit.ts";
import type { Intent } from "../subscriptions/intent.ts";
import type { Declared } from "../subscriptions/policy.ts";
import { usageOf } from "../subscriptions/spend-options.ts";
import { defined } from "../subscriptions/subscription-options.ts";
import type { StatusSources } from "./status.ts";
import { WakeActivity } from "./wake-activity.ts";

export interface WatchSources extends Pick<StatusSources, "context" | "intents" | "records"> {
  readonly settings: Pick<StatusSources["settings"], "pacing" | "spend"> & Pick<Declared, "queries">;
  readonly audit: Audit;
}

const wakesShownMax = 50;

/** What the console shows of an agent beside its status. `showsText` allows what may quote a row. */
export function watchRoutes(sources: WatchSources, { showsText }: { showsText: boolean }): AdminRoute[] {
  const { context, settings, intents, records, audit } = sources;
  const wakeActivity = new WakeActivity(audit, context.backend.clock);

  function termsOf({ queryId, isFixed, isByModel, operations, instructions, handling }: Intent): SubscriptionTerms {
    const { schema: _schema, onWake: _onWake, ...defaults } = settings.queries.get(queryId) ?? {};
    return {
      query_id: queryId,
      made_by: isFixed ? "code" : isByModel ? "model" : "runtime",
      instructions: showsText ? instructions : null,
      options: showsText ? { operations, ...defaults, ...defined(handling) } : null,
    };
  }

  return [
    agentRoute("activity", async () => ({ buckets: await wakeActivity.buckets() })),
    agentRoute("subscriptions", async () => ({
      pacing: settings.pacing,
      spend: settings.spend ?? null,
      subscriptions: Array.from((await intents.fresh()).values(), termsOf),
    })),
    agentRoute("wakes", async () => {
      const [{ state }, latest] = await Promise.all([records.journal.refresh(), audit.latest(wakesShownMax)]);
      const isRunning = ({ status }: StoredWake): number => Number(status.is === "running");
      const shown = state.wakes.toSorted((a, b) => isRunning(b) - isRunning(a)).slice(0, wakesShownMax);
      return {
        live: await liveWakesOf(shown, records.journal),
        live_count: state.wakes.length,
        attempts: latest
          .reverse()
          .sort((a, b) => b.at - a.at)
          .map(attemptOf),
      };
    }),
  ];
}

async function liveWakesOf(wakes: readonly StoredWake[], journal: Journal): Promise<LiveWake[]> {
  const live: LiveWake[] = [];
  for (const { key, queryId, status, members, attempts, reserved } of wakes) {
    // One at a time, since a change may be long.
    const [first] = await journal.read(members[0]?.slice(0, 1) ?? []);
    live.push({
      key,
      query_id: queryId,
      state: status.is,
      changes: members.length,
      attempts,
      arrived_at: first?.at ?? null,
      next_at: status.is === "waiting" && status.until > 0 ? status.until : null,
      reserved: reserved && status.is === "running" ? usageOf(reserved) : null,
    });
  }
  return live;
}

function attemptOf({ at, idempotencyKey, queryId, result, eventIds, durationMs, spend }: AuditRecord): Attempt {
  const changes = eventIds.length;
  return {
    at,
    key: idempotencyKey,
    query_id: queryId,
    result,
    changes,
    duration_ms: durationMs ?? null,
    spend: spend ?? null,
  };
}
