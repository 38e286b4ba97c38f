import type { ExplanationForAll, RouterExplanation, RouterReason } from "@drasi-agent-router/admin";
import { agentInboxTopic, type Subscriber } from "@drasi-agent-router/contracts";
import type { Operation, SqlSource } from "@drasi-agent-router/reaction";
import { AdminError, type TypedKey, typedKeyHash } from "@drasi-agent-router/runtime";
import { decodeHeld } from "../delivery/held-delivery.ts";
import type { LaterFate } from "../history/router-history.ts";
import { subscriberKey, unpackOperations } from "../rules/rule.ts";
import { agentArgument } from "./agent-argument.ts";
import type { RouterParts } from "./router-parts.ts";
import { type RecordedChange, type RowRecord, recordInHistory, recordInMemory } from "./row-record.ts";

export interface Question {
  readonly queryId: string;
  /** Without them, the answer is for every agent. */
  readonly subscribers: readonly Subscriber[] | undefined;
  readonly key: TypedKey;
}

interface Fate {
  reason: RouterReason;
  detail: string;
}

interface Finding extends Fate {
  readonly at: number;
  readonly event_id: string;
  readonly op: Operation;
}

const operationNames = {
  i: { one: "an insert", many: "inserts" },
  u: { one: "an update", many: "updates" },
  d: { one: "a delete", many: "deletes" },
} as const;

const agentsMax = 1_000;
const routingMsMax = 5 * 60_000;
const outboxPage = { itemsMax: 1_000, bytesMax: 4 * 1024 * 1024 };

/** What the router did with one row's latest changes. */
export async function explain(question: Question, parts: RouterParts, sql: SqlSource): Promise<ExplanationForAll> {
  const { queryId, subscribers } = question;
  const { rules, history, replicas } = parts;
  const record = await recordOf(question, parts);
  const unseen = neverReceived(record, { isSql: sql.has(queryId) });
  const common = {
    query_id: queryId,
    unknown_before: record.knownSince,
    dropped_events: record.droppedEvents,
    gaps: record.gaps,
    query_error: sql.statusOf(queryId)?.error ?? undefined,
    is_replica: replicas,
    has_history: history.histories.of(queryId) !== undefined,
  };

  async function answerFor(agent: Subscriber): Promise<RouterExplanation> {
    const name = subscriberKey(agent);
    const changes = record.changes.map((change) => findingOf(change, fateOf(change, name)));
    const sent = changes.filter(({ reason }) => reason === "published");
    for (const fate of record.laterFates) if (fate.agent === name) noteLaterFate(sent, fate);
    await noteThoseInOutbox(sent, agent, parts);
    const { reason, detail } = changes.at(-1) ?? unseen;
    const [ruleNow] = rules.list({ queryId, subscriber: agent });
    const operations_now = ruleNow ? unpackOperations(ruleNow.operations) : [];
    const answer = { agent: name, reason, detail, changes, is_retired: rules.table.isRetired(agent), operations_now };
    return { ...common, ...answer };
  }

  const names = subscribers?.map(subscriberKey) ?? [...record.agents].sort();
  const agents: RouterExplanation[] = [];
  for (const name of names.slice(0, agentsMax)) agents.push(await answerFor(agentArgument.parse(name)));
  const changes = record.changes.map((change) => findingOf(change, overallFateOf(change, names)));
  const { reason, detail } = changes.at(-1) ?? unseen;
  return { ...common, reason, detail, changes, agents, agent_count: names.length };
}

async function recordOf({ queryId, subscribers, key }: Question, parts: RouterParts): Promise<RowRecord> {
  const { catalog, decisions, rules } = parts;
  const columns = catalog.get(queryId)?.key;
  if (!catalog.has(queryId)) throw new AdminError("not_found", "This router has no such query.");
  if (!columns) throw new AdminError("invalid_arguments", "The query's file names no key columns. Add key to it.");
  const keyHash = typedKeyHash(decisions.secret, columns, key);
  const rulesNow = subscribers?.flatMap((subscriber) => rules.list({ queryId, subscriber })) ?? rules.list({ queryId });
  const inMemory = recordInMemory(decisions, { queryId, keyHash, rulesNow });
  const history = parts.history.histories.of(queryId);
  return history ? recordInHistory(history, { queryId, key, inMemory }) : inMemory;
}

