import {
  counted,
  type Gap,
  type Health,
  type Lane,
  type ListedInbox,
  laneWaitOf,
  type RouterQuery,
  type Trouble,
} from "@drasi-agent-router/admin";
import type { AgentReading, AgentWatch } from "./agent-watch.ts";

/** What both sides say of one agent. Either may know nothing of it. */
export interface AgentFacts {
  readonly name: string;
  readonly watch: Pick<AgentWatch, "found" | "reading" | "fault"> | undefined;
  readonly inbox: ListedInbox | undefined;
  /** Every inbox has been read since this time. */
  readonly inboxesAsOf: number | undefined;
  readonly now: number;
}

type Maybe = Trouble | false | undefined;

/** Nothing clears a gap, so only a recent one needs attention. */
const recentGapMs = 86_400_000;

const ranks: Readonly<Record<Health, number>> = { trouble: 0, attention: 1, ok: 2 };

export const worstFirst = (a: { health: Health }, b: { health: Health }): number => ranks[a.health] - ranks[b.health];

export function recentGapsOf(reading: AgentReading | undefined, now: number): Gap[] {
  return reading?.status.gaps.latest.filter(({ reported_at }) => reported_at > now - recentGapMs) ?? [];
}

/** Changes in its journal, its inbox and its outbox. */
export function waitingOf({ watch, inbox }: AgentFacts): number {
  return (watch?.reading?.status.waiting ?? 0) + (inbox?.backlog ?? 0);
}

/** The worst first. */
export function troublesOfAgent(facts: AgentFacts): Trouble[] {
  const { name: agent, watch, inbox, now } = facts;
  const status = watch?.reading?.status;
  const letters = (status?.dead_letters ?? 0) + (inbox?.dead_letters ?? 0);
  const missed = recentGapsOf(watch?.reading, now).reduce((sum, gap) => sum + gap.missed, 0);
  const found: Maybe[] = [
    presenceTrouble(facts),
    ...routingTroubles(facts),
    ...(status?.lanes.map((lane) => laneTrouble(lane, status.waiting)) ?? []),
    letters > 0 && { kind: "dead_letters", health: "trouble", text: `It has ${counted(letters, "dead letter")}.` },
    missed > 0 && { kind: "gaps", health: "trouble", text: `${counted(missed, "change")} never reached it.` },
    status?.paused && { kind: "paused", health: "attention", text: "It is paused, so its changes wait." },
    Boolean(status?.approvals) && {
      kind: "approvals",
      health: "attention",
      text: `It waits for ${counted(status?.approvals ?? 0, "approval")}.`,
    },
  ];
  return found.flatMap((each) => (each ? [{ ...each, agent }] : [])).sort(worstFirst);
}

function presenceTrouble(facts: AgentFacts): Maybe {
  const { watch, inbox } = facts;
  if (watch?.fault)
    return { kind: "agent_down", health: "trouble", text: watch.fault.message, since: watch.fault.since };
  // An agent that listens to nothing is not missed.
  const waiting = waitingOf(facts);
  if (watch?.found.presence !== "stopped" || inbox?.is_retired || (waiting === 0 && !inbox?.rules)) return undefined;
  return waiting > 0
    ? {
        kind: "agent_stopped",
        health: "trouble",
        text: `It is not running, with ${counted(waiting, "change")} waiting.`,
      }
    : { kind: "agent_stopped", health: "attention", text: "It is not running." };
}

function routingTroubles({ watch, inbox, inboxesAsOf = Number.NEGATIVE_INFINITY }: AgentFacts): Maybe[] {
  const held = inbox ? inbox.backlog - (inbox.unread ?? 0) : 0;
  const { queryIds = [], subscribedAt = Number.POSITIVE_INFINITY } = watch?.reading ?? {};
  // An inbox that was read before the agent subscribed says nothing of that.
  const missing = inboxesAsOf > subscribedAt ? queryIds.length - (inbox?.rules ?? 0) : 0;
  return [
    held > 0 && {
      kind: "outbox_stuck",
      health: "trouble",
      text: `The router holds ${counted(held, "change")} that its inbox would not take. ${inbox?.last_error ?? ""}`.trim(),
      since: inbox?.oldest_at ?? undefined,
    },
    inbox?.is_retired
      ? watch?.found.presence === "running" && {
          kind: "retired",
          health: "attention",
          text: "It is retired, and hears nothing.",
        }
      : missing > 0 && {
          kind: "rules_missing",
          health: "trouble",
          text: `The router has no rule for ${missing} of its subscriptions. Resubscribe to mend that.`,
        },
  ];
}

function laneTrouble(lane: Lane, waiting: number): Maybe {
  const { query_id, state, cause, since, capped_keys } = lane;
  const about = { query_id, text: laneWaitOf(lane) ?? "" };
  if (state === "outage") return { kind: "outage", health: "trouble", ...about, since };
  if (state === "over_budget") return waiting > 0 && { kind: "over_budget", health: "attention", ...about };
  if (state !== "suspended") return capped_keys > 0 && { kind: "keys_capped", health: "attention", ...about };
  // Loading rows ends by itself.
  const health = cause === "subscription_pending" ? "attention" : "trouble";
  return cause !== "loading_rows" && { kind: "suspended", health, ...about };
}

export function troubleOfQuery({ query_id, sql, in_catalog }: RouterQuery): Trouble | undefined {
  if (sql?.error) {
    return { kind: "query_failing", health: "trouble", query_id, text: sql.error.message, since: sql.error.since };
  }
  const text = "Its file is gone, and agents still have rules for it.";
  return in_catalog ? undefined : { kind: "query_missing", health: "attention", query_id, text };
}
