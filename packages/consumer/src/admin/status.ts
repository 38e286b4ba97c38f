import type { DeadLetters } from "@drasi-agent-router/runtime";
import type { AgentContext } from "../context.ts";
import { type GapSummary, gapSummaryOf } from "../journal/gap.ts";
import type { Journal } from "../journal/journal.ts";
import { type Fate, fates } from "../journal/outcomes.ts";
import type { SeenStore } from "../journal/seen-store.ts";
import { loadOf } from "../journal/row-loads.ts";
import { type Charges, type JournalState, laneRecordOf } from "../journal/state.ts";
import type { SpendRecord } from "../journal/typed-record.ts";
import { groupHeldUntil } from "../schedule/group-limits.ts";
import {
  type AgentFacts,
  agentBudget,
  intentsWithLanes,
  laneStateOf,
  type OpenCall,
  sharingLaneCount,
  type SuspensionCause,
} from "../schedule/lane-state.ts";
import type { Pacing, Retry } from "../schedule/options.ts";
import { type Account, leftOf, type Shortfall, usedOf } from "../schedule/spend.ts";
import type { Intent } from "../subscriptions/intent.ts";
import type { IntentStore, Intents } from "../subscriptions/intent-store.ts";
import type { Policies, Policy } from "../subscriptions/policy.ts";
import { capsOf, isCapped, nothing, type SpendOptions, usageOf } from "../subscriptions/spend-options.ts";
import type { Usage } from "../wake.ts";
import type { RecordView } from "./record-view.ts";

export interface AgentStatus {
  /** Changes and resumes ever put in the journal. Each is `waiting`, or in one of the `counts`. */
  readonly admitted: number;
  readonly waiting: number;
  readonly paused: boolean;
  /** Wakes, whose changes are among those `waiting`. */
  readonly running: number;
  /** What is left of the budget. */
  readonly wakesLeft: number;
  /** If the agent has a cap, or its calls have been charged lately. */
  readonly spend?: SpendStatus;
  /** Those that are open. Neither is among the `waiting`. */
  readonly waits: number;
  readonly approvals: number;
  readonly counts: Readonly<Record<Fate, number>>;
  readonly deadLetters: { readonly count: number; readonly evicted: number };
  /** Deliveries that never came. */
  readonly gaps: GapSummary;
  /** One for each subscription. */
  readonly lanes: readonly LaneStatus[];
}

export interface SpendStatus {
  /** In the period, with the reserves of the calls that are running. */
  readonly used: Usage;
  /** For each unit that has a cap. */
  readonly left: Usage;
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
  /** The unit of `spend` that it is short of. */
  readonly limit?: Shortfall["limit"];
  readonly spend?: SpendStatus;
  /** With `groupBy`, how many groups have reached a cap of `perGroup` on wakes, tokens or cost. */
  readonly cappedGroups?: number;
  /** While its current rows are being loaded, how many are in the journal. */
  readonly loadedRows?: number;
}

export interface StatusSources {
  readonly context: AgentContext;
  readonly settings: { readonly pacing: Pacing; readonly retry: Retry; readonly spend?: SpendOptions | undefined };
  readonly journal: Journal;
  readonly records: RecordView;
  readonly intents: IntentStore;
  readonly policies: Policies;
  readonly deadLetters: DeadLetters;
  readonly seen: SeenStore;
}

