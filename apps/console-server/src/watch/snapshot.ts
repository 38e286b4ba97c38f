import {
  type AgentSummary,
  activity,
  counted,
  type Gap,
  type LetterGroup,
  type ListedInbox,
  type OpenApproval,
  type Overview,
  type QuerySummary,
  type SeriesPoint,
  type Trouble,
} from "@drasi-agent-router/admin";
import type { AgentWatch } from "./agent-watch.ts";
import type { RouterWatch } from "./router-watch.ts";
import { sumBuckets } from "./series.ts";
import { type AgentFacts, recentGapsOf, troubleOfQuery, troublesOfAgent, waitingOf, worstFirst } from "./troubles.ts";

export interface KnownAgent {
  readonly summary: AgentSummary;
  readonly troubles: readonly Trouble[];
  /** Missing if only the router knows of it. */
  readonly watch: AgentWatch | undefined;
  readonly inbox: ListedInbox | undefined;
}

/** The whole deployment as last read, sorted once so that a screen need only take a page of it. */
export interface Snapshot {
  readonly router: Pick<RouterWatch, "fault" | "status">;
  readonly isComplete: boolean;
  readonly totals: Overview["totals"];
  /** This and the next four have trouble first. */
  readonly troubles: readonly Trouble[];
  readonly agents: readonly AgentSummary[];
  readonly agentsByName: ReadonlyMap<string, KnownAgent>;
  readonly queries: readonly QuerySummary[];
  readonly queriesById: ReadonlyMap<string, QuerySummary>;
  /** Those that are retired, or that have lost rules. */
  readonly cutOff: readonly KnownAgent[];
  readonly unreachable: readonly AgentSummary[];
  readonly buckets: readonly SeriesPoint[];
  readonly approvals: readonly OpenApproval[];
  readonly letterGroups: readonly LetterGroup[];
  readonly gaps: readonly (Gap & { readonly agent: string })[];
}

const troublesPerAgentMax = 5;
const queriesPerAgentMax = 20;

export function snapshotOf(router: RouterWatch, everyWatch: readonly AgentWatch[], now: number): Snapshot {
  // Of an agent's replicas, one that answers speaks for all.
  const watches = new Map(
    everyWatch.toSorted((a, b) => Number(!a.fault) - Number(!b.fault)).map((each) => [each.name, each]),
  );
  const known = [...new Set([...watches.keys(), ...router.inboxes.keys()])]
    .sort()
    .map((name) => knownAgentOf(name, watches.get(name), router, now))
    .sort((a, b) => worstFirst(a.summary, b.summary) || b.summary.waiting - a.summary.waiting);
  const agents = known.map(({ summary }) => summary);
  const queries = Array.from(
    router.queries.values(),
    (query): QuerySummary => ({
      ...query,
      health: troubleOfQuery(query)?.health ?? "ok",
    }),
  ).sort(worstFirst);
  const readings = [...watches].flatMap(([agent, { reading }]) => (reading ? [{ agent, reading }] : []));
  const total = (figure: "waiting" | "running" | "approvals" | "dead_letters" | "gaps"): number =>
    agents.reduce((sum, agent) => sum + agent[figure], 0);
  return {
    router: { fault: router.fault, status: router.status },
    isComplete:
      (router.fault ?? router.inboxesAsOf) !== undefined && everyWatch.every(({ reading, fault }) => reading ?? fault),
    totals: {
      rules: router.status?.rules ?? 0,
      waiting: total("waiting"),
      running: total("running"),
      approvals: total("approvals"),
      dead_letters: total("dead_letters") + (router.status?.packed_event_dead_letters ?? 0),
      gaps: total("gaps"),
    },
    troubles: [...troublesOfRouter(router), ...known.flatMap(({ troubles }) => troubles)].sort(worstFirst),
    agents,
    agentsByName: new Map(known.map((each) => [each.summary.agent, each])),
    queries,
    queriesById: new Map(queries.map((query) => [query.query_id, query])),
    cutOff: known.filter(
      ({ inbox, troubles }) => inbox?.is_retired || troubles.some(({ kind }) => kind === "rules_missing"),
    ),
    unreachable: agents.filter(({ fault }) => fault),
    buckets: [
      ...sumBuckets([router.buckets, ...readings.map(({ reading }) => reading.buckets)], activity.bucketMs).values(),
    ],
    approvals: readings
      .flatMap(({ agent, reading }) => reading.approvals.map((approval) => ({ agent, ...approval })))
      .sort((a, b) => a.expires_at - b.expires_at),
    letterGroups: [...router.letterGroups, ...readings.flatMap(({ reading }) => reading.letterGroups)].sort(
      (a, b) => b.count - a.count,
    ),
    gaps: readings
      .flatMap(({ agent, reading }) => recentGapsOf(reading, now).map((gap) => ({ agent, ...gap })))
      .sort((a, b) => b.reported_at - a.reported_at),
  };
}

function troublesOfRouter({ fault, status, queries }: RouterWatch): Trouble[] {
  const troubles = [...queries.values()].flatMap((query) => troubleOfQuery(query) ?? []);
  const refused = status?.packed_event_dead_letters ?? 0;
  if (refused > 0) {
    troubles.push({
      kind: "dead_letters",
      health: "trouble",
      text: `The router refused ${counted(refused, "event")}.`,
    });
  }
  if (fault) troubles.unshift({ kind: "router_down", health: "trouble", text: fault.message, since: fault.since });
  return troubles;
}

function knownAgentOf(name: string, watch: AgentWatch | undefined, router: RouterWatch, now: number): KnownAgent {
  const inbox = router.inboxes.get(name);
  const facts: AgentFacts = { name, watch, inbox, inboxesAsOf: router.inboxesAsOf, now };
  const troubles = troublesOfAgent(facts);
  const { status, queryIds = [], buckets = [] } = watch?.reading ?? {};
  const lastHour = buckets.filter(({ at }) => at > now - activity.keptMs);
  const sumOf = (figure: "wakes" | "tokens" | "cost"): number => lastHour.reduce((sum, each) => sum + each[figure], 0);
  const summary: AgentSummary = {
    agent: name,
    health: troubles[0]?.health ?? "ok",
    presence: watch?.fault ? "unreachable" : (watch?.found.presence ?? "unknown"),
    fault: watch?.fault ?? null,
    troubles: troubles.slice(0, troublesPerAgentMax),
    query_ids: inbox?.rules ? inbox.query_ids : queryIds.slice(0, queriesPerAgentMax),
    query_count: inbox?.rules || queryIds.length,
    paused: status?.paused ?? false,
    waiting: waitingOf(facts),
    running: status?.running ?? 0,
    approvals: status?.approvals ?? 0,
    dead_letters: (status?.dead_letters ?? 0) + (inbox?.dead_letters ?? 0),
    gaps: recentGapsOf(watch?.reading, now).length,
    wakes: sumOf("wakes"),
    tokens: sumOf("tokens"),
    cost: sumOf("cost"),
  };
  return { summary, troubles, watch, inbox };
}
