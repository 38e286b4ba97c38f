import type { Tenant } from "@drasi-agent-router/runtime";
import type { AgentStatus } from "../agent.ts";
import type { AgentContext } from "../context.ts";
import type { Intent } from "../subscriptions/intent.ts";
import { type Fate, fates, type JournalState } from "../journal/journal.ts";
import type { AgentParts } from "../parts.ts";
import type { Pacing } from "../settings.ts";
import { type Budget, budgetOf } from "../wakes/budget.ts";

export interface Overview {
  readonly context: AgentContext;
  readonly now: number;
  readonly status: AgentStatus;
  readonly oldestAt: number | undefined;
  readonly fullRatio: number;
  readonly intents: readonly Intent[];
}

/** As any replica can work it out, which does not know when the running wakes began. */
export function storedBudget({ wakes, spent }: JournalState, now: number, pacing: Pacing): Budget {
  const running = wakes.filter(({ status }) => status.is === "running").map(() => now);
  return budgetOf(spent, running, now, pacing);
}

export async function statusOf({ journal, deadLetters, context, settings }: AgentParts): Promise<AgentStatus> {
  const { appended, items, state } = await journal.refresh();
  const { count, evicted } = await deadLetters.totals();
  return {
    admitted: appended,
    waiting: items,
    paused: state.isPaused,
    running: state.wakes.filter(({ status }) => status.is === "running").length,
    wakesLeft: Math.max(0, storedBudget(state, context.backend.clock.now(), settings.pacing).left),
    counts: Object.fromEntries(fates.map((fate) => [fate, state.counts[fate] ?? 0])) as Record<Fate, number>,
    deadLetters: { count, evicted },
  };
}

export async function overviewOf(parts: AgentParts): Promise<Overview> {
  const { context, journal, settings } = parts;
  const [status, intents] = await Promise.all([statusOf(parts), parts.intents.fresh()]);
  const { items, bytes } = journal.latest;
  const [oldest] = await journal.scan(-1, { itemsMax: 1, bytesMax: 1 });
  const fullRatio = Math.max(items / settings.journal.itemsMax, bytes / settings.journal.bytesMax);
  const now = context.backend.clock.now();
  return { context, now, status, oldestAt: oldest?.at, fullRatio, intents: [...intents.values()] };
}

export function metricSourceOf(parts: AgentParts): Tenant["metrics"] {
  const { metrics } = parts.observer;
  return metrics && { getMetricsAsJSON: async () => metrics.gather(await overviewOf(parts).catch(() => undefined)) };
}

export async function setPaused({ journal, alarm, context }: AgentParts, isPaused: boolean): Promise<void> {
  await journal.commit({
    change(state) {
      if (state.isPaused && !isPaused) state.resumedAt = context.backend.clock.now();
      state.isPaused = isPaused;
    },
  });
  alarm.ring();
}
