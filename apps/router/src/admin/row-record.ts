import { rowEventId } from "@drasi-agent-router/contracts";
import type { Operation, QueryHistory } from "@drasi-agent-router/reaction";
import { parseStoredItem, type TypedKey } from "@drasi-agent-router/runtime";
import { type Audience, decodeAudience, type Listener, listenerOf } from "../history/audience.ts";
import { droppedEvent, type LaterFate } from "../history/router-history.ts";
import { type Rule, subscriberKey } from "../rules/rule.ts";
import { changesWithKey, type Decisions } from "./decisions.ts";

export interface RecordedChange {
  readonly at: number;
  readonly eventId: string;
  readonly op: Operation;
  /** The router asked for its event to be sent again. */
  readonly isDeferred: boolean;
  readonly listener: (agent: string) => Listener | undefined;
}

/** What the router knows of one row, from its memory or from the query's history. It holds none of the row's values. */
export interface RowRecord {
  /** The latest, oldest first. */
  readonly changes: readonly RecordedChange[];
  /** Those that have a rule, or had one for any of the changes. */
  readonly agents: ReadonlySet<string>;
  /** Oldest first. */
  readonly laterFates: readonly LaterFate[];
  readonly knownSince: number;
  readonly droppedEvents: number;
  readonly gaps: number;
}

const changesMax = 20;

/** `rulesNow` are the query's rules, or at least those of the agents that will be asked about. */
export function recordInMemory(
  decisions: Decisions,
  { queryId, keyHash, rulesNow }: { queryId: string; keyHash: string; rulesNow: readonly Rule[] },
): RowRecord {
  const noted = decisions.all();
  const current = new Map(rulesNow.map((rule) => [subscriberKey(rule.subscriber), rule]));
  const ruleChanges = new Map<string, { number: number; before: Rule | undefined }[]>();
  const laterFates: LaterFate[] = [];
  const counts = { dropped: 0, gap: 0 };
  for (const { number, decision } of noted) {
    if ("eventIds" in decision) {
      laterFates.push({ ...decision, agent: subscriberKey(decision.subscriber) });
    } else if ("rule" in decision && decision.rule.queryId === queryId) {
      const agent = subscriberKey(decision.rule.subscriber);
      const own = ruleChanges.get(agent) ?? [];
      own.push({ number, before: decision.kind === "rule_removed" ? decision.rule : undefined });
      ruleChanges.set(agent, own);
    } else if ((decision.kind === "dropped" || decision.kind === "gap") && decision.queryId === queryId) {
      counts[decision.kind]++;
    }
  }

  const changes: RecordedChange[] = [];
  for (const { at, decision } of noted.toReversed()) {
    if (!("keys" in decision) || decision.queryId !== queryId || !decision.keys) continue;
    // The first change to a rule since the event was matched shows how the rule stood then.
    const listener = (agent: string): Listener | undefined => {
      const next = ruleChanges.get(agent)?.find(({ number }) => number >= decision.matchedBefore);
      const rule = next ? next.before : current.get(agent);
      return rule && listenerOf(rule, decision.config);
    };
    for (const [op, position] of changesWithKey(decision.keys, keyHash).reverse()) {
      const eventId = rowEventId(queryId, BigInt(decision.sequence), op, position);
      changes.push({ at, eventId, op, isDeferred: decision.kind === "deferred", listener });
    }
    if (changes.length >= changesMax) break;
  }
  const shown = changes.slice(0, changesMax).reverse();
  const former = [...ruleChanges.keys()].filter((agent) => shown.some(({ listener }) => listener(agent)));
  return {
    changes: shown,
    agents: new Set([...current.keys(), ...former]),
    laterFates,
    knownSince: decisions.knownSince,
    droppedEvents: counts.dropped,
    gaps: counts.gap,
  };
}

/** An event that is still deferred has not reached the history, so those come from `inMemory`. */
export async function recordInHistory(
  history: QueryHistory,
  { queryId, key, inMemory }: { queryId: string; key: TypedKey; inMemory: RowRecord },
): Promise<RowRecord> {
  const { keptSince, found } = await history.search(key);
  const audiences = new Map<string, Audience>();
  const changes: RecordedChange[] = [];
  const laterFates: LaterFate[] = [];
  let [droppedEvents, gaps] = [0, 0];
  for await (const each of found) {
    if (each.kind === "change") {
      const { at, sequence, op, position, context = "[]" } = each.change;
      const audience = audiences.get(context) ?? decodeAudience(context);
      audiences.set(context, audience);
      const eventId = rowEventId(queryId, BigInt(sequence), op, position);
      changes.push({ at, eventId, op, isDeferred: false, listener: (agent) => audience.get(agent) });
      if (changes.length === changesMax) break;
    } else if (each.kind === "note") {
      laterFates.push(parseStoredItem<LaterFate>("history", each.text));
    } else if (each.text === droppedEvent) {
      droppedEvents++;
    } else {
      gaps++;
    }
  }
  const last = inMemory.changes.at(-1);
  const isWaiting = last?.isDeferred && !changes.some(({ at, eventId }) => at >= last.at || eventId === last.eventId);
  return {
    changes: [...changes.reverse(), ...(isWaiting ? [last] : [])],
    agents: new Set([...inMemory.agents, ...[...audiences.values()].flatMap((audience) => [...audience.keys()])]),
    laterFates: laterFates.reverse(),
    knownSince: keptSince,
    droppedEvents,
    gaps,
  };
}