/** As any replica can work them out, which does not know when the running wakes began. */
export function storedFacts(
  state: Readonly<JournalState>,
  { intents, policies }: { intents: Intents; policies: ReadonlyMap<string, Policy> },
  { context, settings }: Pick<StatusSources, "context" | "settings">,
): AgentFacts {
  const now = context.backend.clock.now();
  const running = state.wakes.filter(({ status }) => status.is === "running");
  return {
    state,
    openCalls: running.map(({ queryId, reserved }) => ({
      queryId,
      startedAt: now,
      held: reserved ?? nothing,
      group: reserved?.group,
    })),
    laneCount: sharingLaneCount(intents, policies),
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
  const facts = storedFacts(state, { intents, policies: withCode }, sources);
  const spends = state.records.spend > 0 ? (await sources.records.refresh()).spends : new Map<string, SpendRecord>();
  return {
    admitted,
    waiting,
    paused: state.isPaused,
    running: facts.openCalls.length,
    wakesLeft: Math.max(0, agentBudget(facts).left),
    ...spendStatusOf(capsOf(sources.settings.spend), state.charges, facts.openCalls, facts.now),
    waits: state.records.wait,
    approvals: state.records.approval,
    counts: Object.fromEntries(fates.map((fate) => [fate, state.counts[fate] ?? 0])) as Record<Fate, number>,
    deadLetters: { count, evicted },
    gaps: gapSummaryOf(ledger),
    lanes: intentsWithLanes(intents).map((intent) =>
      laneStatusOf(intent, withCode.get(intent.queryId), { ...facts, spends }),
    ),
  };
}

function spendStatusOf(
  cap: Account["cap"],
  charges: Charges,
  calls: readonly OpenCall[],
  now: number,
): { spend?: SpendStatus } {
  const account = { cap, charges, held: calls.map(({ held }) => held) };
  const [used, { tokens, nanos }] = [usedOf(account, now), leftOf([account], now)];
  if (!isCapped(cap) && used.tokens + used.nanos === 0) return {};
  return { spend: { used: usageOf(used), left: usageOf({ tokens: Math.max(0, tokens), nanos: Math.max(0, nanos) }) } };
}

type LaneFacts = AgentFacts & { readonly spends: ReadonlyMap<string, SpendRecord> };

function laneStatusOf(intent: Intent, policy: Policy | undefined, facts: LaneFacts): LaneStatus {
  const { queryId } = intent;
  const { state, openCalls, now } = facts;
  const lane = laneStateOf(intent, policy, facts);
  const { capped, charges } = laneRecordOf(state, queryId);
  const isLoading = lane.is === "suspended" && lane.cause === "loading_rows";
  const ownCalls = openCalls.filter((call) => call.queryId === queryId);
  return {
    queryId,
    state: lane.is,
    ...(lane.is === "suspended" && { cause: lane.cause }),
    ...(lane.is === "outage" && { since: lane.outage.since, until: lane.outage.probeAt }),
    ...(lane.is === "over_budget" && Number.isFinite(lane.until) && { until: lane.until }),
    ...(lane.is === "over_budget" && lane.limit && { limit: lane.limit }),
    ...(isLoading && { loadedRows: loadOf(state, intent)?.count ?? 0 }),
    ...spendStatusOf(policy?.spend.caps.lane ?? capsOf(), charges, ownCalls, now),
    ...(policy?.groups && { cappedGroups: cappedGroupsOf(queryId, policy, facts) }),
    cappedKeys: capped && capped.until > now ? capped.keys : 0,
  };
}

function cappedGroupsOf(queryId: string, policy: Policy, facts: LaneFacts): number {
  const ended = { ...facts, openCalls: [], spendOf: (group: string) => facts.spends.get(group) };
  const own = [...facts.spends.values()].filter((record) => record.queryId === queryId);
  return own.filter(({ group }) => groupHeldUntil(group, policy, ended) !== undefined).length;
}

/** The status, with what an operator's routes and the metrics add to it. */
export interface Overview {
  readonly now: number;
  readonly status: AgentStatus;
  readonly oldestAt: number | undefined;
  /** All that the journal holds. */
  readonly entries: number;
  readonly bytes: number;
  readonly intents: readonly Intent[];
}

export async function overviewOf(sources: StatusSources): Promise<Overview> {
  const { context, journal, intents } = sources;
  const status = await statusOf(sources);
  const { entries, bytes, state } = journal.snapshot;
  const { wait, approval, spend } = state.records;
  const hasRecords = wait + approval + spend > 0 || state.replays.some(({ waiting }) => waiting > 0);
  const oldestAt = hasRecords
    ? await sources.records.oldestAt()
    : (await journal.readAfter(-1, { itemsMax: 1, bytesMax: 1 }))[0]?.at;
  return {
    now: context.backend.clock.now(),
    status,
    oldestAt,
    entries,
    bytes,
    intents: [...intents.latest.values()],
  };
}