function findingOf({ at, eventId, op }: RecordedChange, fate: Fate): Finding {
  return { at, event_id: eventId, op, ...fate };
}

const deferred: Fate = { reason: "deferred", detail: "The router could not hand it on, and asked for it again." };

function neverReceived({ knownSince, droppedEvents: dropped, gaps }: RowRecord, { isSql }: { isSql: boolean }): Fate {
  const gap = isSql ? "when the query or its database was changed" : "in a gap in Drasi Server's stream";
  const lead =
    (dropped > 0 ? ` It may be in an event of this query that was dropped whole (${dropped} since then).` : "") +
    (gaps > 0 ? ` It may have been missed ${gap} (${gaps} since then).` : "") +
    (isSql ? " Rows that are there at a SQL query's first read wake nobody, and a failing query sends nothing." : "");
  const since = new Date(knownSince).toISOString();
  return { reason: "never_received", detail: `No change of this row has come; unknown before ${since}.${lead}` };
}

function fateOf(change: RecordedChange, agent: string): Fate {
  if (change.isDeferred) return deferred;
  const listener = change.listener(agent);
  if (!listener) return { reason: "no_rule", detail: "The agent had no rule for this query when the change came." };
  if (!listener.isAllowed)
    return { reason: "not_allowed", detail: "The agent's app was not in the query's allow list." };
  if (listener.operations.includes(change.op)) return { reason: "published", detail: "It went to the agent's inbox." };
  const wanted = unpackOperations(listener.operations)
    .map((op) => operationNames[op].many)
    .join(" and ");
  const detail = `The change is ${operationNames[change.op].one}, and the agent's rule asked only for ${wanted}.`;
  return { reason: "operation_not_subscribed", detail };
}

/** The furthest that a change got with any agent's rule. */
function overallFateOf(change: RecordedChange, agents: readonly string[]): Fate {
  if (change.isDeferred) return deferred;
  const reasons = agents.map((agent) => fateOf(change, agent).reason);
  const matches = reasons.filter((reason) => reason === "published").length;
  if (matches > 0) return { reason: "published", detail: `It matched the rule of ${matches} of the agents.` };
  if (reasons.includes("operation_not_subscribed")) {
    return {
      reason: "operation_not_subscribed",
      detail: `The change is ${operationNames[change.op].one}, and no rule asked for that.`,
    };
  }
  return reasons.includes("not_allowed")
    ? { reason: "not_allowed", detail: "No agent with a rule was in the query's allow list." }
    : { reason: "no_rule", detail: "No agent had a rule for this query when the change came." };
}

function noteLaterFate(sent: readonly Finding[], { kind, reason, eventIds }: LaterFate): void {
  const fates: Record<LaterFate["kind"], Fate> = {
    dead_letter: { reason: "dead_letter", detail: `The router made a dead letter of it: ${reason}.` },
    discarded: { reason: "stale_incarnation", detail: "Its rule was removed while it waited in the outbox." },
    redriven: { reason: "published", detail: "It was a dead letter, and was redriven to the agent's inbox." },
  };
  for (const finding of sent) if (eventIds.includes(finding.event_id)) Object.assign(finding, fates[kind]);
}

async function noteThoseInOutbox(sent: readonly Finding[], subscriber: Subscriber, parts: RouterParts): Promise<void> {
  const outbox = parts.outboxes.find(agentInboxTopic(parts.routerId, subscriber));
  const latest = sent.at(-1);
  if (!outbox || !latest) return;
  await outbox.queue.refresh();
  const detail = `The inbox would not take it. ${outbox.lastError ?? ""}`.trim();
  for (let afterId = -1; ; ) {
    const page = await outbox.queue.scan(afterId, outboxPage);
    const held = new Set(page.map(({ text }) => decodeHeld(text).eventId));
    for (const finding of sent) if (held.has(finding.event_id)) Object.assign(finding, { reason: "in_outbox", detail });
    const last = page.at(-1);
    // A history has the time at which routing began, so a delivery can reach the outbox later than that.
    if (!last || last.at > latest.at + routingMsMax) return;
    afterId = last.id;
  }
}
