import type { DeadLetters } from "@drasi-agent-router/runtime";
import type { AgentContext } from "../context.ts";
import { type GapSummary, gapSummaryOf } from "../journal/gap.ts";
import type { Journal } from "../journal/journal.ts";
import { type Fate, fates } from "../journal/outcomes.ts";
import type { SeenStore } from "../journal/seen-store.ts";
import { type JournalState, laneRecordOf } from "../journal/state.ts";
import {
  type AgentFacts,
  agentBudget,
  intentsWithLanes,
  laneStateOf,
  type SuspensionCause,
} from "../schedule/lane-state.ts";
import type { Pacing, Retry } from "../schedule/options.ts";
import type { Intent } from "../subscriptions/intent.ts";
import type { IntentStore, Intents } from "../subscriptions/intent-store.ts";
import type { Policies } from "../subscriptions/policy.ts";

export interface AgentStatus {
  /** Changes ever put in the journal. Each is `waiting`, or in one of the `counts`. */
  readonly admitted: number;
  readonly waiting: number;
  readonly paused: boolean;
  /** Wakes, whose changes are among those `waiting`. */
  readonly running: number;
  /** What is left of the budget. */
  readonly wakesLeft: number;
  readonly counts: Readonly<Record<Fate, number>>;
  readonly deadLetters: { readonly count: number; readonly evicted: number };
  /** Deliveries that never came. */
  readonly gaps: GapSummary;
  /** One for each subscription. */
  readonly lanes: readonly LaneStatus[];
}

/** One subscription's share of the agent. Times are in milliseconds since the Unix epoch. */
export interface LaneStatus {
  readonly queryId: string;
  readonly state: "ready" | "outage" | "over_budget" | "suspended";
  /** Why it is suspended. Whether code is missing is this replica's own view. */
  readonly cause?: SuspensionCause;
  /** When the outage began. */
  readonly since?: number;
  /** When its next probe is due, or its budget next grows. */
  readonly until?: number;
  /** How many of its keys have lately had to wait for `keyCap`. */
  readonly cappedKeys: number;
}

export interface StatusSources {
  readonly context: AgentContext;
  readonly settings: { readonly pacing: Pacing; readonly retry: Retry };
  readonly journal: Journal;
  readonly intents: IntentStore;
  readonly policies: Policies;
  readonly deadLetters: DeadLetters;
  readonly seen: SeenStore;
}

/** As any replica can work them out, which does not know when the running wakes began. */
export function storedFacts(
  state: Readonly<JournalState>,
  intents: Intents,
  { context, settings }: Pick<StatusSources, "context" | "settings">,
): AgentFacts {
  const now = context.backend.clock.now();
  const running = state.wakes.filter(({ status }) => status.is === "running");
  return {
    state,
    openCalls: running.map(({ queryId }) => ({ queryId, startedAt: now })),
    laneCount: intentsWithLanes(intents).length,
    now,
    pacing: settings.pacing,
    retry: settings.retry,
  };
}

export async function statusOf(sources: StatusSources): Promise<AgentStatus> {
  const { journal, deadLetters, policies } = sources;
  const [{ admitted, waiting, state }, { count, evicted }, intents, ledger] = await Promise.all([
    journal.refresh(),
    deadLetters.totals(),
    sources.intents.fresh(),
    sources.seen.refresh(),
  ]);
  const withCode = await policies.of(intents);
  const facts = storedFacts(state, intents, sources);
  return {
    admitted,
    waiting,
    paused: state.isPaused,
    running: facts.openCalls.length,
    wakesLeft: Math.max(0, agentBudget(facts).left),
    counts: Object.fromEntries(fates.map((fate) => [fate, state.counts[fate] ?? 0])) as Record<Fate, number>,
    deadLetters: { count, evicted },
    gaps: gapSummaryOf(ledger),
    lanes: intentsWithLanes(intents).map((intent) => laneStatusOf(intent, withCode.has(intent.queryId), facts)),
  };
}

function laneStatusOf(intent: Intent, hasCode: boolean, facts: AgentFacts): LaneStatus {
  const { queryId } = intent;
  const lane = laneStateOf(intent, hasCode, facts);
  const { capped } = laneRecordOf(facts.state, queryId);
  return {
    queryId,
    state: lane.is,
    ...(lane.is === "suspended" && { cause: lane.cause }),
    ...(lane.is === "outage" && { since: lane.outage.since, until: lane.outage.probeAt }),
    ...(lane.is === "over_budget" && { until: lane.until }),
    cappedKeys: capped && capped.until > facts.now ? capped.keys : 0,
  };
}

/** The status, with what an operator's routes and the metrics add to it. */
export interface Overview {
  readonly now: number;
  readonly status: AgentStatus;
  readonly oldestAt: number | undefined;
  readonly bytes: number;
  readonly intents: readonly Intent[];
}

export async function overviewOf(sources: StatusSources): Promise<Overview> {
  const { context, journal, intents } = sources;
  const status = await statusOf(sources);
  const { bytes } = journal.snapshot;
  const [oldest] = await journal.readAfter(-1, { itemsMax: 1, bytesMax: 1 });
  return {
    now: context.backend.clock.now(),
    status,
    oldestAt: oldest?.at,
    bytes,
    intents: [...intents.latest.values()],
  };
}
