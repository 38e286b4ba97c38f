import { agentInboxTopic, rowEventId, type Subscriber } from "@drasi-agent-router/contracts";
import type { Operation, SqlSource } from "@drasi-agent-router/reaction";
import { AdminError, type TypedKey, typedKeyHash } from "@drasi-agent-router/runtime";
import { isAllowed } from "../access.ts";
import type { QueryConfig } from "../catalog.ts";
import { decodeHeld } from "../delivery/held-delivery.ts";
import { type Rule, subscriberKey, unpackOperations } from "../rules/rule.ts";
import { changesWithKey, type Noted } from "./decisions.ts";
import type { RouterParts } from "./router-parts.ts";

export interface Question {
  readonly queryId: string;
  readonly subscriber: Subscriber;
  readonly key: TypedKey;
}

interface Finding {
  readonly at: number;
  readonly event_id: string;
  readonly op: Operation;
  reason: string;
  detail: string;
}

const findingsMax = 20;
const outboxPage = { itemsMax: 1_000, bytesMax: 4 * 1024 * 1024 };

/** What this process did with one row's latest changes, as far as one agent is concerned. */
export async function explain(question: Question, parts: RouterParts, sql: SqlSource): Promise<object> {
  const { queryId, subscriber } = question;
  const { catalog, decisions, rules, replicas } = parts;
  const columns = catalog.get(queryId)?.key;
  if (!catalog.has(queryId)) throw new AdminError("not_found", "This router has no such query.");
  if (!columns) throw new AdminError("invalid_arguments", "The query's file names no key columns. Add key to it.");
  const hash = typedKeyHash(decisions.secret, columns, question.key);
  const noted = decisions.all();
  const [ruleNow] = rules.list({ queryId, subscriber });
  const ruleBefore = ruleHistory(noted, ruleNow, question);

  const changes: Finding[] = [];
  for (const { at, decision } of noted.toReversed()) {
    if (!("keys" in decision) || decision.queryId !== queryId || !decision.keys) continue;
    for (const [op, position] of changesWithKey(decision.keys, hash).reverse()) {
      const fate =
        decision.kind === "deferred" ? deferred : matchOf(ruleBefore(decision.matchedBefore), op, decision.config);
      changes.push({ at, event_id: rowEventId(queryId, BigInt(decision.sequence), op, position), op, ...fate });
    }
    if (changes.length >= findingsMax) break;
  }
  const shown = changes.slice(0, findingsMax).reverse();
  const sent = shown.filter(({ reason }) => reason === "published");
  noteLaterFates(sent, noted, subscriber);
  await noteThoseInOutbox(sent, subscriber, parts);

  const countOf = (kind: "dropped" | "gap"): number =>
    noted.filter(({ decision }) => decision.kind === kind && decision.queryId === queryId).length;
  const [dropped, gaps] = [countOf("dropped"), countOf("gap")];
  const { reason, detail } =
    shown.at(-1) ?? neverReceived(decisions.knownSince, { dropped, gaps, isSql: sql.has(queryId) });
  return {
    query_id: queryId,
    agent: subscriberKey(subscriber),
    reason,
    detail,
    changes: shown,
    unknown_before: decisions.knownSince,
    dropped_events: dropped,
    gaps,
    query_error: sql.statusOf(queryId)?.error ?? undefined,
    is_replica: replicas,
    is_retired: rules.table.isRetired(subscriber),
    operations_now: ruleNow ? unpackOperations(ruleNow.operations) : [],
  };
}

type Fate = Pick<Finding, "reason" | "detail">;

const deferred: Fate = { reason: "deferred", detail: "The router could not hand it on, and asked for it again." };

function neverReceived(
  knownSince: number,
  { dropped, gaps, isSql }: { dropped: number; gaps: number; isSql: boolean },
): Fate {
  const gap = isSql ? "when the query or its database was changed" : "in a gap in Drasi Server's stream";
  const lead =
    (dropped > 0 ? ` It may be in an event of this query that was dropped whole (${dropped} since then).` : "") +
    (gaps > 0 ? ` It may have been missed ${gap} (${gaps} since then).` : "") +
    (isSql ? " Rows that are there at a SQL query's first read wake nobody, and a failing query sends nothing." : "");
  const since = new Date(knownSince).toISOString();
  return { reason: "never_received", detail: `No change of this row has come; unknown before ${since}.${lead}` };
}

function matchOf(rule: Rule | undefined, op: Operation, config: QueryConfig | undefined): Fate {
  if (!rule) return { reason: "no_rule", detail: "The agent had no rule for this query when the change came." };
  if (!isAllowed(config, rule.subscriber.app_id)) {
    return { reason: "not_allowed", detail: "The agent's app was not in the query's allow list." };
  }
  if (rule.operations.includes(op)) return { reason: "published", detail: "It went to the agent's inbox." };
  const detail = `The change is ${op}, and the agent's rule asked only for ${unpackOperations(rule.operations).join(", ")}.`;
  return { reason: "operation_not_subscribed", detail };
}

/** Gives the rule as it stood before the decision with a given number, which the first change since then shows. */
function ruleHistory(
  noted: readonly Noted[],
  ruleNow: Rule | undefined,
  { queryId, subscriber }: Question,
): (number: number) => Rule | undefined {
  const agent = subscriberKey(subscriber);
  const own = noted.flatMap(({ number, decision }) =>
    "rule" in decision && decision.rule.queryId === queryId && subscriberKey(decision.rule.subscriber) === agent
      ? [{ number, ...decision }]
      : [],
  );
  return (number) => {
    const next = own.find((each) => each.number >= number);
    return next === undefined ? ruleNow : next.kind === "rule_removed" ? next.rule : undefined;
  };
}

function noteLaterFates(sent: readonly Finding[], noted: readonly Noted[], subscriber: Subscriber): void {
  for (const { decision } of noted) {
    if (!("eventIds" in decision) || subscriberKey(decision.subscriber) !== subscriberKey(subscriber)) continue;
    const fates: Record<typeof decision.kind, Fate> = {
      dead_letter: { reason: "dead_letter", detail: `The router made a dead letter of it: ${decision.reason}.` },
      discarded: { reason: "stale_incarnation", detail: "Its rule was removed while it waited in the outbox." },
      redriven: { reason: "published", detail: "It was a dead letter, and was redriven to the agent's inbox." },
    };
    for (const finding of sent)
      if (decision.eventIds.includes(finding.event_id)) Object.assign(finding, fates[decision.kind]);
  }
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
    // An event is noted once its deliveries are safe, so none of them is further on than that time.
    if (!last || last.at > latest.at) return;
    afterId = last.id;
  }
}
